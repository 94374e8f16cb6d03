"""The two-pass blur on a GPU: two kernels, or one whose blocks share their first pass."""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


def mean(a, b, c):
    return (a + b + c) / 3


@harness.pipeline(size=(64, 32), time_size=(256, 256))
def gpu_blur(width, height):
    """A 3x3 box blur in two passes."""
    src = harness.image("src", hl.Float(32), (width + 2, height + 2))
    blur_x, blur_y = hl.Func("blur_x"), hl.Func("blur_y")
    blur_x[x, y] = mean(src[x, y], src[x + 1, y], src[x + 2, y])
    blur_y[x, y] = mean(blur_x[x, y], blur_x[x, y + 1], blur_x[x, y + 2])
    return blur_y


@gpu_blur.schedule
def cpu(blur_x, blur_y):
    """The same tiles on the CPU, whose result the others must give."""
    blur_y.tile(x, y, xi, yi, 32, 8).vectorize(xi, 8)
    blur_x.compute_at(blur_y, x).vectorize(x, 8)


@gpu_blur.schedule
def global_memory(blur_x, blur_y):
    """Two kernels, with all of blur_x in global memory between them."""
    blur_x.compute_root().gpu_tile(x, y, xi, yi, 32, 8, hl.TailStrategy.GuardWithIf)
    blur_y.gpu_tile(x, y, xi, yi, 32, 8)


@gpu_blur.schedule
def shared_memory(blur_x, blur_y):
    """One kernel: a block puts its part of blur_x in shared memory, waits, and then reads it."""
    blur_y.gpu_tile(x, y, xi, yi, 32, 8)
    blur_x.compute_at(blur_y, x).gpu_threads(x, y)
