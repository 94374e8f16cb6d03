"""The targets that a pipeline is compiled for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import halide as hl

from harness.errors import BadInput

_GPU_FEATURES = ("cuda", "opencl", "cl_", "metal", "vulkan", "vk_", "webgpu", "d3d12")
_DEVICE_APIS = {3: "cuda", 4: "opencl", 5: "metal", 8: "d3d12compute", 9: "vulkan", 10: "webgpu"}
_INSTRUCTION_SETS = (
    *("sse", "avx", "f16c", "fma", "arm", "no_neon", "sve", "hvx", "hexagon", "vsx", "power_arch"),
    *("rvv", "wasm", "vector_bits", "tune_", "soft_float", "simulator"),
)
# Tracing is ours to turn on, and the other would keep the JIT from running the pipeline.
_NOT_FOR_THE_JIT = ("trace_", "no_runtime")


class Targets(NamedTuple):
    written_for: hl.Target
    """What a Generator and an autoscheduler are told."""
    compiled_for: hl.Target
    """What runs on this machine."""
    foreign: bool
    """This machine is not one of those that it was written for, so its times mean nothing."""


def choose(named: str | None, host: hl.Target) -> Targets:
    """`host` is what the word "host" stands for, and what a foreign schedule runs on."""
    # Halide would read "host-vulkan" by loading the driver, to ask what the GPU can do.
    first, *rest = (named or "host").split("-")
    text = "-".join([host.to_string() if first == "host" else first, *rest])
    if not hl.Target.validate_target_string(text):
        raise BadInput(
            f"'{named}' is not a Halide target. Some that are: host, host-cuda, "
            "x86-64-linux-avx2, arm-64-android, hexagon-32-qurt-hvx."
        )
    given = hl.Target(text)
    if given.arch == hl.TargetArch.ArchUnknown:  # Features alone, as in "cuda".
        given = hl.Target(f"{host.to_string()}-{text}")
    written_for = _without(given, _NOT_FOR_THE_JIT)
    # Tracing fails to compile for a GPU target, even where the schedule is the CPU's. And only a
    # bounds query tells what Buffers to make.
    words = _words(_without(written_for, (*_GPU_FEATURES, "no_bounds_query")))
    ours = _words(host)
    lacking = [
        word for word in words[3:] if word.startswith(_INSTRUCTION_SETS) and word not in ours
    ]
    foreign = words[:3] != ours[:3] or bool(lacking)
    if foreign:
        words = [*ours, *(word for word in words[3:] if not word.startswith(_INSTRUCTION_SETS))]
    elif host.has_feature(hl.TargetFeature.StrictFloat):
        words.append("strict_float")
    return Targets(written_for, hl.Target("-".join(words)), foreign)


def portable() -> hl.Target:
    """128-bit vectors and strict floats, with which every machine gives the same."""
    host = hl.get_host_target()
    features = "-sse41" if host.arch == hl.TargetArch.X86 else ""
    return hl.Target("-".join([*host.to_string().split("-")[:3], f"strict_float{features}"]))


def with_gpu(target: hl.Target, device_apis: Iterable[int] = ()) -> hl.Target:
    """A target that has no GPU gets those that a schedule names, or else CUDA."""
    if target.has_gpu_feature():
        return target
    named = sorted({_DEVICE_APIS[api] for api in device_apis if api in _DEVICE_APIS})
    return hl.Target("-".join([*_words(target), *(named or ["cuda"])]))


def gpu_api(target: hl.Target) -> str:
    """Such as `cuda`."""
    return next(word for word in _words(target) if word in _DEVICE_APIS.values())


def with_tracing(target: hl.Target) -> hl.Target:
    return hl.Target(f"{target.to_string()}-trace_all")


def _words(target: hl.Target) -> list[str]:
    return str(target.to_string()).split("-")


def _without(target: hl.Target, prefixes: tuple[str, ...]) -> hl.Target:
    arch, *rest = _words(target)
    return hl.Target("-".join([arch, *(word for word in rest if not word.startswith(prefixes))]))
