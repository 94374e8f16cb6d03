"""Random edits against the gate's identity of the code: none may hide, and no renaming may show.

`check` fails whenever that identity differs, so the edits need only be lowered, for one target.
For the long run: MUTANTS=300 RENAMINGS=100 .venv/bin/pytest tests/test_random_edits.py
"""

import os
import random
import re
from collections import defaultdict
from itertools import chain, count, islice, zip_longest

import numpy as np
import pytest
from conftest import PRELUDE
from random_edits import harmlessly_edited, mutations
from random_pipelines import draw_case

import harness
from harness.jobs.kinds import CodeJob
from harness.runs.variants import find_variants
from harness.spec.origin import Origin, VariantRef, gallery_folder, gallery_names
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

MUTANTS, RENAMINGS = int(os.environ.get("MUTANTS", "60")), int(os.environ.get("RENAMINGS", "20"))
TARGET = "x86-64-linux-sse41"
SOURCES = {name: (gallery_folder() / f"{name}.py").read_text() for name in gallery_names()}


class Lowering:
    def __init__(self, workers, path):
        self._workers, self._path, self._known = workers, path, {}

    def schedules(self, name):
        if name not in self._known:
            self._known[name] = [
                each.name for each in find_variants(self._workers, name, Request())
            ]
        return self._known[name]

    def identify(self, source, schedule, old=None):
        """None if the source cannot be compiled, in which case `check` fails."""
        if (source, schedule) not in self._known:
            self._path.write_text(source)
            variant, request = (
                VariantRef(Origin(self._path), schedule),
                Request(target=TARGET, portable=True),
            )
            setup, inputs = Setup(samples="alike", shipped=True), old.inputs if old else {}
            outcome = self._workers.run(CodeJob(variant, request, setup, inputs, described="none"))
            assert not isinstance(outcome.error, harness.InternalError), source
            self._known[source, schedule] = outcome.returned
        return self._known[source, schedule]

    def behaviour(self, source, schedule):
        """By a way that has no canonical names in it."""
        self._path.write_text(source)
        run, numbers = harness.run(self._path, schedule, target=TARGET), {}
        lowered = run.trace.code.lowered
        text = re.sub(
            r"\b[tv]\d+\b|\$\d+", lambda n: f"#{numbers.setdefault(n[0], len(numbers))}", lowered
        )
        return [sorted(re.findall(r"[\w#.]+|\S", line)) for line in text.splitlines()], run.outputs


@pytest.fixture
def lowering(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with Workers() as workers:
        yield Lowering(workers, tmp_path / "edited.py")


def test_no_mutant_of_the_gallery_passes(lowering):
    dice, by_kind = random.Random(0), defaultdict(list)
    for name, source in SOURCES.items():
        for kind, function, mutated in mutations(source):
            by_kind[kind].append((kind, name, function, mutated))
    in_turn = zip_longest(*(dice.sample(each, len(each)) for each in by_kind.values()))
    caught, harmless = defaultdict(int), 0
    for kind, name, function, mutated in filter(None, chain.from_iterable(in_turn)):
        schedules = lowering.schedules(name)
        schedule = dice.choice([s for s in schedules if s.split(",")[0] == function] or schedules)
        old = lowering.identify(SOURCES[name], schedule)
        if not (new := lowering.identify(source := mutated(), schedule, old)):
            continue
        if new.code.lowered != old.code.lowered:
            caught[kind] += 1
        elif new.code.inputs == old.code.inputs:
            harmless += 1
            before, after = (lowering.behaviour(each, schedule) for each in (SOURCES[name], source))
            np.testing.assert_equal(after, before, err_msg=source)
        if sum(caught.values()) == MUTANTS:
            break
    print(f"Caught: {dict(caught)}. With the same code and outputs: {harmless}.")
    assert (sum(caught.values()), len(caught)) == (MUTANTS, 4)


def test_no_renaming_or_reordering_fails(lowering):
    """Some are of drawn pipelines, which have wrappers, fused loops, specializations and Tuples."""

    def identified(source, schedule, old=None):
        if not (found := lowering.identify(source, schedule, old)):
            # Then Halide must fail on it under its own names too.
            with pytest.raises(harness.PipelineFailed):
                lowering.behaviour(source, schedule)
        return found

    def pairs():
        for seed in count():
            dice = random.Random(seed)
            name = dice.choice([*SOURCES])
            source, schedule = SOURCES[name], dice.choice(lowering.schedules(name))
            if seed % 2:
                source, schedule = PRELUDE + draw_case(f"edits/{seed}").source, "default"
            if old := identified(source, schedule):
                edited = harmlessly_edited(source, dice)
                if new := identified(edited, schedule, old):
                    yield old.code, new.code, edited

    for old, new, source in islice(pairs(), RENAMINGS):
        assert (new.lowered, new.inputs) == (old.lowered, old.inputs), source
