"""The values of the schema's enums, and the parts of a serialized pipeline that passes build."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from harness.compiler.schema import Node
from harness.compiler.tree import Type

IMAGE_CALL, EXTERN_CALL, PURE_EXTERN_CALL, FUNC_CALL, INTRINSIC, PURE_INTRINSIC = 0, 1, 3, 4, 5, 6
IMPURE_RVAR = 2
NO_DEVICE, HOST = 0, 1
LOOP_KINDS = (
    *("serial", "parallel", "vectorized", "unrolled", "extern"),
    *("gpu_block", "gpu_thread", "gpu_lane"),
)
SERIAL, PARALLEL, VECTORIZED, GPU_BLOCK, GPU_THREAD, GPU_LANE = 0, 1, 2, 5, 6, 7
SPLIT_KINDS = ("split", "rename", "fuse")
TAILS = (
    *("RoundUp", "GuardWithIf", "Predicate", "PredicateLoads", "PredicateStores"),
    *("ShiftInwards", "ShiftInwardsAndBlend", "RoundUpAndBlend", "Auto"),
)
MEMORY_TYPES = (
    *("Auto", "Heap", "Stack", "Register", "GPUShared", "GPUTexture"),
    *("LockedCache", "VTCM", "AMXTile"),
)
TYPE_CODES = ("int", "uint", "float", "handle", "bfloat")
PARTITIONS = ("Auto", "Never", "Always")
PREFETCH_STRATEGIES = ("Clamp", "GuardWithIf", "NonFaulting")
ALIGNMENTS = ("AlignStart", "AlignEnd", "NoAlign", "Auto")
DEVICES = (
    *("None", "Host", "Default_GPU", "CUDA", "OpenCL", "Metal", "Hexagon", "HexagonDma"),
    *("D3D12Compute", "Vulkan", "WebGPU"),
)
OUTERMOST, ROOT = "__outermost", "__root"

INT32 = Node("Type", code=0, bits=32, lanes=1)
BOOL = Node("Type", code=1, bits=1, lanes=1)
POINTER = Node("Type", code=3, bits=64, lanes=1)
_NO_VALUE = Node("Type", code=3, bits=0, lanes=0)
_STORE, _TAG = 1, 10


def integer(value: int) -> Node:
    return Node("IntImm", value=value, type=INT32)


def string(value: str) -> Node:
    return Node("StringImm", value=value)


def variable(name: str, value_type: Node = INT32) -> Node:
    return Node("Variable", name=name, type=value_type)


def call(name: str, args: Sequence[Node], call_type: int, value_type: Node) -> Node:
    return Node(
        "Call", name=name, args=[*args], call_type=call_type, func_index=-1, type=value_type
    )


def trace_call(
    func: str,
    tag: str,
    coordinates: Sequence[Node],
    value: Node,
    serials: Iterator[int],
    stored_element: int | None = None,
) -> Node:
    """A call that emits a Store of a Tuple's element, or with no element, a Tag.

    A Tag does not show the value. It takes it all the same, so as to follow its loads.
    """
    kind, value_type = (_TAG, _NO_VALUE) if stored_element is None else (_STORE, value.type)
    # Halide fails to vectorize a struct that it has merged with another, so make each unique,
    # among probes and among the places where one is inlined.
    structs = (
        call("make_struct", [*fields, integer(next(serials))], INTRINSIC, POINTER)
        for fields in ([value, *coordinates], [*coordinates, value])
    )
    numbers = value_type.code, value_type.bits, value_type.lanes, kind
    args = [
        *(string(func), *structs),
        *map(integer, (*numbers, 0, stored_element or 0, len(coordinates))),
        string(tag),
    ]
    return call("halide_trace_helper", args, EXTERN_CALL, INT32)


def is_load(expression: Node) -> bool:
    return expression.kind == "Call" and expression.call_type in (IMAGE_CALL, FUNC_CALL)


def buffer_types(pipeline: Node) -> dict[str, Type]:
    """Those of its inputs and outputs, by the names that the lowered code has for them."""
    inputs = [*pipeline.external_parameters, *pipeline.parameters, *pipeline.buffers]
    types = {each.name: each.type for each in inputs}
    for func in pipeline.funcs:
        types.update(zip(func.output_buffers, func.output_types, strict=False))
    return {name: Type(TYPE_CODES[each.code], each.bits) for name, each in types.items()}


def definitions(func: Node) -> list[Node]:
    """The pure definition, and then each update."""
    return [func.init_def, *func.updates]


def with_specializations(definition: Node) -> Iterator[Node]:
    yield definition
    for specialization in definition.specializations:
        yield from with_specializations(specialization.definition)


def stage_schedules(func: Node) -> Iterator[Node]:
    """Those of all its definitions and their specializations."""
    for definition in definitions(func):
        yield from (each.schedule for each in with_specializations(definition))


def map_funcs(pipeline: Node, change: Callable[[Node], Node]) -> Node:
    return pipeline.replace(funcs=[*map(change, pipeline.funcs)])


def map_definitions(func: Node, change: Callable[[Node, int], Node]) -> Node:
    """Change each definition and specialization of a Func. `change` also gets its stage."""

    def changed(definition: Node, stage: int) -> Node:
        specializations = [
            each.replace(definition=changed(each.definition, stage))
            for each in definition.specializations
        ]
        return change(definition.replace(specializations=specializations), stage)

    pure, *updates = (changed(each, stage) for stage, each in enumerate(definitions(func)))
    return func.replace(init_def=pure, updates=updates)


def map_stage_schedules(pipeline: Node, change: Callable[[Node], Node]) -> Node:
    def reschedule(definition: Node, _: int) -> Node:
        return definition.replace(schedule=change(definition.schedule))

    return map_funcs(pipeline, lambda func: map_definitions(func, reschedule))


def map_loops(pipeline: Node, change: Callable[[Node], Node]) -> Node:
    return map_stage_schedules(pipeline, lambda each: each.replace(dims=[*map(change, each.dims)]))


def blank_pipeline(values: Sequence[Node] = (integer(0),)) -> Node:
    """One Func of no dimensions. To define one through Halide would change the numbers that
    `random_float` gives in all the Funcs defined after it.
    """
    name = "halide_viz_blank"
    schedule = Node("StageSchedule", dims=[Node("Dim", var=OUTERMOST)])
    func = Node(
        "Func",
        name=name,
        origin_name=name,
        output_types=[INT32],
        output_buffers=[name],
        init_def=Node(
            "Definition",
            is_init=True,
            predicate=Node("UIntImm", value=1, type=BOOL),
            values=[*values],
            schedule=schedule,
        ),
    )
    return Node(
        "Pipeline",
        funcs=[func],
        output_names=[name],
        func_names=[name],
        external_parameters=[
            Node("ExternalParameter", is_buffer=True, type=INT32, name=name),
        ],
        halide_version="21.0.0",
        serialization_version="18.0.1",
    )
