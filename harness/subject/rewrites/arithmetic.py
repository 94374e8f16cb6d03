"""Takes out of a pipeline's arithmetic what two correct schedules may do differently.

`in_float64` all but removes rounding. `with_overflows_defined` gives one fixed result to each
operation whose result Halide leaves open.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.compiler.value_types import FLOAT64, INT, UINT, cast, is_float, type_of

_IN_EVERY_WIDTH = re.compile(
    r"(a?(?:sin|cos|tan)h?|atan2|sqrt|exp|log|pow|floor|ceil|trunc|is_(?:nan|inf|finite))_f\d+"
)
_OF_ONE_WIDTH = re.compile(r"random|widen.*|.*_bits")
_STAND_IN = 1  # For an open result. A 0 would hide a clamp that was lost.


def in_float64(pipeline: Node) -> Node:
    """Inputs keep their types, and so do extern stages and the Funcs that those read."""
    externs = [func for func in pipeline.funcs if func.extern_name]
    read = (each.func_index for func in externs for each in func.extern_arguments)
    kept = {func.name for func in [*externs, *(pipeline.funcs[at] for at in read if at >= 0)]}

    def widened(part: Node) -> Node:
        if _keeps_its_types(part, kept):
            narrow = part.with_operands(lambda each: cast(widened(each), type_of(each)))
            return cast(narrow, _wide(part.type))
        part = part.with_operands(widened)
        if part.kind == "Call" and part.call_type == nodes.PURE_EXTERN_CALL:
            part = part.replace(name=_IN_EVERY_WIDTH.sub(r"\1_f64", part.name))
        return part.replace(type=_wide(part.type)) if "type" in part.fields() else part

    def retyped(func: Node) -> Node:
        if func.name in kept:
            return _map_expressions(func, lambda each: cast(widened(each), type_of(each)))
        return _map_expressions(func, widened).replace(
            output_types=[*map(_wide, func.output_types)],
            required_types=[*map(_wide, func.required_types)],
        )

    buffers = {name for f in pipeline.funcs if f.name not in kept for name in f.output_buffers}

    def for_results(parameters: list[Node]) -> list[Node]:
        return [p.replace(type=_wide(p.type)) if p.name in buffers else p for p in parameters]

    return nodes.map_funcs(pipeline, retyped).replace(
        parameters=for_results(pipeline.parameters),
        external_parameters=for_results(pipeline.external_parameters),
    )


def _wide(value_type: Node) -> Node:
    return FLOAT64 if is_float(value_type) else value_type


def _keeps_its_types(part: Node, kept: set[str]) -> bool:
    if part.kind != "Call":
        return part.kind == "Reinterpret" or (part.kind == "Variable" and bool(part.param))
    if part.call_type in (nodes.INTRINSIC, nodes.PURE_INTRINSIC):
        return bool(_OF_ONE_WIDTH.fullmatch(part.name))
    if part.call_type == nodes.FUNC_CALL:
        return part.name in kept
    return not (part.call_type == nodes.PURE_EXTERN_CALL and _IN_EVERY_WIDTH.fullmatch(part.name))


def with_overflows_defined(pipeline: Node) -> Node:
    """Signed values wrap, and so does the length of a shift. A float that an integer cannot hold,
    and a NaN in a minimum or a maximum, count as 1.
    """

    def defined(each: Node) -> Node:
        return _wrapping(each, frozenset()).rebuilt(_within_range)

    return nodes.map_funcs(pipeline, lambda func: _map_expressions(func, defined))


def _wrapping(part: Node, loaded: frozenset[str]) -> Node:
    """Only what depends on a load, and no index: Halide's bounds rest on signed arithmetic."""
    if nodes.is_load(part) or not _loads(part, loaded):
        return part
    if part.kind == "Let" and _loads(part.value, loaded):
        loaded |= {part.name}
    part = part.with_operands(lambda each: _wrapping(each, loaded))
    signed = type_of(part)
    if part.kind in ("Add", "Sub", "Mul") and signed.code == INT and signed.bits >= 32:
        unsigned = signed.replace(code=UINT)
        return cast(part.with_operands(lambda each: cast(each, unsigned)), signed)
    return part


def _loads(expression: Node, loaded: frozenset[str]) -> bool:
    parts = expression.walk()
    return any(nodes.is_load(p) or (p.kind == "Variable" and p.name in loaded) for p in parts)


def _within_range(part: Node) -> Node:
    if part.kind in ("Min", "Max") and is_float(type_of(part)):
        return part.with_operands(lambda each: _or_stand_in(each, lambda v: Node("EQ", a=v, b=v)))
    if part.kind == "Cast" and is_float(type_of(part.value)) and not is_float(part.type):
        least = -(1 << part.type.bits - 1) if part.type.code == INT else 0
        below, above = (_float(each) for each in (least - 1, least + (1 << part.type.bits)))

        def fits(value: Node) -> Node:
            return Node("And", a=Node("GT", a=value, b=below), b=Node("LT", a=value, b=above))

        return part.replace(value=_or_stand_in(part.value, fits)) if part.type.bits > 1 else part
    if part.kind == "Call" and part.name in ("shift_left", "shift_right"):
        value, length = part.args
        if length.constant is None:
            bits = cast(nodes.integer(part.type.bits), type_of(length))
            within = nodes.call("mod_round_to_zero", [length, bits], part.call_type, bits.type)
            return part.replace(args=[value, within])
    return part


def _or_stand_in(value: Node, is_sound: Callable[[Node], Node]) -> Node:
    bound = nodes.variable("halide_viz_value", FLOAT64)
    chosen = Node(
        "Select", condition=is_sound(bound), true_value=bound, false_value=_float(_STAND_IN)
    )
    return cast(
        Node("Let", name=bound.name, value=cast(value, FLOAT64), body=chosen), type_of(value)
    )


def _float(value: int) -> Node:
    return Node("FloatImm", value=float(value), type=FLOAT64)


def _map_expressions(func: Node, change: Callable[[Node], Node]) -> Node:
    if func.extern_name:
        return func
    return nodes.map_definitions(func, lambda definition, _: definition.with_operands(change))
