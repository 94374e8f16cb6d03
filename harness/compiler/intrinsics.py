"""Defines, in plain LLVM IR, the vector instructions that Halide also uses for a scalar.

A loop's bounds may come from those, and a skeleton has to work them out on any machine.
"""

from __future__ import annotations

import re

_DECLARED = re.compile(
    r"(?m)^declare (<.*?>) @llvm\.((?:aarch64\.neon|x86\.sse41)\.(\w+)[\w.]*)"
    r"\((<.*?>)(?:, (<.*?>|i32).*)?\)"
)
_SHIFT = (
    "%left = shl {0} %a, %b; %by = sub {0} zeroinitializer, %b; %right = SHIFT {0} %a, %by; "
    "%back = icmp slt {0} %b, zeroinitializer; %r = select {2} %back, {0} %right, {0} %left"
)
_WIDENING = "%c = WIDEN {1} %a to {0}; %d = WIDEN {1} %b to {0}; %r = mul {0} %c, %d"
_DIFFERENCE = (
    "%most = call {0} @llvm.smax({0} %a, {0} %b); %least = call {0} @llvm.smin({0} %a, {0} %b); "
    "%r = sub {0} %most, %least"
)
_ROUNDING = (  # %b is 0 for the nearest, 1 for down, 2 for up and 3 for towards zero.
    "%near = call {0} @llvm.roundeven({0} %a); %down = call {0} @llvm.floor({0} %a); "
    "%up = call {0} @llvm.ceil({0} %a); %in = call {0} @llvm.trunc({0} %a); "
    "%odd = trunc i32 %b to i1; %high = icmp ugt i32 %b, 1; "
    "%c = select i1 %odd, {0} %down, {0} %near; %d = select i1 %odd, {0} %in, {0} %up; "
    "%r = select i1 %high, {0} %d, {0} %c"
)
# Each makes %r of %a and %b. The types are those of the result, the operands and a comparison.
_BODIES = {
    "fmin": "%r = call {0} @llvm.minimum({0} %a, {0} %b)",
    "fmax": "%r = call {0} @llvm.maximum({0} %a, {0} %b)",
    "fcvtzs": "%r = call {0} @llvm.fptosi.sat({1} %a)",
    "fcvtzu": "%r = call {0} @llvm.fptoui.sat({1} %a)",
    "round": _ROUNDING,
    "abs": "%r = call {0} @llvm.abs({0} %a, i1 false)",
    "sabd": _DIFFERENCE,
    "smull": _WIDENING.replace("WIDEN", "sext"),
    "umull": _WIDENING.replace("WIDEN", "zext"),
    "sshl": _SHIFT.replace("SHIFT", "ashr"),
    "ushl": _SHIFT.replace("SHIFT", "lshr"),
}


def with_portable_intrinsics(ir: str) -> tuple[str, list[str]]:
    """The IR with `@portable.NAME` in place of each such `@llvm.NAME`, and their definitions."""
    definitions = []
    # The back end makes an instruction of this call too.
    ir = re.sub(r"(call \w+) @ceilf?\(", r"\1 @llvm.ceil(", ir)
    for result, name, operation, first, second in _DECLARED.findall(ir):
        if operation in _BODIES:
            ir = ir.replace(f"@llvm.{name}(", f"@portable.{name}(")
            parameters = f"{first} %a, {second} %b" if second else f"{first} %a"
            body = _BODIES[operation].format(result, first, re.sub(r"\w+>", "i1>", result))
            lines = body.replace("; ", "\n")
            head = f"define internal {result} @portable.{name}({parameters})"
            definitions.append(f"{head} {{\n{lines}\nret {result} %r\n}}")
    return ir, definitions
