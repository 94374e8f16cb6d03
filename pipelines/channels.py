"""A colour picture: the order of the loops has to suit the order of the bytes."""

import halide as hl

import harness

x, y, c = hl.vars("x y c")


@harness.pipeline(size=(16, 16), output_size=lambda width, height: (width, height, 3), cache=512)
def channels(width, height, *, interleaved=False):
    """Invert the red, halve the green and brighten the blue."""
    src = harness.image("src", hl.UInt(8), (width, height, 3), interleaved=interleaved)
    value = hl.i16(src[x, y, c])
    red, green, blue = 255 - value, value / 2, value + 60
    tinted = hl.Func("tinted")
    tinted[x, y, c] = hl.u8_sat(hl.mux(c, [red, green, blue]))
    if interleaved:
        tinted.output_buffer().dim(0).set_stride(3).dim(2).set_stride(1)
    return tinted


@channels.schedule
def planar(tinted):
    """One channel at a time, over planes of red, green and blue: straight through memory."""
    tinted.reorder(x, y, c)


@channels.schedule(interleaved=True)
def interleaved(tinted):
    """The same loops over RGBRGB storage: each channel fetches the whole picture again."""
    tinted.reorder(x, y, c)


@channels.schedule(interleaved=True)
def unrolled(tinted):
    """One pixel at a time. With c bounded and unrolled, the mux is settled when compiling."""
    tinted.reorder(c, x, y).bound(c, 0, 3).unroll(c)


@channels.schedule(interleaved=True)
def vectorized(tinted):
    """One pixel at a time, with its three channels as one vector."""
    tinted.reorder(c, x, y).bound(c, 0, 3).vectorize(c)
