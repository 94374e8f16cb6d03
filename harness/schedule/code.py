"""Prints directives as Python or C++, in the user's own names."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from harness.schedule.directives import (
    OUTERMOST,
    Argument,
    Directive,
    Expr,
    Func,
    Lanes,
    Option,
    Var,
    made_by,
)
from harness.schedule.editing import Edit
from harness.schedule.idioms import as_written
from harness.schedule.names import Language, Name, Names, plain_name

_WIDTH = 96
_OPERATORS = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Mod": "%", "And": "&&", "Or": "||"},
    **{"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="},
    **{"shift_left": "<<", "shift_right": ">>"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_TYPES = {"int": "Int", "uint": "UInt", "float": "Float", "bfloat": "BFloat"}


class _Syntax(NamedTuple):
    """All that differs between the languages. Each `{}` is filled in."""

    halide: str
    member: str
    statement: str
    wrapped: str
    new_func: str
    as_func: str
    funcs: str
    pair: str
    pairs: str
    float32: str
    lanes: str
    constant: str
    comment: str
    words: dict[str, str]


_SYNTAX = {
    "python": _Syntax(
        halide="hl.",
        member=".",
        statement="{}",
        wrapped="(\n    {}\n)",
        new_func="{} = ",
        as_func="{}",
        funcs="[{}]",
        pair="({}, {})",
        pairs="[{}]",
        float32="{}",
        lanes="hl.get_target_from_environment().natural_vector_size({})",
        constant="{name} = {code}",
        comment="# {}",
        words={
            **{"in": "in_", "async": "async_", "true": "True", "false": "False"},
            **{"&&": "&", "||": "|", "Not": "logical_not"},
        },
    ),
    "cpp": _Syntax(
        halide="",
        member="::",
        statement="{};",
        wrapped="{}",
        new_func="Func {} = ",
        as_func="Func({})",
        funcs="std::vector<Func>{{{}}}",
        pair="{{{}, {}}}",
        pairs="{{{}}}",
        float32="{}f",
        lanes="natural_vector_size({})",
        constant="{kind} {name} = {code};",
        comment="// {}",
        words={"Not": "!"},
    ),
}


def as_code(
    schedule: Sequence[Directive],
    names: Names,
    language: Language | None = None,
    comments: Mapping[str, str] | None = None,
) -> str:
    """A whole schedule, to stand at the end of the pipeline's own code. A Func's comment goes
    before its own statements.
    """
    printer = _Printer(names, language, at_top=True)
    return "\n".join(printer.statements(as_written(schedule), _WIDTH, comments=comments))


def as_statements(
    edit: Edit, schedule: Sequence[Directive], names: Names, at_top: bool = False
) -> tuple[list[str], list[str]]:
    """What to write to make an edit to a schedule, and the calls that this replaces. Those `at_top`
    are part of a whole schedule, and leave the declarations to it.
    """
    written = Edit.between(as_written(schedule), as_written(edit.applied_to(schedule)))
    old = _Printer(names, None, at_top).statements(written.removed, declare=False)
    printer = _Printer(names, None, at_top or _has_namesakes(written.added, names))
    return printer.statements(written.added, at_top * _WIDTH, not at_top), old


def _has_namesakes(directives: Sequence[Directive], names: Names) -> bool:
    """Whether one variable stands for two of their Funcs, as in a helper that is called twice."""
    funcs = {each.func for each in directives}
    funcs |= {arg.name for each in directives for arg in each.args if isinstance(arg, Func)}
    variables = [e.variable for func, e in names.funcs.items() if func in funcs and e.in_helper]
    return len(set(variables)) < len(variables)


def expr_text(expr: Argument, names: Names) -> str:
    """For prose, which reads best with C's operators."""
    shown = {name: Name(each.shown, each.shown) for name, each in names.funcs.items()}
    return _Printer(Names("cpp", shown), None, at_top=False).argument(expr)


class _Chain(NamedTuple):
    func: str
    start: str
    calls: list[str]
    makes: str = ""


class _Printer:
    def __init__(self, names: Names, language: Language | None, at_top: bool) -> None:
        self._names, self._language, self._at_top = names, language or names.language, at_top
        self._syntax = _SYNTAX[self._language]
        self._made: dict[str, str] = {}
        self._declared: dict[Var, str] = {}
        self._constants: dict[str, tuple[str, str]] = {}
        """The type and the variable of each piece of code that is named once."""
        self._origins: dict[Var, Var] = {}
        self._scheduled: set[str] = set()
        self._used: set[str] = set()

    def statements(
        self,
        written: Sequence[Directive],
        width: int | None = None,
        declare: bool = True,
        comments: Mapping[str, str] | None = None,
    ) -> list[str]:
        self._origins = {new: each.vars[0] for each in written for new in made_by(each)}
        self._scheduled = {each.func for each in written if not each.makes}
        self._used = {var.name for each in written for var in each.vars}
        lines, waiting = [], dict(comments or {})
        for chain in self._chains(written):
            if not chain.makes and (comment := waiting.pop(chain.func, "")):
                lines += ["", self._syntax.comment.format(" ".join(comment.split()))]
            lines.append(self._statement(chain, width))
        return [*(self._declarations() if declare else ()), *lines]

    def _chains(self, written: Sequence[Directive]) -> list[_Chain]:
        chains: list[_Chain] = []
        open_to: object = None
        for at, each in enumerate(written):
            call = self._call(each)
            if each.verb == "in":  # It gives the same Func each time, so it needs no variable.
                self._made[each.makes] = f"{self._func(each.func)}.{call}"
                if any(later.func == each.makes for later in written[at:]):
                    continue
            if each.receiver != open_to or each.verb in ("specialize", "in", "clone_in"):
                chains.append(_Chain(each.func, self._receiver(each), []))
            chains[-1].calls.append(call)
            open_to = None if each.makes or each.verb == "specialize_fail" else each.receiver
            if each.verb == "specialize":
                open_to = each.func, each.stage, (*each.branch, *each.args)
            elif each.makes and each.verb != "in":
                self._made[each.makes] = self._unused(each.makes)
                chains[-1] = chains[-1]._replace(makes=self._made[each.makes])
        return chains

    def _statement(self, chain: _Chain, width: int | None) -> str:
        opening = self._syntax.new_func.format(chain.makes) if chain.makes else ""
        text = ".".join([chain.start, *chain.calls])
        if width and len(opening + text) > width and chain.calls[1:]:
            text = self._syntax.wrapped.format(f"{chain.start}." + "\n    .".join(chain.calls))
        return self._syntax.statement.format(opening + text)

    def _receiver(self, directive: Directive) -> str:
        branches = (f".specialize({self.argument(each)})" for each in directive.branch)
        return self._stage(directive.func, directive.stage) + "".join(branches)

    def _stage(self, func: str, stage: int | None) -> str:
        return self._func(func) + (f".update({stage - 1})" if stage else "")

    def _func(self, name: str) -> str:
        code = self._made.get(name) or self._names.func(name, self._language, self._at_top)
        return self._named_once("Func", code, self._names.shown(name))

    def _named_once(self, kind: str, code: str, wanted: str) -> str:
        """What only Halide's own lists reach must be taken before a directive changes those."""
        if not (self._at_top and re.search(r"\.(get_func|rvars)\(", code)):
            return code
        if code not in self._constants:
            self._constants[code] = kind, self._unused(wanted)
        return self._constants[code][1]

    def _call(self, directive: Directive) -> str:
        args = [*map(self.argument, directive.args)]
        match directive.verb, directive.args:
            case "rfactor", [] | [_, _, _, *_]:
                args = [self._pairs(args)]
            case "in" | "clone_in", [_, _, *_]:
                args = [self._syntax.funcs.format(", ".join(args))]
            case "prefetch", [Func(name), *_, Option(_, strategy)]:
                if self._language == "python" and name not in self._scheduled:
                    # With any conversion, pybind takes an input for its Func, and Halide drops it.
                    args[1:4] = map(
                        "hl.{}({})".format, ("VarOrRVar", "VarOrRVar", "Expr"), args[1:]
                    )
                args = args[:-1] if strategy == "GuardWithIf" else args
            case "compute_with", [Func(name, stage), loop, *aligned]:
                args[0] = self._stage(name, stage)
                if aligned[::2] != [loop]:
                    args[2:] = [self._pairs(args[2:])] if aligned else []
                else:
                    args[2:] = [] if aligned[1] == Option("LoopAlignStrategy", "Auto") else args[3:]
            case _, [Func(_, int(stage)), _]:
                args = [f"{self._syntax.halide}LoopLevel({', '.join(args)}, {stage})"]
        return f"{self._syntax.words.get(directive.verb, directive.verb)}({', '.join(args)})"

    def _pairs(self, flat: Sequence[str]) -> str:
        pairs = map(self._syntax.pair.format, flat[::2], flat[1::2])
        return self._syntax.pairs.format(", ".join(pairs))

    def argument(self, argument: Argument) -> str:
        match argument:
            case Var():
                return self._var(argument)
            case Func(name):
                return self._func(name)
            case Option(enum, name):
                return f"{self._syntax.halide}{enum}{self._syntax.member}{name}"
            case Lanes(name, times):
                lanes = self._syntax.lanes.format(self._type(name))
                if self._at_top:  # A whole schedule names it once.
                    lanes = self._constants.setdefault(
                        lanes, ("int", self._unused(f"{name}_lanes"))
                    )[1]
                return f"{lanes} * {times}" if times > 1 else lanes
            case Expr():
                return self._expr(argument)
        literal = json.dumps(argument, ensure_ascii=False)
        return self._syntax.words.get(literal, literal)

    def _var(self, var: Var) -> str:
        if var == OUTERMOST:
            return f"{self._syntax.halide}Var{self._syntax.member}outermost()"
        if self._names.has_var(var.name, self._at_top):
            code = self._names.var(var.name, self._language, self._at_top)
            return self._named_once(
                "RVar" if var.reduces else "Var", code, self._names.shown_var(var.name)
            )
        if var not in self._declared:
            self._declared[var] = self._unused(self._halide_name(var))
        return self._declared[var]

    def _halide_name(self, var: Var) -> str:
        """Halide matches Vars by name, so only one that these directives make can get a better."""
        if not var.is_numbered or self._origins.get(var, var) == var:
            return var.name
        return self._declared.get(var) or f"{self._names.shown_var(self._origins[var].name)}_inner"

    def _unused(self, wanted: str) -> str:
        # A whole schedule has a scope of its own, and may hide a Var that it does not use.
        own = (e for name, e in self._names.vars.items() if name in self._used or not self._at_top)
        table = (*self._names.funcs.values(), *own)
        taken = {each.variable for each in table if not (self._at_top and each.in_helper)}
        taken |= {*self._made.values(), *self._declared.values()}
        taken |= {name for _, name in self._constants.values()}
        stem = re.sub(r"\W+", "_", plain_name(wanted)).rstrip("_")
        choices = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return next(each for each in choices if each not in taken)

    def _declarations(self) -> Iterable[str]:
        for code, (kind, name) in self._constants.items():
            yield self._syntax.constant.format(kind=kind, name=name, code=code)
        for kind, reduces in (("Var", False), ("RVar", True)):
            own = (var for var in self._declared if var.reduces == reduces)
            new = {self._declared[var]: self._halide_name(var) for var in own}
            if self._language == "cpp" and new:
                each = (f"{variable}({self.argument(name)})" for variable, name in new.items())
                yield f"{kind} {', '.join(each)};"
            elif kind == "Var" and len(new) > 1:
                yield f"{', '.join(new)} = hl.vars({self.argument(' '.join(new.values()))})"
            else:
                yield from (f"{var} = hl.{kind}({self.argument(n)})" for var, n in new.items())

    def _type(self, name: str) -> str:
        code = name.rstrip("0123456789")
        return f"{self._syntax.halide}{_TYPES[code]}({name.removeprefix(code)})"

    def _expr(self, expr: Expr) -> str:
        name = str(expr.value) if expr.kind == "Call" else expr.kind
        if expr.kind == "Variable":
            return self._variable(expr)
        if expr.kind.endswith("Imm"):
            number = self.argument(bool(expr.value)) if expr.type == "uint1" else str(expr.value)
            return self._syntax.float32.format(number) if expr.type == "float32" else number
        operands = [*map(self._expr, expr.operands)]
        if operator := _OPERATORS.get(name):
            nested = (each.kind in _OPERATORS or each.value in _OPERATORS for each in expr.operands)
            sides = (f"({e})" if inner else e for e, inner in zip(operands, nested, strict=True))
            return f" {self._syntax.words.get(operator, operator)} ".join(sides)
        if name in ("Cast", "Reinterpret"):
            operands.insert(0, self._type(expr.type))
        function = self._syntax.words.get(name) or re.sub(r"_f\d+$", "", name.lower())
        return f"{self._syntax.halide}{function}({', '.join(operands)})"

    def _variable(self, expr: Expr) -> str:
        """A scalar, or one such as `src.stride.0`."""
        if expr.value == expr.parameter:
            return self._func(expr.parameter)
        buffer, field, axis = str(expr.value).rsplit(".", 2)
        func, _, element = buffer.partition(".")
        code = self._func(func)
        if func in self._scheduled:  # An input never is.
            code = self._syntax.as_func.format(code)
            code += f".output_buffers()[{element}]" if element else ".output_buffer()"
        return f"{code}.dim({axis}).{field}()"
