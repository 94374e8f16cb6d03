"""Steps through Halide's lowered text one iteration and one lane at a time, and counts.

It shares no code with halide-viz: Python's own parser reads the expressions. A value is a list of
lanes, each a number, a `Loaded`, or None where it was computed from data.
"""

import ast
import operator
import re
from collections import Counter, defaultdict
from functools import cache

from gpu_reference import parse

OPERATIONS = {
    **{"Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "min": min, "max": max},
    **{"Div": lambda a, b: b and (a - a % abs(b)) // b, "Mod": lambda a, b: b and a % abs(b)},
    **{"Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge},
    **{"Eq": operator.eq, "NotEq": operator.ne, "BitAnd": min, "BitOr": max},
    **{"Invert": operator.not_, "USub": operator.neg, "select": lambda c, a, b: a if c else b},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift, "abs": abs},
    **{"bitwise_and": operator.and_, "int32": int, "int64": int, "uint32": int, "uint1": bool},
}
ELEMENTS = "", "0", "1"  # Any other ending marks a buffer of Halide's own, such as a fold's head.
SPELLINGS = [
    (r'"[^"]*"| aligned\(\d+, \d+\)(?=\])', lambda found: "0" * found[0].startswith('"')),
    (r"reinterpret<.*?>", "reinterpret"),
    (r"\([\w :]+ \*+\)|\(\w+\d\)(?=[\w-])(?!vector_reduce)", ""),
    (r"\((?:\w+x(\d+)|\w+)\)(vector_reduce_\w+)\(", lambda m: f"{m[2]}({m[1] or 1}, "),
    (r"(?<![\w$.])\d+\.\d+(e[-+]\d+)?[fh]?", "None"),
    (r"let (\S+) = ", r"\1 << "),
    *((" in ", " >> "), (" if ", " @ "), ("&&", "&"), (r"\|\|", "|"), ("!(?!=)", "~")),
    *((r"\.", "·"), (r"\$", "ß")),
]


class DataDecides(Exception):
    pass


class Loaded:
    def __init__(self, func, tasks):
        self.func, self.tasks, self.used = func, tasks, False


@cache
def python(text):
    for pattern, replacement in SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return ast.parse(text, mode="eval").body


def plain(name):
    return re.sub(r"ß\d+", "", name).replace("·", ".")


class Stepper:
    def __init__(self, text, given):
        self.counts, self.given = defaultdict(Counter), given
        self.reduced = False  # Since the last store.
        self.serial, self.parallel_loops = 0, []  # Each is a Counter for each of its tasks.
        self.open_tasks = ()
        joined = re.sub(r"(?m)^ *(predicate \(.*\))\n *", r"\1; ", text)
        self.run(parse(re.sub(r"(\] =| in) ?\n *", r"\1 ", joined)), {})

    def run(self, block, scope):
        scope, taken = dict(scope), False
        for line, body in block:
            if loop := re.fullmatch(r"(?:for|parallel) \((\S+), (.*)\)", line):
                first, extent = (self.known(each, scope)[0] for each in python(loop[2]).elts)
                around, tasks = self.open_tasks, []
                for at in range(first, first + extent):
                    if line.startswith("parallel"):
                        tasks.append(Counter())
                        self.open_tasks = *around, tasks[-1]
                    self.run(body, scope | {python(loop[1]).id: [at]})
                self.open_tasks = around
                self.parallel_loops += [tasks] if tasks else []
            elif branch := re.fullmatch(r"(else )?if \((.*)\)|(else)", line):
                taken &= bool(branch[1] or branch[3])
                if not taken and self.known(python(branch[2] or "1"), scope)[0]:
                    taken = True
                    self.run(body, scope)
            elif let := re.fullmatch(r"let (\S+) = (.*)", line):
                if plain(python(let[1]).id) not in self.given:
                    scope[python(let[1]).id] = self.value(python(let[2]), scope)
            elif store := re.fullmatch(r"(?:predicate (.*); )?(\S+\[.*\]) = (.*)", line):
                self.store(*store.groups(), scope)
            else:
                self.run(body, scope)

    def store(self, predicate, place, value, scope):
        func, _, element = plain(python(place).value.id).partition(".")
        lanes = len(self.used(python(place).slice, scope))
        self.used(python(value), scope)
        live = sum(self.known(python(predicate), scope)) if predicate else lanes
        if element in ELEMENTS:
            self.counts[func].update(stores=live, statements=live > 0 and element != "1")
            self.counts[func]["vector"] += live * (live > 1 or self.reduced)
            self.add_work(self.open_tasks, live)
        self.reduced = False

    def add_work(self, tasks, values):
        self.serial += 0 if tasks else values
        for task in tasks:
            task["work"] += values

    def sharing(self):
        """The tasks, their work, what that would be if each were the largest, and the rest."""
        loops = [[task["work"] for task in loop] for loop in self.parallel_loops]
        room = sum(len(loop) * max(loop) for loop in loops)
        return sum(map(len, loops)), sum(map(sum, loops)), room, self.serial

    def known(self, node, scope):
        if None in (lanes := self.used(node, scope)):
            raise DataDecides
        return lanes

    def used(self, node, scope):
        """The lanes, as an operation takes them. That is what makes a loaded lane count."""
        lanes = self.value(node, scope)
        for lane in (each for each in lanes if isinstance(each, Loaded) and not each.used):
            lane.used = True
            self.counts[lane.func]["loads"] += 1
            self.add_work(lane.tasks, 1)
        return [None if isinstance(each, Loaded) else each for each in lanes]

    def value(self, node, scope):
        match node:
            case ast.Constant(number):
                return [number]
            case ast.Name(name):
                return scope.get(name) or [self.given.get(plain(name))]
            case ast.Subscript(ast.Name(name), index):
                func, _, element = plain(name).partition(".")
                if element not in ELEMENTS:
                    return [None] * len(self.used(index, scope))
                return [Loaded(func, self.open_tasks) for _ in self.used(index, scope)]
            case ast.BinOp(load, ast.MatMult(), predicate):
                lanes = zip(self.value(load, scope), self.known(predicate, scope), strict=True)
                return [lane if live else None for lane, live in lanes]
            case ast.BinOp(_, ast.RShift(), _):
                return self.lets(node, dict(scope))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return self.call(type(op).__name__, [a, b], scope)
            case ast.UnaryOp(op, a):
                return self.call(type(op).__name__, [a], scope)
        return self.call(node.func.id, node.args, scope)

    def lets(self, node, scope):
        """`let a = 1 in let b = 2 in c` has become `a << 1 >> b << 2 >> c`."""
        chain = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.RShift | ast.LShift):
            chain, node = [node.right, *chain], node.left
        *bindings, body = node, *chain
        for name, value in zip(bindings[::2], bindings[1::2], strict=True):
            scope[name.id] = self.value(value, scope)
        return self.value(body, scope)

    def call(self, name, nodes, scope):
        if name == "if_then_else":
            holds = self.known(nodes[0], scope)
            if len(holds) == 1:
                return self.used(nodes[2 - holds[0]], scope) if holds[0] or nodes[2:] else [None]
            raise DataDecides
        if name.endswith("_vectors") or name in ("shuffle", "extract_element"):
            return shuffled(name, [self.value(each, scope) for each in nodes], nodes)
        args = [self.used(each, scope) for each in nodes]
        if re.fullmatch(r"x\d+", name):
            return args[0] * int(name[1:])
        if name == "ramp":
            steps = ((b, s, at) for at in range(args[2][0]) for b, s in zip(*args[:2], strict=True))
            return [None if None in (b, s) else b + s * at for b, s, at in steps]
        if name.startswith("vector_reduce"):
            self.reduced |= name == "vector_reduce_add"
            fold = {"max": max, "or": max, "min": min, "and": min}.get(name.split("_")[-1])
            known = fold and None not in args[1] and args[0] == [1]
            return [fold(args[1]) if known else None] * args[0][0]
        operation = OPERATIONS.get(re.sub(r"(?<=\d)x\d+", "", name))
        width = max(map(len, args), default=1)
        lanes = zip(*(each * (width // len(each)) for each in args), strict=True)
        return [operation(*each) if operation and None not in each else None for each in lanes] or [
            None
        ]


def shuffled(name, args, nodes):
    numbers = [each.value for each in nodes if isinstance(each, ast.Constant)]
    vectors = args if name.startswith(("concat", "inter")) else args[: len(args) - len(numbers)]
    if name == "interleave_vectors":
        return [lane for lanes in zip(*vectors, strict=True) for lane in lanes]
    lanes = [lane for vector in vectors for lane in vector]
    if name == "slice_vectors":
        numbers = [numbers[0] + at * numbers[1] for at in range(numbers[2])]
    return lanes if name == "concat_vectors" else [lanes[at] for at in numbers]
