"""Says what a schedule does to each Func and stage, in words that follow "is" in a sentence."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

import halide as hl

from harness.compiler import nodes
from harness.compiler.expressions import text_of
from harness.compiler.schema import Node
from harness.subject.loop_names import loop_names
from harness.subject.subject import Subject, as_exprs

Facts = dict[str, str]
"""As in {"vectorized": "over xi by 8", "atomic": ""}."""

_PARTITIONS = ("", "never", "always")
_STRATEGIES = ("Clamp", "GuardWithIf", "NonFaulting")
_ALIGNMENTS = ("AlignStart", "AlignEnd", "NoAlign", "Auto")
_USUAL_PROMISE = "to stride 1 in dimension 0"


class Directives:
    def __init__(self, subject: Subject, names: Mapping[str, str], anonymous: bool) -> None:
        """`names` has the name to show for each Func and input."""
        self._subject, self._names = subject, names
        self._funcs = {func.name: func for func in subject.pipeline.funcs}
        self.loops = {name: loop_names(func, anonymous) for name, func in self._funcs.items()}

    def by_stage(self) -> dict[str, Facts]:
        """Under labels such as `f`, `f.update(0)` and `f.specialize(n > 4)`."""
        found: dict[str, Facts] = {}
        for func in self._subject.funcs:
            label = self._names[func.name]
            if func.role == "input":
                found[label] = self._constraints(self._subject.parameters.get(func.name))
                continue
            node = self._funcs[func.name]
            if func.inlined:
                found[label] = {"computed": "inline"}
                continue
            for number, definition in enumerate(nodes.definitions(node)):
                stage = f"{label}.update({number - 1})" if number else label
                found |= dict(self._stage(stage, func.name, definition))
            found[label] |= self._storage(node)
        for output in self._subject.untraced.outputs():
            parameter = output.output_buffers()[0].parameter()
            found[self._names[output.name()]] |= self._constraints(parameter)
        return found

    def _storage(self, func: Node) -> Facts:
        schedule, loops = func.schedule, self.loops[func.name]
        dims = [(loops[each.var], each) for each in schedule.storage_dims]
        reordered = [each.var for _, each in dims] != func.args
        stored = self._level(schedule.store_level)
        computed = self._level(schedule.compute_level)
        is_output = func.name in self._subject.pipeline.output_names
        return _given(
            {
                "computed": "at root" if is_output else computed or "at each use",
                "stored": stored if stored != computed and not is_output else None,
                "hoisted": self._level(schedule.hoist_level),
                "kept": f"in {nodes.MEMORY_TYPES[schedule.memory_type]}"
                if schedule.memory_type
                else None,
                "laid out": f"as {', '.join(var for var, _ in dims)}" if reordered else None,
                "folded": _listed(
                    f"over {var} by {factor}{'' if each.fold_forward else ' backwards'}"
                    for var, each in dims
                    if (factor := self._text(each.fold_factor))
                ),
                "padded": _listed(
                    f"in {var} to {what}{text}"
                    for var, each in dims
                    for what, size in (("a multiple of ", each.alignment), ("", each.bound))
                    if (text := self._text(size))
                ),
                "bounded": _listed(
                    f"in {loops[each.var]} to {part} {text}"
                    for each in schedule.bounds
                    for part in ("min", "extent", "modulus", "remainder")
                    if (text := self._text(getattr(each, part)))
                ),
                "ring-buffered": (copies := self._text(schedule.ring_buffer))
                and f"with {copies} copies",
                "memoized": "" if schedule.memoized else None,
                "asynchronous": "" if schedule.asynchronous else None,
            }
        )

    def _stage(self, label: str, func: str, definition: Node) -> Iterator[tuple[str, Facts]]:
        schedule, loops = definition.schedule, self.loops[func]
        dims = [each for each in reversed(schedule.dims) if each.var != nodes.OUTERMOST]
        splits = [s for s in schedule.splits if nodes.SPLIT_KINDS[s.split_type] == "split"]
        widths = {each.inner: f" by {self._text(each.factor)}" for each in splits}
        conditions = [
            "failure otherwise" if each.failure_message else self._text(each.condition) or ""
            for each in definition.specializations
        ]
        kinds = {
            kind: _listed(
                loops[each.var] + widths.get(each.var, "")
                for each in dims
                if nodes.LOOP_KINDS[each.for_type] == kind
            )
            for kind in nodes.LOOP_KINDS[1:]
        }
        facts = {kind: over and f"over {over}" for kind, over in kinds.items()} | {
            "looped": f"over {', '.join(loops[each.var] for each in dims)}" if dims else None,
            "split": _listed(
                f"in {loops[each.old]}{widths[each.inner]} with {nodes.TAILS[each.tail]}"
                for each in splits
            ),
            "partitioned": _listed(
                f"{_PARTITIONS[each.partition]} in {loops[each.var]}"
                for each in dims
                if each.partition
            ),
            "prefetching": _listed(
                f"{self._names.get(each.name, each.name)} {self._text(each.offset)} ahead in "
                f"{self._loop(func, each.source)}, at {self._loop(func, each.at)} with "
                f"{_STRATEGIES[each.strategy]}"
                for each in schedule.prefetches
            ),
            "computed with another": (level := self._level(schedule.fuse_level.level))
            and " ".join([level, *(_ALIGNMENTS[each] for each in schedule.fuse_level.strategies)]),
            "specialized": _listed(f"for {each}" for each in conditions),
            "atomic": "" if schedule.atomic else None,
            "allowed to race": "" if schedule.allow_race_conditions else None,
        }
        yield label, _given(facts)
        for condition, each in zip(conditions, definition.specializations, strict=True):
            yield from self._stage(f"{label}.specialize({condition})", func, each.definition)

    def _constraints(self, buffer: hl.Parameter | None) -> Facts:
        """What a Buffer promises decides whether its vectors are dense and aligned."""
        if buffer is None or not buffer.dimensions():
            return {}
        promises = [
            f"to {part} {self._spell(value)} in dimension {axis}"
            for axis in range(buffer.dimensions())
            for part in ("min", "extent", "stride")
            if (value := getattr(buffer, f"{part}_constraint")(axis)).defined()
        ]
        if buffer.host_alignment() > buffer.type().bytes():
            promises.append(f"to an alignment of {buffer.host_alignment()}")
        return _given(
            {
                "constrained": _listed(each for each in promises if each != _USUAL_PROMISE),
                "taken at any stride": None if buffer.stride_constraint(0).defined() else "",
            }
        )

    def _level(self, level: Node) -> str | None:
        if not level.var or level.var == nodes.ROOT:
            return "at root" if level.var else None
        stage = f".update({level.stage - 1})" if level.stage > 0 else ""
        func = self._names.get(level.func, level.func)
        return f"at {func}{stage}.{self._loop(level.func, level.var)}"

    def _loop(self, func: str, var: str) -> str:
        """A level has only the last part of a loop's name, which a split may have used again."""
        loops = self.loops.get(func, {})
        return next(
            (loops[each] for each in reversed(loops) if f".{each}".endswith(f".{var}")), var
        )

    def _text(self, expression: Node) -> str | None:
        if expression.kind == "UndefinedExpr":
            return None
        if expression.constant is not None:
            return str(expression.constant)
        return self._spell(as_exprs([expression], self._subject.parameters)[0])

    def _spell(self, expression: hl.Expr) -> str:
        text = text_of(expression)
        text = re.sub(r"\((u?int|b?float)\d+\)(?=[\w$-])", "", text)  # The type of what follows.
        text = text[1:-1] if text.startswith("(") else text
        return re.sub(r"[\w$]+", lambda word: self._names.get(word[0], word[0]), text)


def _listed(parts: Iterable[str]) -> str | None:
    return ", ".join(parts) or None


def _given(facts: Mapping[str, str | None]) -> Facts:
    return {name: text for name, text in facts.items() if text is not None}
