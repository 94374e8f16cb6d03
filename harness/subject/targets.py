"""The targets that a pipeline is compiled for."""

from __future__ import annotations

import halide as hl

_GPU_FEATURES = ("cuda", "opencl", "cl_", "metal", "vulkan", "vk_", "webgpu", "d3d12")


def portable() -> hl.Target:
    """128-bit vectors and strict floats, with which every machine gives the same."""
    host = hl.get_host_target()
    features = "-sse41" if host.arch == hl.TargetArch.X86 else ""
    return hl.Target("-".join([*host.to_string().split("-")[:3], f"strict_float{features}"]))


def with_tracing(target: hl.Target) -> hl.Target:
    return hl.Target(f"{target.to_string()}-trace_all")


def without_tracing(target: hl.Target) -> hl.Target:
    return _without(target, ("trace_",))


def without_gpu(target: hl.Target) -> hl.Target:
    """Tracing fails to compile for a GPU target, even where the schedule is the CPU's."""
    return _without(target, _GPU_FEATURES)


def _without(target: hl.Target, prefixes: tuple[str, ...]) -> hl.Target:
    words = target.to_string().split("-")
    return hl.Target("-".join(word for word in words if not word.startswith(prefixes)))
