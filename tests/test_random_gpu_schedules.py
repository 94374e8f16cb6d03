"""Random GPU schedules against Halide's own code for CUDA. GPU_CASES=200 runs more of them."""

import os
import random
from itertools import islice
from statistics import mean

import halide as hl
import numpy as np
import pytest
from gpu_reference import Machine

import harness

x, y, xo, yo, xi, yi, xs, ys = hl.vars("x y xo yo xi yi xs ys")
GUARD, SHIFT = hl.TailStrategy.GuardWithIf, hl.TailStrategy.ShiftInwards
SIDE = 96


def define(seed):
    """Each stage reads the one before, straight or transposed, and some add up a few values."""
    dice = random.Random(seed)
    pixels = np.random.default_rng(seed).integers(0, 200, (SIDE, SIDE))
    source = hl.Buffer(pixels.astype(dice.choice(["uint8", "uint16", "int32", "int64"])), "src")
    funcs, last = [], source
    for name in ["fa", "fb", "fc"][: dice.randint(1, 3)]:
        func, (u, v) = hl.Func(name), dice.choice([(x, y), (x, y), (y, x)])
        func[x, y] = hl.i32(last[u, v]) + hl.i32(
            last[u + dice.randint(1, 2), v + dice.randint(0, 2)]
        )
        if dice.random() < 0.3:
            func[x, y] += hl.i32(last[u + hl.RDom([(0, 3)]).x, v])
        funcs.append(last := func)
    return source, funcs


def schedule(seed, funcs):
    dice = random.Random(-seed)
    kernel = in_threads = None
    for func in reversed(funcs):
        stages = [func, *map(func.update, range(func.num_update_definitions()))]
        places = ["root"] + ["thread"] * bool(kernel) + ["block"] * 3 * bool(kernel)
        place = dice.choice(places if not in_threads or not kernel else ["root", "thread"])
        in_threads = place == "thread" and (in_threads or (kernel, xi))
        if place == "thread":
            func.compute_at(*in_threads)
        elif place == "block":
            func.compute_at(kernel, xo).reorder_storage(*dice.sample([x, y], 2))
            func.align_storage(x, dice.choice([1, 1, 8, 33]))
            for stage in stages:
                choice = dice.random()
                if choice < 0.5:
                    stage.gpu_threads(x, y)
                elif choice < 0.7:
                    stage.gpu_threads(dice.choice([x, y]))
                elif choice < 0.9:
                    stage.split(y, y, ys, 2, GUARD).reorder(ys, y, x).gpu_threads(y, x)
        else:
            func.compute_root()
            for stage in stages:
                width, height = dice.choice([(32, 4), (16, 16), (8, 3), (5, 7), (1, 8), (16, 1)])
                tail = dice.choice([GUARD, SHIFT]) if len(stages) == 1 else GUARD
                stage.tile(x, y, xo, yo, xi, yi, width, height, tail)
                stage.gpu_blocks(*dice.choice([(xo, yo), (xo, yo), (xo,)]))
                stage.gpu_threads(*dice.choice([(xi, yi), (xi, yi), (xi,)]))
            kernel = func if len(stages) == 1 else None
    return dice.randint(32, 45), dice.randint(16, 25)


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("GPU_CASES", "4"))))
def test_figures_are_those_of_halides_own_code(seed, tmp_path):
    source, funcs = define(seed)
    size, output = schedule(seed, funcs), funcs[-1]
    run = harness.run(output, size=size)
    (result,) = run.outputs.values()
    _kept, plain = define(seed)
    assert np.array_equal(result, np.asarray(plain[-1].realize(size)))

    output.output_buffer().dim(0).set_bounds(0, size[0]).dim(1).set_bounds(0, size[1])
    output.output_buffer().dim(1).set_stride(size[0])
    arguments = output.infer_arguments()
    target, path = hl.Target("host-cuda-no_asserts-no_bounds_query"), tmp_path / "code"
    types = {func.name(): "int32" for func in funcs} | {
        source.name(): str(np.asarray(source).dtype)
    }
    machines = []
    for lower in (output.compile_to_lowered_stmt, output.compile_to_conceptual_stmt):
        lower(str(path), arguments, hl.StmtOutputFormat.Text, target)
        machines.append(Machine(path.read_text(errors="replace"), types))
    host, device = machines

    launches = iter(host.launches)
    for kernel in run.figures.kernels:
        blocks, threads, shared = zip(*islice(launches, kernel.launches), strict=True)
        assert kernel.blocks == np.max(blocks, axis=0).tolist()
        assert kernel.threads == np.max(threads, axis=0).tolist()
        assert kernel.shared_bytes == max(shared)
    assert [*launches] == []
    for name in types:
        own = run.figures.funcs[name.partition("$")[0]].gpu
        for stores, sectors in enumerate([own.sectors_per_load, own.sectors_per_store]):
            expected = device.sectors[name, bool(stores)]
            assert sectors == (pytest.approx(mean(expected)) if expected else None), name
    assert run.figures.most_bank_conflict_ways == max(device.ways, default=None)
