"""Brings a schedule for a GPU or a DSP onto the CPU, since Halide cannot trace device code."""

from __future__ import annotations

from collections.abc import Iterator

from harness.compiler import nodes
from harness.compiler.nodes import GPU_BLOCK, GPU_LANE, GPU_THREAD, HOST, NO_DEVICE, SERIAL
from harness.compiler.schema import Node
from harness.subject.rewrites.heap import on_the_heap
from harness.trace.notes import GRID_DIMENSIONS

_NEVER_PARTITIONED = 1


def gpu_loops(pipeline: Node) -> Iterator[Node]:
    for func in pipeline.funcs:
        yield from (dim for dims in _nests(func) for dim in dims if dim.for_type >= GPU_BLOCK)


def without_hexagon(pipeline: Node) -> Node:
    def on_the_host(loop: Node) -> Node:
        is_offloaded = nodes.DEVICES[loop.device_api].startswith("Hexagon")
        return loop.replace(device_api=NO_DEVICE) if is_offloaded else loop

    return on_the_heap(nodes.map_loops(pipeline, on_the_host), memory=("LockedCache", "VTCM"))


def with_serial_gpu_loops(pipeline: Node) -> Node:
    """For outputs, and for the layout of storage."""
    return _on_the_cpu(pipeline, SERIAL, NO_DEVICE)


def with_gpu_loops_as_tasks(pipeline: Node) -> Node:
    """For tracing. Each kernel gets three loops over blocks and three over threads, and no other
    loop is parallel, so the depth of a task says which of the six it belongs to.
    """
    nesting = _Nesting(pipeline)

    def padded(func: Node) -> Node:
        def stage(definition: Node, _: int) -> Node:
            schedule = definition.schedule
            blocks = sum(dim.for_type == GPU_BLOCK for dim in schedule.dims)
            schedule = _with_loops_of_one(schedule, (GPU_BLOCK,), GRID_DIMENSIONS - blocks)
            if not nesting.in_threads(func):
                missing = GRID_DIMENSIONS - nesting.thread_depth(func, schedule.dims)
                schedule = _with_loops_of_one(schedule, (GPU_THREAD, GPU_LANE), missing)
            return definition.replace(schedule=schedule)

        return nodes.map_definitions(func, stage)

    # Halide removes a loop of one iteration, unless it names a device.
    return _on_the_cpu(nodes.map_funcs(pipeline, padded), nodes.PARALLEL, HOST)


def _on_the_cpu(pipeline: Node, kind: int, device: int) -> Node:
    def loop(dim: Node) -> Node:
        if dim.for_type < GPU_BLOCK:
            serial = SERIAL if dim.for_type == nodes.PARALLEL else dim.for_type
            return dim.replace(for_type=serial, device_api=NO_DEVICE)
        # All the threads of a warp must run the same code, for their accesses to line up.
        return dim.replace(for_type=kind, device_api=device, partition=_NEVER_PARTITIONED)

    hosted = nodes.map_funcs(nodes.map_loops(pipeline, loop), _copying_on_the_host)
    return on_the_heap(hosted, memory=("GPUShared", "GPUTexture"))


def _copying_on_the_host(func: Node) -> Node:
    """Make a `copy_to_device()` a `copy_to_host()`, which has a null for the device's interface."""
    if func.extern_name != "halide_buffer_copy":
        return func
    source, interface = func.extern_arguments
    zero = Node("UIntImm", value=0, type=Node("Type", code=1, bits=64, lanes=1))
    null = interface.replace(expr=Node("Reinterpret", value=zero, type=nodes.POINTER))
    return func.replace(extern_arguments=[source, null], extern_device_api=HOST)


def _with_loops_of_one(schedule: Node, kinds: tuple[int, ...], count: int) -> Node:
    """Put them just outside the loops of these kinds, if there are any. They are split off the
    outermost Var, as `gpu_single_thread` does it.
    """
    dims, splits = [*schedule.dims], [*schedule.splits]
    found = [at for at, dim in enumerate(dims) if dim.for_type in kinds]
    for _ in range(count if found else 0):
        old = dims[-1].var
        outer, inner = f"{old}.{nodes.OUTERMOST}", f"{old}.one${len(dims)}"
        splits.append(Node("Split", old=old, outer=outer, inner=inner, factor=nodes.integer(1)))
        dims[-1] = dims[-1].replace(var=outer)
        dims.insert(found[-1] + 1, Node("Dim", var=inner, for_type=kinds[0]))
    return schedule.replace(dims=dims, splits=splits)


def _nests(func: Node) -> Iterator[list[Node]]:
    return (schedule.dims for schedule in nodes.stage_schedules(func))


def _threads(dims: list[Node]) -> int:
    return sum(dim.for_type in (GPU_THREAD, GPU_LANE) for dim in dims)


def _around(level: Node, dims: list[Node]) -> list[Node]:
    """A level's own loop and those outside it, or none if the nest lacks it."""
    names = [dim.var.rpartition(".")[2] for dim in dims]
    return dims[names.index(level.var) :] if level.var in names else []


class _Nesting:
    """A Func that is computed inside a loop over threads may have more such loops of its own."""

    def __init__(self, pipeline: Node) -> None:
        self._funcs = {func.name: func for func in pipeline.funcs}

    def in_threads(self, func: Node) -> bool:
        level = func.schedule.compute_level
        host = self._funcs.get(level.func)
        return host is not None and (
            any(_threads(_around(level, dims)) for dims in _nests(host)) or self.in_threads(host)
        )

    def thread_depth(self, func: Node, dims: list[Node]) -> int:
        depths = [
            _threads(around) + self.thread_depth(guest, inner)
            for guest in self._funcs.values()
            if guest.schedule.compute_level.func == func.name
            and (around := _around(guest.schedule.compute_level, dims))
            and (_threads(around) or not _threads(dims))
            for inner in _nests(guest)
        ]
        return max([_threads(dims), *depths])
