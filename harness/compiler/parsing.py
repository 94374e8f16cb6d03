"""Reads the text that Halide's `IRPrinter.cpp` writes, in one pass and with no recursion."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from harness.compiler import tree
from harness.compiler.tree import Call, Constant, Expr, LetIn, Load, Statement, Type, Variable
from harness.errors import InternalError

_INT32, _HANDLE = Type("int", 32), Type("handle", 64)
_TYPE = r"(?:u?int|b?float)\d+(?:x\d+)?|\([A-Za-z_][\w:<>, ]* \*(?:\*| ?const| \*)*\)(?:x\d+)?"
_TOKEN = re.compile(
    r" (?:[-+%<>=]|[<>=!]=|&&|\|\||in|if) |, |let [\w$.]+ = "
    rf"|reinterpret<(?:{_TYPE})>\(|-?\d\.\d+e[-+]\d+[fh]?|-?[\w$.:]+[(\[]?"
    rf"|\((?:{_TYPE})\)(?=[\w$-])|(?:{_TYPE})\(?"
    r'| aligned\(\d+, \d+\)\]|"(?:[^"\\]|\\.)*"|.'
)
_LEAF = re.compile(r'(-?\d+)|(-?(?:\d+\.\d+(?:e[-+]\d+)?|inf|nan))([fh]?)|(".*")|([\w$.:]+)')
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_OPERATORS = {"*", "/", *(f" {each} " for each in (*"+-%", "&&", "||", "if", *_COMPARISONS))}
_FLOAT_BITS = {"h": 16, "f": 32, "": 64}
# These lets only unpack a Buffer, so their names stand for parameters.
_UNPACKING = {f"_halide_buffer_get_{part}" for part in ("min", "extent", "stride")}

_LOOP = re.compile(r"(for|parallel|gpu_block|gpu_thread|gpu_lane)(?:<\w+>)? \((\S+), (.*)\) \{")
_ALLOCATE = re.compile(rf"allocate (\S+?)\[({_TYPE})(?: \* (.*?))?\](?: in (\w+))?(?: if (.*))?")
_PADDED = re.compile(r"\((.*) \+ (\d+)\)")


class Unreadable(InternalError):
    """Text that this version of Halide was not known to write."""


@cache
def _type_of(text: str) -> Type:
    found = re.fullmatch(r"\(?([a-z]+)(\d+)(?:x(\d+))?\)?", text)
    return Type(found[1], int(found[2]), int(found[3] or 1)) if found else _HANDLE


@dataclass(slots=True)
class _Open:
    """A bracket, a `!` or a `let` whose operands are still being read."""

    token: str
    stated: Type | None = None
    args: list[Expr] = field(default_factory=list)
    operator: str = ""


class Parser:
    def __init__(self, buffers: Mapping[str, Type], real_name: Callable[[str], str] = str) -> None:
        """`buffers` has the types of inputs and outputs, which the text does not give."""
        self._buffers, self._real_name = dict(buffers), real_name
        self._variables: dict[str, Variable] = {}
        self._hidden: list[tuple[str, Variable | None]] = []

    def statement(self, text: str) -> Statement:
        root = Statement()
        blocks: list[tuple[list[Statement], int]] = [(root.body, 0)]
        for line in _whole_lines(text):
            try:
                self._read(line, blocks)
            except (ValueError, IndexError) as error:
                raise Unreadable(f"Halide's lowered code has an unknown line: {line}") from error
        if len(blocks) != 1:
            raise Unreadable("Halide's lowered code ends inside a block.")
        return root

    def _read(self, line: str, blocks: list[tuple[list[Statement], int]]) -> None:
        """Each open block has its statements, and how many names were bound before it."""
        if line.startswith("}"):
            self._unbind(blocks.pop()[1])
        body, bound = blocks[-1][0], len(self._hidden)
        if line.endswith("{"):
            blocks.append((self._block(line, body), bound))
        elif line != "}":
            self._line(line, body)

    def _block(self, line: str, body: list[Statement]) -> list[Statement]:
        """Add the statement that a line opens, and return its own body."""
        word, _, rest = line.removesuffix(" {").partition(" ")
        if word == "consume":
            return body
        if word in ("if", "fork"):
            body.append(tree.If() if word == "if" else tree.Fork())
        if word in ("if", "fork", "}"):
            body = body[-1].body
        new: Statement
        if line in ("fork {", "} {"):
            new = tree.Task()
        elif line == "} else {":
            new = tree.Branch(None)
        elif word in ("if", "}"):
            new = tree.Branch(self.expression(rest.removeprefix("else if ")))
        elif loop := _LOOP.fullmatch(line):
            first, extent = self._list(loop[3])
            new = tree.For(loop[1], self._bind(loop[2], None), first, extent)
        elif word == "produce":
            new = tree.Produce(self._real_name(rest))
        elif word in ("acquire", "atomic"):
            new = tree.Acquire() if word == "acquire" else tree.Atomic()
        else:
            raise ValueError(word)
        body.append(new)
        return new.body

    def _line(self, line: str, body: list[Statement]) -> None:
        word, _, rest = line.partition(" ")
        if word == "let" and not _is_an_expression(line):
            name, _, text = rest.partition(" = ")
            value = self.expression(text)
            self._bind(name, value)
            body.append(tree.Let(value))
        elif found := _ALLOCATE.fullmatch(line):
            body.append(self._allocate(*found.groups()))
        elif word == "free":
            body.append(tree.Free(self._real_name(rest)))
        elif word == "custom_new" and isinstance(body[-1], tree.Allocate):
            body[-1].custom_new = self.expression(rest[2:-2])
        elif word != "custom_delete":
            match self._list(rest if word == "predicate" else line):
                case [value]:
                    body.append(tree.Evaluate(value))
                case [*predicate, Load() as place, value] if len(predicate) <= 1:
                    mask = predicate[0] if predicate else None
                    body.append(tree.Store(place.name, place.index, value, mask, place.alignment))
                case _:
                    raise ValueError(word)

    def _allocate(
        self, name: str, of: str, product: str | None, memory: str | None, condition: str | None
    ) -> tree.Allocate:
        """Padding is written around the whole product, as in `(16 * 4 + 1)`."""
        padding, product = 0, product or ""
        padded = _PADDED.fullmatch(product)
        if padded and _is_balanced(padded[1]) and (" * " in padded[1] or padded[1].isdecimal()):
            product, padding = padded[1], int(padded[2])
        name = self._real_name(name)
        self._buffers[name] = _type_of(of)
        extents = self._list(product.replace(" * ", ", "))
        needed = self.expression(condition) if condition else None
        return tree.Allocate(name, _type_of(of), extents, padding, memory, needed)

    def _bind(self, name: str, value: Expr | None) -> Variable:
        variable = Variable(value.type if value else _INT32, (), self._real_name(name), value)
        if isinstance(value, Call) and value.name in _UNPACKING:
            variable.value = None
        self._hidden.append((name, self._variables.get(name)))
        self._variables[name] = variable
        return variable

    def _unbind(self, down_to: int) -> None:
        while len(self._hidden) > down_to:
            name, outer = self._hidden.pop()
            del self._variables[name]
            if outer:
                self._variables[name] = outer

    def expression(self, text: str) -> Expr:
        (only,) = self._list(text)
        return only

    def _list(self, text: str) -> list[Expr]:
        """Halide brackets every operand, so there is no precedence to mind."""
        stack, stated = [_Open("")], None
        for token in _TOKEN.findall(text):
            top = stack[-1]
            if token in _OPERATORS:
                top.operator = token.strip()
            elif token == " in ":
                self._bind(top.token.split()[1], top.args[0])
            elif token[-1] in "([!" or token.startswith("let "):
                stack.append(_Open(token, stated))
                stated = None
            elif token[0] == "(":
                stated = _type_of(token)
            elif token[-1] in ")]":
                self._give(self._closed(stack.pop(), token), stack)
            elif token not in (", ", " = "):
                self._give(self._leaf(token, stated), stack)
                stated = None
        (whole,) = stack
        return whole.args

    def _give(self, operand: Expr, stack: list[_Open]) -> None:
        """Hand a finished operand to whatever waits for it."""
        top = stack[-1]
        while top.token == "!" or (top.token.startswith("let ") and top.args):
            if top.token == "!":
                operand = Call(operand.type, (operand,), "!")
            else:
                operand = LetIn(operand.type, (*top.args, operand))
                self._unbind(len(self._hidden) - 1)
            stack.pop()
            top = stack[-1]
        if top.operator:
            operand, top.operator = _binary(top.operator, top.args.pop(), operand), ""
        top.args.append(operand)

    def _leaf(self, token: str, stated: Type | None) -> Expr:
        if token.isdecimal():
            return Constant(stated or _INT32, (), int(token))
        if known := self._variables.get(token):
            return known
        if not (found := _LEAF.fullmatch(token)):
            raise ValueError(token)
        whole, real, suffix, string, _ = found.groups()
        if whole:
            return Constant(stated or _INT32, (), int(whole))
        if real and not stated:
            return Constant(Type("float", _FLOAT_BITS[suffix]), (), float(real))
        if string:
            return Constant(_HANDLE, (), self._real_name(string))
        self._variables[token] = Variable(stated or _INT32, (), self._real_name(token))
        return self._variables[token]

    def _closed(self, opened: _Open, closer: str) -> Expr:
        name, args = opened.token[:-1], opened.args
        if opened.token[-1] + closer[-1] not in ("()", "[]") or opened.operator:
            raise ValueError(closer)
        if closer != ")":
            (index,), name = args, self._real_name(name)
            loaded = opened.stated or self._buffers.get(name, _INT32)
            return Load(loaded.with_lanes(index.type.lanes), args, name, closer[1:-1])
        if not name:
            (only,) = args
            return only
        return Call(opened.stated, args, name) if opened.stated else _call(name, args)


def _whole_lines(text: str) -> Iterator[str]:
    """Joins the lines of a store that has a predicate, or whose value begins with lets."""
    lines = filter(None, map(str.strip, text.split("\n")))
    for line in lines:
        if line.startswith("predicate ("):
            line += f", {next(lines)}"
        if line.endswith("] ="):
            lets = []
            while (value := next(lines)).startswith("let "):
                name, _, bound = value.removesuffix(" in").partition(" = ")
                lets.append(f"({name} = ({bound}) in ")
            line += f" {''.join(lets)}({value}){')' * len(lets)}"
        yield line


def _is_an_expression(let: str) -> bool:
    """Whether each `let` in a line has its `in`."""
    tokens = _TOKEN.findall(let) if " in " in let else []
    return 0 < tokens.count(" in ") == sum(each.startswith("let ") for each in tokens)


def _is_balanced(text: str) -> bool:
    depth = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        if depth < 0:
            return False
    return True


def _binary(operator: str, left: Expr, right: Expr) -> Expr:
    if operator == "if":
        left.args = (*left.args, right)
        return left
    result = Type("uint", 1, left.type.lanes) if operator in _COMPARISONS else left.type
    return Call(result, (left, right), operator)


def _call(name: str, args: list[Expr]) -> Call:
    """One whose type is not written before it."""
    if name in ("min", "max", "select"):
        return Call(args[1].type, args, name)
    if name.startswith("reinterpret<"):
        return Call(_type_of(name[12:-1]), args, "reinterpret")
    if re.fullmatch(_TYPE, name):
        return Call(_type_of(name), args, "cast")
    if name == "ramp":
        lanes = args[0].type.lanes * (tree.integer_of(args.pop()) or 0)
    elif re.fullmatch(r"x\d+", name):
        name, lanes = "broadcast", args[0].type.lanes * int(name[1:])
    elif name in ("concat_vectors", "interleave_vectors"):
        lanes = sum(each.type.lanes for each in args)
    elif name == "slice_vectors":
        lanes = tree.integer_of(args[-1]) or 0
    elif name in ("shuffle", "extract_element"):
        lanes = sum(isinstance(each, Constant) for each in args[1:])
    else:
        return Call(_INT32, args, name)
    return Call(args[0].type.with_lanes(lanes), args, name)
