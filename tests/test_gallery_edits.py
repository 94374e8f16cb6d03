"""Edits each scheduling directive of the gallery in turn, and holds the code to its baseline.

`check` fails whenever `reshapings` finds anything, so the edits need only be lowered.
"""

import ast
import copy
import re
from dataclasses import replace

import halide as hl
import pytest

from harness.errors import HarnessError
from harness.gate.baselines import read_baseline
from harness.gate.reshaping import reshapings
from harness.jobs.kinds import ShapeJob
from harness.runs.tracing import trace_variant
from harness.spec.origin import Origin, VariantRef, gallery_folder, gallery_names
from harness.spec.request import Request
from harness.workers.pool import Workers

DIRECTIVES = {*dir(hl.Func), *dir(hl.Stage)} - {"args", "update"}
PORTABLE = Request(portable=True)


def edits(source):
    """The function that each edit is in, the edited call, and the whole source after it."""
    tree = ast.parse(source)
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        if function.name != "generate" and ".schedule" not in "".join(
            map(ast.unparse, function.decorator_list)
        ):
            continue
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
            if getattr(call.func, "attr", "") in DIRECTIVES:
                for other in alternatives(call):
                    edited = ast.unparse(Swap(call, other).visit(copy.deepcopy(tree)))
                    yield function.name, f"{ast.unparse(call)} to {ast.unparse(other)}", edited


def alternatives(call):
    """Without the directive, with each number doubled, with no tail, and with two Vars swapped."""
    yield call.func.value
    for at, argument in enumerate([*call.args, *(each.value for each in call.keywords)]):
        if isinstance(argument, ast.Constant) and argument.value:
            other = copy.deepcopy(call)
            [*other.args, *(each.value for each in other.keywords)][at].value *= 2
            yield other
    if call.args and ast.unparse(call.args[-1]) == "GUARD":
        yield ast.Call(call.func, call.args[:-1], call.keywords)
    if call.func.attr in ("reorder", "fuse"):
        yield ast.Call(call.func, [call.args[1], call.args[0], *call.args[2:]], call.keywords)


class Swap(ast.NodeTransformer):
    def __init__(self, call, other):
        self.place, self.other = ast.dump(call, include_attributes=True), other

    def visit_Call(self, node):
        is_it = ast.dump(node, include_attributes=True) == self.place
        return self.other if is_it else self.generic_visit(node)


def baselines_of(name):
    return [*map(read_baseline, sorted((gallery_folder() / "baselines" / name).glob("*.json")))]


def is_reshaped(workers, path, baseline):
    variant = VariantRef(Origin(path, baseline.pipeline), baseline.schedule)
    request = replace(PORTABLE, size=tuple(baseline.real.full_size))
    return bool(reshapings(baseline.shape, workers.run(ShapeJob(variant, request)).result))


def lowered(workers, path, baseline):
    variant = VariantRef(Origin(path, baseline.pipeline), baseline.schedule)
    text, numbers = trace_variant(workers, variant, PORTABLE).trace.code.lowered, {}
    return re.sub(
        r"\b[tv]\d+\b", lambda name: f"t{numbers.setdefault(name[0], len(numbers))}", text
    )


@pytest.mark.parametrize("name", gallery_names())
def test_every_edit_that_changes_the_code_is_caught(name, tmp_path):
    original, path = gallery_folder() / f"{name}.py", tmp_path / f"{name}.py"
    caught = 0
    with Workers() as workers:
        for function, edit, source in edits(original.read_text()):
            path.write_text(source)
            touched = [
                each
                for each in baselines_of(name)
                if function in ("generate", each.schedule.partition(",")[0])
            ]
            try:
                if any(is_reshaped(workers, path, each) for each in touched):
                    caught += 1
                    continue
            except HarnessError:  # `check` fails with it.
                continue
            for each in touched:
                assert lowered(workers, path, each) == lowered(workers, original, each), edit
    assert caught >= len(baselines_of(name)) - 1


@pytest.mark.parametrize("name", gallery_names())
def test_renaming_every_var_changes_no_shape(name, tmp_path):
    def renamed(found):
        """Into the reverse of their alphabetical order, by which Halide sorts terms."""
        return re.sub(r"[a-z]", lambda letter: chr(ord("a") + ord("z") - ord(letter[0])), found[0])

    source = (gallery_folder() / f"{name}.py").read_text()
    edited = re.sub(r'(?:(?<=hl.vars\(")|(?<=Var\(")|(?<=Var\(f"))[a-z ]+', renamed, source)
    assert edited != source
    (tmp_path / f"{name}.py").write_text(edited)
    with Workers() as workers:
        assert not any(is_reshaped(workers, tmp_path / f"{name}.py", b) for b in baselines_of(name))
