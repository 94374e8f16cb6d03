"""Other people's decoders read our GIFs back to the pixel."""

import io
import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from harness.render.gif import CLEAR, write_frames

PALETTE = np.random.default_rng(0).integers(256, size=(CLEAR, 3))


def film(seed, shape, colours, shares):
    """In each frame, that share of the pixels is drawn afresh."""
    dice, frames = np.random.default_rng(seed), [np.zeros(shape, np.uint8)]
    for share in shares:
        fresh = dice.integers(colours, size=shape, dtype=np.uint8)
        frames.append(np.where(dice.random(shape) < share, fresh, frames[-1]))
    write_frames(file := io.BytesIO(), zip(frames[1:], range(2, 99), strict=False), PALETTE)
    return file.getvalue(), PALETTE[np.array(frames[1:])]


@settings(max_examples=150)
@given(
    st.integers(0, 999),
    st.tuples(st.integers(1, 200), st.integers(1, 300)),
    st.sampled_from([1, 2, 9, CLEAR]),
    st.lists(st.sampled_from([0, 0.0002, 0.01, 0.3, 1]), min_size=1, max_size=4),
)
def test_pillow_reads_any_frames_and_their_times(seed, shape, colours, shares):
    data, expected = film(seed, shape, colours, shares)
    with Image.open(io.BytesIO(data)) as gif:
        assert gif.info["loop"] == 0
        read = [(f.convert("RGB"), f.info["duration"]) for f in ImageSequence.Iterator(gif)]
    assert np.array_equal([frame for frame, _ in read], expected)
    assert [time for _, time in read] == [20, 30, 40, 50][: len(shares)]


# The largest frame has more clear pixels than one table of codes can span.
@pytest.mark.parametrize(
    ("shape", "shares"), [((99, 257), [1, 0.3, 0, 0.01]), ((2400, 4000), [0, 2e-6])]
)
def test_ffmpeg_reads_them_too(shape, shares):
    data, expected = film(0, shape, CLEAR, shares)
    options = (
        "-v error -i - -fps_mode passthrough -enc_time_base 1/100 -f rawvideo -pix_fmt rgb24 -"
    )
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *options.split()]
    done = subprocess.run(command, input=data, capture_output=True, check=True)
    assert (done.stderr, done.stdout == expected.astype(np.uint8).tobytes()) == (b"", True)
