"""A Generator whose schedule depends on the target.

Run as a script, it compiles ahead of time. `aot/driver.cpp` is a program that calls the result.
"""

import halide as hl

import harness

x, y, xi, yi = hl.vars("x y xi yi")


@hl.generator(name="dilate")
class Dilate:
    """Each point is the brightest of its 3x3 neighbourhood."""

    vectorize = hl.GeneratorParam(True)
    strip = hl.GeneratorParam(0)  # Rows for each parallel task, or 0 for no tasks.

    src = hl.InputBuffer(hl.Float(32), 2)
    dilated = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        edged = hl.BoundaryConditions.repeat_edge(self.src)
        tallest, dilated = hl.Func("tallest"), self.dilated
        tallest[x, y] = hl.max(edged[x, y - 1], edged[x, y], edged[x, y + 1])
        dilated[x, y] = hl.max(tallest[x - 1, y], tallest[x, y], tallest[x + 1, y])

        if self.using_autoscheduler():
            return
        if self.target().has_gpu_feature():
            dilated.gpu_tile(x, y, xi, yi, 16, 16)
            return
        row = y
        if self.strip:
            dilated.split(y, y, yi, self.strip).parallel(y)
            row = yi
        tallest.compute_at(dilated, row)
        if self.vectorize:
            lanes = self.natural_vector_size(hl.Float(32))
            tallest.vectorize(x, lanes)
            dilated.vectorize(x, lanes)


dilate = harness.pipeline(size=(16, 16))(Dilate)


@dilate.schedule(vectorize=False)
def scalar():
    """One row of tallest for each row of the output, one value at a time."""


@dilate.schedule(vectorize=True)
def native():
    """Vectors as wide as the target's registers, so the trace differs between machines."""


@dilate.schedule(vectorize=True, strip=4)
def parallel():
    """The same vectors, with a task for each strip of rows."""


if __name__ == "__main__":
    hl.main()
