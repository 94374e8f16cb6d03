"""Runs one pipeline with Halide alone, and prints the seconds that the run took.

    python workloads.py NAME SIDE

The environment decides whether it traces, and where to.
"""

from __future__ import annotations

import sys
import time

import halide as hl
import numpy as np

x, y, xi, yi = hl.vars("x y xi yi")


def blur(source: hl.Buffer, name: str, side: int) -> hl.Func:
    blur_x, blur_y = hl.Func("blur_x"), hl.Func("blur_y")
    blur_x[x, y] = (source[x, y] + source[x + 1, y] + source[x + 2, y]) / 3
    blur_y[x, y] = (blur_x[x, y] + blur_x[x, y + 1] + blur_x[x, y + 2]) / 3
    if name != "per-pixel":
        blur_y.tile(x, y, xi, yi, min(32, side // 2), min(32, side // 2))
    blur_x.compute_at(blur_y, x)
    if name == "vector":
        blur_y.vectorize(xi, 8)
        blur_x.vectorize(x, 8)
    return blur_y


def chain(source: hl.Buffer) -> hl.Func:
    last = hl.BoundaryConditions.repeat_edge(source)
    for number in range(100):
        stage = hl.Func(f"stage_{number}")
        stage[x, y] = last[x, y] / 2 + last[x + number % 2, y + 1 - number % 2] / 2
        last = stage.compute_root()
    return last


def reduction(source: hl.Buffer, side: int) -> hl.Func:
    total, r = hl.Func("total"), hl.RDom([(0, side), (0, side), (0, 3)])
    total[()] = hl.u32(0)
    total[()] += source[r.x, r.y]
    return total


def main() -> None:
    name, side = sys.argv[1], int(sys.argv[2])
    down, across = np.ogrid[: side + 2, : side + 2]
    pixels = (8000 * (1 + np.sin(across * 9 / side) * np.cos(down * 7 / side))).astype(np.uint16)
    source = hl.Buffer(pixels, name="src")
    if name == "funcs":
        output = chain(source)
    elif name == "reduction":
        output = reduction(source, side)
    else:
        output = blur(source, name, side)
    output.compile_jit()
    start = time.perf_counter()
    output.realize([side] * output.dimensions())
    sys.stdout.flush()
    print(time.perf_counter() - start, file=sys.stderr)


main()
