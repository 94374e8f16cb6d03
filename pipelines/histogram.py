"""A histogram: the data chooses where each store goes, so two threads could choose the same bin."""

import halide as hl

import harness

bin, strip = hl.vars("bin strip")
ro, ri = hl.RVar("ro"), hl.RVar("ri")
BINS = 8


@harness.pipeline(size=(16, 16), output_size=(BINS,), time_size=(512, 512))
def histogram(width, height):
    """Count the pixels at each level of brightness."""
    src = harness.image("src", hl.UInt(8), (width, height))
    r = hl.RDom([(0, width), (0, height)], "r")
    counts = hl.Func("counts")
    counts[bin] = 0
    counts[hl.i32(src[r.x, r.y]) / (256 // BINS)] += 1
    return counts


@histogram.schedule
def serial(counts):
    """Visit the pixels in order, and add one to a bin for each."""
    counts.update().unscheduled()


@histogram.schedule
def rfactor(counts, r):
    """Give each strip a histogram of its own, fill those in parallel, then add them up."""
    counts.update().split(r.y, ro, ri, 4)
    partial = counts.update().rfactor(ro, strip)
    partial.compute_root().update().parallel(strip)


@histogram.schedule
def atomic(counts, r):
    """Let all strips share the bins, and make each addition atomic so that none is lost."""
    counts.update().split(r.y, ro, ri, 4)
    counts.update().atomic().parallel(ro)
