"""Writes random pipelines with random schedules, as a user's file.

Pure definitions store even numbers and updates odd ones, so a value tells which one made it.
"""

import random
from dataclasses import dataclass, field

TAILS = ["Auto", "GuardWithIf", "RoundUp", "ShiftInwards", "Predicate"]
CACHE_BYTES = 256


@dataclass
class Stage:
    name: str
    elements: int
    has_update: bool
    reads: list["Stage"] = field(default_factory=list)
    loops: list[str] = field(default_factory=list)
    """Those that a producer may be computed at, innermost first."""
    masked: str = ""
    """PredicateStores or PredicateLoads, if its vectors are."""
    tile_width: int = 0
    """The constant extent that its masked vectors divide."""
    inlined: bool = False


@dataclass
class Case:
    source: str
    stages: list[Stage]
    size: tuple[int, ...]


def draw_case(seed):
    dice = random.Random(seed)
    size = (dice.randint(5, 19), dice.randint(4, 11), *[3] * (dice.random() < 0.2))
    args = ["x", "y", "c"][: len(size)]
    stages, algorithm = [], []
    for number in range(dice.randint(1, 4)):
        stage = Stage(f"f{'abcd'[number]}", dice.choice([1, 1, 1, 2]), dice.random() < 0.3)
        algorithm += _define(dice, stage, stages, args)
        stages.append(stage)
    schedule = []
    for stage in reversed(stages):
        consumers = [each for each in stages if stage in each.reads]
        schedule += _schedule(dice, stage, consumers, args)
    names = ", ".join(stage.name for stage in stages)
    lines = [
        'xy, xv = hl.vars("xy xv")',
        f"@harness.pipeline(size={size}, cache={CACHE_BYTES})",
        "def drawn():",
        f'    src = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(32), {size}))',
        *(f"    {line}" for line in algorithm),
        f"    return {stages[-1].name}",
        "@drawn.schedule",
        f"def chosen({names}):",
        *(f"    {line}" for line in schedule or ["pass"]),
    ]
    return Case("\n".join(lines) + "\n", stages, size)


def _define(dice, stage, earlier, args):
    def tap(producer, shift="0"):
        at = [f"x + {dice.randint(-1, 2)} + {shift}", f"y + {dice.randint(-1, 2)}", *args[2:]]
        if producer is None:
            return f"src[{', '.join(at)}]"
        stage.reads.append(producer)
        element = f"[{dice.randrange(2)}]" if producer.elements > 1 else ""
        return f"{producer.name}[{', '.join(at)}]{element}"

    def stencil():
        last = earlier[-1] if earlier else None
        others = [dice.choice([None, *earlier]) for _ in range(dice.random() < 0.25)]
        return " + ".join(tap(each) for each in [last] * dice.randint(1, 3) + others)

    own = f"{stage.name}[{', '.join(args)}]"
    pure = [f"(({stencil()} + x) & 1022)" for _ in range(stage.elements)]
    lines = [f'{stage.name} = hl.Func("{stage.name}")', f"{own} = {', '.join(pure)}"]
    if stage.has_update:
        previous = [f"{own}[{at}]" for at in range(2)] if stage.elements > 1 else [own]
        kept = previous if dice.random() < 0.8 else ["y"] * stage.elements
        updates = [
            f"((({each} + {tap(earlier[-1] if earlier else None, 'r.x')}) & 1023) | 1)"
            for each in kept
        ]
        lines += [f"r = hl.RDom([(0, {dice.randint(1, 3)})])", f"{own} = {', '.join(updates)}"]
    return lines


def _schedule(dice, stage, consumers, args):
    lines = []
    if consumers:
        consumer = consumers[-1]
        kind = dice.choice(["root", "at", "at", "slide", "slide", "inline"])
        if kind == "inline" and not stage.has_update:
            stage.inlined = True
            return []
        if kind in ("at", "slide") and len(set(map(id, consumers))) == 1 and consumer.loops:
            level = dice.randrange(len(consumer.loops))
            lines.append(f"{stage.name}.compute_at({consumer.name}, {consumer.loops[level]})")
            outer = consumer.loops[level + 1 :]
            if kind == "slide":
                at = f"store_at({consumer.name}, {dice.choice(outer)})" if outer else "store_root()"
                lines.append(f"{stage.name}.{at}")
        else:
            lines.append(f"{stage.name}.compute_root()")

    if dice.random() < 0.2 and not stage.has_update:
        stage.masked = dice.choice(["PredicateStores", "PredicateLoads"])

    def tail():
        return f"hl.TailStrategy.{'GuardWithIf' if stage.masked else dice.choice(TAILS)}"

    loops, calls = list(args), []
    shape = dice.choice(["plain", "split", "tile", "tile", "fuse", "reorder"])
    width = dice.randint(2, 9)
    if stage.masked == "PredicateLoads" or (stage.masked and shape in ("fuse", "reorder")):
        shape = "plain"
    if shape == "split":
        calls.append(f"split(y, yo, yi, {dice.randint(2, 5)}, {tail()})")
        loops[1:2] = ["yi", "yo"]
    elif shape == "tile":
        calls.append(f"tile(x, y, xo, yo, xi, yi, {width}, {dice.randint(2, 5)}, {tail()})")
        loops[:2] = ["xi", "yi", "xo", "yo"]
        stage.tile_width = width
    elif shape == "fuse":
        calls.append("fuse(x, y, xy)")
        loops[:2] = ["xy"]
    elif shape == "reorder":
        dice.shuffle(loops)
        calls.append(f"reorder({', '.join(loops)})")
    if stage.masked or dice.random() < 0.6:
        lanes = dice.randint(2, width if shape == "tile" else 16)
        strategy = f"hl.TailStrategy.{stage.masked}" if stage.masked else tail()
        calls.append(f"split({loops[0]}, {loops[0]}, xv, {lanes}, {strategy}).vectorize(xv)")
    for loop in loops[1:]:
        if dice.random() < 0.2:
            calls.append(f"parallel({loop})")
    lines += [f"{stage.name}.{'.'.join(calls)}"] if calls else []

    if stage.has_update:
        strategy = f"hl.TailStrategy.{dice.choice(['GuardWithIf', 'RoundUp'])}"
        vectors = f"vectorize(x, {dice.randint(2, 8)}, {strategy})"
        lines.append(
            f"{stage.name}.update().{dice.choice([vectors, 'parallel(y)', 'unscheduled()'])}"
        )
    stage.loops = [] if stage.has_update else loops
    return lines
