"""Writes random pipelines with random schedules, as a user's file.

The lowest two bits of each value are the stage that made it, so the trace can be held to that.
A float holds a quarter of such a number, which is exact under any schedule.
"""

import random
from dataclasses import dataclass, field

TAILS = ["Auto", "GuardWithIf", "RoundUp", "ShiftInwards", "Predicate"]
BLENDS = ["ShiftInwardsAndBlend", "RoundUpAndBlend"]
CACHE_BYTES = 256
BYTES = {"i32": 4, "f32": 4, "f64": 8}
# Halide expands many of these late, and some by copying an operand. The floats stay exact.
OPERATIONS = [
    *(
        "hl.i32(hl.absd(hl.u16({}), hl.u16(300)))",
        "hl.i32(hl.absd({}, x))",
        "hl.i32(hl.abs({} - 99))",
    ),
    *("({} - 500) / 7", "({} - 500) % 5", "hl.i32(hl.i16({}) / 3)", "999 / ({} | 1)", "({} >> 2)"),
    "hl.i32(hl.u8(hl.clamp((hl.i32(hl.i16({})) * 200 + 512) >> 10, 0, 255)))",
    "hl.i32(hl.u8((hl.u16(hl.u8({})) + hl.u16(hl.u8(x)) + 1) / 2))",
    "hl.i32(hl.saturating_cast(hl.Int(8), hl.i16({}) - 200))",
    "hl.i32(hl.lerp(hl.u8({}), hl.u8(y), hl.u8(77)))",
    *("hl.popcount({})", "hl.count_leading_zeros({} | 1)", "hl.max({}, y)", "(1 << ({} & 7))"),
    *("hl.i32(hl.floor(hl.f32({}) / 4))", "hl.i32(hl.round(hl.f32({}) / 8))"),
    *("hl.i32(hl.sqrt(hl.f64({} & 1023)))", "hl.i32(hl.absd(hl.f32({}), 64.0))"),
    *("hl.i32(hl.lerp(hl.f32({}), 8.0, 0.5))", "hl.i32(hl.pow(hl.f32({} & 15), 2))"),
]


@dataclass
class Stage:
    name: str
    elements: int
    updates: int
    type: str
    reads: list["Stage"] = field(default_factory=list)
    reads_input: bool = False
    loops: list[str] = field(default_factory=list)
    """Those that a producer may be computed at, innermost first."""
    masked: str = ""
    """PredicateStores or PredicateLoads, if its vectors are."""
    tile_width: int = 0
    """The constant extent that its masked vectors divide."""
    inlined: bool = False
    blends: bool = False
    """A tail blends in what was there."""
    summed: bool = False
    """Its first update is a plain sum, which can be factored."""
    memoized: bool = False
    storage_order: list[int] | None = None
    """Innermost first, if it was reordered."""
    ring: int = 1
    """The copies of its storage, which its realizations take in turn."""

    def stored(self, number):
        return f"({number})" if self.type == "i32" else f"(hl.{self.type}({number}) / 4)"

    def loaded(self, call):
        return call if self.type == "i32" else f"hl.i32({call} * 4)"

    @property
    def tells_stage(self):
        return not self.blends and not self.summed


@dataclass
class Case:
    definition: str
    """The function `drawn` and its input's Buffer `data`, which need only `hl` and `np`."""
    stages: list[Stage]
    size: tuple[int, ...]

    @property
    def source(self):
        declare = f"harness.pipeline(size={self.size}, cache={CACHE_BYTES})"
        return f"{self.definition}drawn = {declare}(drawn)\n"


class Dice(random.Random):
    """Types, layouts and arithmetic are drawn apart from the rest, so a seed keeps its loops."""

    def __init__(self, seed):
        super().__init__(seed)
        self.data = random.Random(f"{seed} data")
        self.arithmetic = random.Random(f"{seed} arithmetic")

    def operation(self, operand):
        return self.arithmetic.choice(OPERATIONS + ["{}"] * len(OPERATIONS)).format(operand)


def draw_case(seed):
    dice = Dice(seed)
    size = (dice.randint(5, 19), dice.randint(4, 11), *[3] * (dice.random() < 0.2))
    args = ["x", "y", "c"][: len(size)]
    stages, algorithm = [], []
    for number in range(dice.randint(1, 4)):
        updates = dice.choice([0, 0, 0, 0, 1, 1, 2])
        value_type = dice.data.choice(["i32", "i32", "f32", "f64"])
        stage = Stage(f"f{'abcd'[number]}", dice.choice([1, 1, 1, 2]), updates, value_type)
        algorithm += _define(dice, stage, stages, args)
        stages.append(stage)
    schedule = []
    if dice.random() < 0.1:
        algorithm, schedule = _with_twin(dice, algorithm, stages[0], args)
    for stage in reversed(stages):
        consumers = [each for each in stages if any(stage is read for read in each.reads)]
        schedule += _schedule(dice, stage, consumers, args)
    lines = [
        'x, y, c, xo, yo, xi, yi, xy, xv, u = hl.vars("x y c xo yo xi yi xy xv u")',
        *_input(dice.data, size),
        "def drawn():",
        *(f"    {line}" for line in _binding(dice.data, size)),
        "    src = hl.BoundaryConditions.repeat_edge(given)",
        f'    flag = hl.Param(hl.Bool(), "flag", {dice.random() < 0.5})',
        "    r = hl.RDom([(0, 4)], 'r')",
        *(f"    {line}" for line in algorithm),
        *(f"    {line}" for line in schedule),
        f"    return {stages[-1].name}",
    ]
    return Case("\n".join(lines) + "\n", stages, size)


def _input(dice, size):
    """A Buffer that may be transposed, interleaved, flipped or cropped, and may start anywhere."""
    axes, plain = range(len(size)), dice.random() < 0.3
    order = [*axes] if plain else dice.sample(axes, len(size))
    steps = [1 if plain else dice.choice([1, 1, -1, 2]) for _ in axes]
    mins = [0 if plain else dice.randint(-3, 3) for _ in axes]
    shape = [size[::-1][axis] * abs(steps[axis]) for axis in order]
    view = ", ".join(f"::{step}" for step in steps)
    return [
        f"pixels = np.random.default_rng(0).integers(0, 256, {shape}, np.int32)",
        f'data = hl.Buffer(pixels.transpose(np.argsort({order}))[{view}], "src")',
        f"data.set_min({mins})",
    ]


def _binding(dice, size):
    if dice.random() < 0.5:
        return ["given = data"]
    return [
        f'given = hl.ImageParam(hl.Int(32), {len(size)}, "src")',
        "given.dim(0).set_stride(hl.Expr() if data.dim(0).stride() != 1 else 1)",
        "given.set(data)",
    ]


def _with_twin(dice, algorithm, first, args):
    """Two more Funcs in front of the first, computed in one loop nest."""
    at = ", ".join(args)
    twins = [
        'fx, fy = hl.Func("fx"), hl.Func("fy")',
        f"fx[{at}], fy[{at}] = src[{at}] & 1020, (x + y) & 1020",
    ]
    first.reads_input = True
    reading = [line.replace("+ x)", f"+ fx[{at}] + fy[{at}])") for line in algorithm[:2]]
    fusing = f"fy.compute_root().compute_with(fx.compute_root(), {dice.choice('xy')})"
    return [*twins, *reading, *algorithm[2:]], [fusing]


def _define(dice, stage, earlier, args):
    def tap(producer, shift="0"):
        at = [f"x + {dice.randint(-1, 2)} + {shift}", f"y + {dice.randint(-1, 2)}", *args[2:]]
        if dice.random() < 0.07:
            at[0] = f"hl.clamp({tap(dice.choice([None, *earlier]))} / 16, 0, 5)"
        if producer is None:
            stage.reads_input = True
            return f"src[{', '.join(at)}]"
        stage.reads.append(producer)
        element = f"[{dice.randrange(2)}]" if producer.elements > 1 else ""
        return producer.loaded(f"{producer.name}[{', '.join(at)}]{element}")

    def stencil():
        last = earlier[-1] if earlier else None
        others = [dice.choice([None, *earlier]) for _ in range(dice.random() < 0.25)]
        taps = " + ".join(dice.operation(tap(f)) for f in [last] * dice.randint(1, 3) + others)
        condition = dice.choice(["y < 2", "x > 3", "flag"])
        return f"hl.select({condition}, {taps}, y)" if dice.random() < 0.15 else taps

    own = f"{stage.name}[{', '.join(args)}]"
    pure = [stage.stored(f"({stencil()} + x) & 1020") for _ in range(stage.elements)]
    lines = [f'{stage.name} = hl.Func("{stage.name}")', f"{own} = {', '.join(pure)}"]
    last = earlier[-1] if earlier else None
    if stage.updates == 1 and stage.elements == 1 and dice.random() < 0.3:
        stage.summed = True
        return [*lines, f"{own} += " + stage.stored(f"{tap(last, 'r.x')} & 60")]
    for number in range(1, stage.updates + 1):
        previous = [f"{own}[{at}]" for at in range(2)] if stage.elements > 1 else [own]
        kept = map(stage.loaded, previous) if dice.random() < 0.8 else ["y"] * stage.elements
        updates = [
            stage.stored(f"(({each} + {tap(last, 'q.x')}) & 1020) | {number}") for each in kept
        ]
        lines += [f"q = hl.RDom([(0, {dice.randint(1, 3)})])", f"{own} = {', '.join(updates)}"]
    return lines


def _place(dice, stage, consumers, args):
    """Where a Func is computed and stored."""
    consumer, name = consumers[-1], stage.name
    kind = dice.choice(["root", "at", "at", "slide", "slide", "hoist", "inline", "inline"])
    if kind == "inline" and not stage.updates:
        stage.inlined = True
        return []
    lines = [f"{name}.compute_root()"]
    if kind in ("at", "slide", "hoist") and len(consumers) == 1 and consumer.loops:
        level = dice.randrange(len(consumer.loops))
        lines = [f"{name}.compute_at({consumer.name}, {consumer.loops[level]})"]
        outer = [loop for loop in consumer.loops[level + 1 :] if loop != "xv"]
        at = f"({consumer.name}, {dice.choice(outer)})" if outer else "_root()"
        if kind == "hoist":
            stage.ring = dice.data.choice([1, 2, 3])
            lines.append(f"{name}.hoist_storage{at}")
            lines += [f"{name}.ring_buffer({stage.ring})"] * (stage.ring > 1)
        if kind == "slide":
            lines.append(f"{name}.store{'_at' * bool(outer)}{at}")
            lines += [f"{name}.fold_storage(y, {dice.choice([4, 5, 8])})"] * (dice.random() < 0.2)
        if dice.random() < 0.1:
            lines.append(f"{name}.in_({consumer.name}).{lines[0].partition('.')[2]}")
    if dice.data.random() < 0.3:
        stage.storage_order = dice.data.sample(range(len(args)), len(args))
        lines.append(f"{name}.reorder_storage({', '.join(args[at] for at in stage.storage_order)})")
    extra = dice.choice([*[""] * 14, "memoize()", "async_()", "store_in(hl.MemoryType.Stack)"])
    stage.memoized = extra == "memoize()"
    return [*lines, f"{name}.{extra}"] if extra else lines


def _schedule(dice, stage, consumers, args):
    lines = _place(dice, stage, consumers, args) if consumers else []
    if stage.inlined:
        return []
    if dice.random() < 0.2 and not stage.updates:
        stage.masked = dice.choice(["PredicateStores", "PredicateLoads"])

    def tail():
        if not stage.masked and dice.random() < 0.05:
            stage.blends = True
            return f"hl.TailStrategy.{dice.choice(BLENDS)}"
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
    for loop in loops[1:]:
        if dice.random() < 0.2:
            calls.append(f"parallel({loop})")
    specialized = not stage.masked and dice.random() < 0.15
    if specialized:
        calls.append(f"specialize({dice.choice(['flag', 'hl.logical_not(flag)'])})")
    if stage.masked or dice.random() < 0.6:
        lanes = dice.randint(2, width if shape == "tile" else 16)
        strategy = f"hl.TailStrategy.{stage.masked}" if stage.masked else tail()
        calls.append(f"split({loops[0]}, {loops[0]}, xv, {lanes}, {strategy}).vectorize(xv)")
        loops[:0] = ["xv"] * (not stage.masked and not specialized and dice.random() < 0.4)
    lines += [f"{stage.name}.{'.'.join(calls)}"] if calls else []

    for number in range(stage.updates):
        strategy = f"hl.TailStrategy.{dice.choice(['GuardWithIf', 'RoundUp'])}"
        vectors = f"vectorize(x, {dice.randint(2, 8)}, {strategy})"
        choice = dice.choice([vectors, "parallel(y)", "unscheduled()"])
        if stage.summed and dice.random() < 0.7:
            choice = f"rfactor(r.x, u).{dice.choice(['compute_root()', 'vectorize(u)'])}"
        if stage.summed and dice.data.random() < 0.5:
            choice = f"atomic().{dice.data.choice(['parallel(r.x)', 'vectorize(r.x)', vectors])}"
        lines.append(f"{stage.name}.update({number}).{choice}")
    stage.loops = [] if stage.updates else loops
    return lines
