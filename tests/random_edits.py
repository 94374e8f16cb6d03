"""Edits a pipeline's source at random: so that its code changes, or so that it must not."""

import ast
import copy
import re

import halide as hl

DIRECTIVES = {*dir(hl.Func), *dir(hl.Stage)} - {"args", "update", "name"}
OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}
FUNCTIONS = {"min": "max", "max": "min", "sin": "cos", "sqrt": "abs", "repeat_edge": "mirror_image"}
CASTS = {"u8": "i8", "u16": "u32", "u32": "u16", "i16": "i32", "i32": "i16", "f32": "f64"}
NAMING = {"Func", "funcs", "Var", "vars", "RVar", "RDom", "image", "Param", "ImageParam", "Buffer"}


def functions(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def mutations(source):
    """The kind of each, the function that it is in, and a function that gives the new source."""
    tree = ast.parse(source)
    for function in functions(tree):
        for node in (node for statement in function.body for node in ast.walk(statement)):
            for kind, other in alternatives(node):
                yield kind, function.name, lambda n=node, o=other: swapped(tree, n, o)


def alternatives(node):
    def but(**fields):
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    if isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in OPERATORS:
        yield "operator", but(op=OPERATORS[type(node.op)]())
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div):
        yield "operator", but(left=node.right, right=node.left)
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield "constant", but(value=node.value * 2 or 1)
    if isinstance(node, ast.Constant) and type(node.value) is float:
        yield "constant", but(value=node.value * (1 + 2**-22) or 1e-9)
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return
    for kind, others in (("operator", FUNCTIONS), ("cast", CASTS)):
        if other := others.get(node.func.attr):
            yield kind, but(func=ast.Attribute(node.func.value, other))
    if node.func.attr in CASTS:
        yield "cast", but(args=[ast.Call(ast.Attribute(node.func.value, "i8"), node.args, [])])
    if node.func.attr in DIRECTIVES:
        yield "directive", node.func.value
    if node.func.attr in DIRECTIVES and node.args and ast.unparse(node.args[-1]) == "GUARD":
        yield "directive", but(args=node.args[:-1])
    if node.func.attr in ("reorder", "fuse", "reorder_storage"):
        yield "directive", but(args=[node.args[1], node.args[0], *node.args[2:]])


def swapped(tree, node, other):
    return ast.unparse(ast.fix_missing_locations(copy.deepcopy(tree, {id(node): other})))


def harmlessly_edited(source, dice):
    """With other names, with statements in another order, and perhaps with a new inlined Func."""
    tree, taken = ast.parse(source), {}

    def fresh(word):
        letters = "".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=5))
        return taken.setdefault(word[0], letters if dice.random() < 0.8 else word[0])

    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        for name in call.args if getattr(call.func, "attr", "") in NAMING else ():
            if isinstance(name, ast.Constant) and isinstance(name.value, str):
                name.value = re.sub(r"\w+", fresh, name.value)
    for body in (function.body for function in functions(tree)):
        for at in dice.choices(range(len(body) - 1), k=2 * (len(body) - 1)):
            if commute(body[at], body[at + 1]):
                body[at], body[at + 1] = body[at + 1], body[at]
    places = [(f.body, each) for f in functions(tree) for each in f.body if is_pure(each)]
    if places and dice.random() < 0.3:
        body, definition = dice.choice(places)
        part = f"part[{ast.unparse(definition.targets[0].slice)}]"
        moved = f"part = hl.Func('part'); {part} = {ast.unparse(definition.value)}"
        body.insert(body.index(definition), ast.parse(moved))
        definition.value = ast.parse(part, mode="eval").body
    return ast.unparse(tree)


def is_pure(statement):
    """Whether it defines a Func over x and y by one value of them, with no reduction.

    Halide infers other bounds from a `select` once it is in a Func of its own.
    """
    text = ast.unparse(statement)
    found = re.match(r"(\w+)\[x, y(, c)?\] = (?=.*\[)", text)
    plain = found and not re.search(rf"\b({found[1]}|[rqk]|select)\b", text[found.end() :])
    return plain and not isinstance(statement.value, ast.Tuple)


def commute(first, second):
    """Each may change what it assigns to, or else the Func that its chain of calls starts at."""

    def names(node):
        return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}

    def changed(statement):
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
        found = {re.match(r"\W*(\w*)", ast.unparse(each))[1] for each in targets}
        return found.union(*(names(each) for each in targets if isinstance(each, ast.Tuple)))

    simple = all(
        isinstance(each, ast.Assign | ast.AugAssign | ast.Expr) for each in (first, second)
    )
    makes_funcs = re.search(r"rfactor|in_\(|^['\"]", ast.unparse(first) + ast.unparse(second))
    tied = changed(first) & names(second) or changed(second) & names(first)
    return simple and not makes_funcs and not tied
