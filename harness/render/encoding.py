"""Streams frames into a GIF, MP4 or PNG file."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe as find_ffmpeg

from harness.errors import BadInput
from harness.files import replacing
from harness.native import Array
from harness.overlap import ahead
from harness.render.gif import gif_parts
from harness.render.opencv import cv2
from harness.render.palette import Quantizer
from harness.scene.style import HOLD_SECONDS, Pace

# Cells change in place and nothing moves, so looking ahead or for motion only takes time.
H264 = "-c:v libx264 -preset ultrafast -qp 22 -pix_fmt yuv420p"
# OpenCV converts with the BT.601 matrix. Untagged, players would assume BT.709 at this size.
_COLOUR_TAGS = (
    "-colorspace smpte170m -color_primaries bt709 -color_trc iec61966-2-1 -color_range tv"
)


def write_png(path: Path, image: Array) -> None:
    import imageio.v3 as imageio

    with replacing(path) as draft:
        imageio.imwrite(draft, image, extension=".png", plugin="pillow", compress_level=3)


def write_gif(path: Path, frames: Iterable[Array], pace: Pace, quantizer: Quantizer) -> Array:
    """Returns the last frame."""
    frames = iter(frames)
    frame = next(frames)

    def timed() -> Iterator[tuple[Array, int]]:
        nonlocal frame
        indices = quantizer(frame)
        for frame in frames:
            yield indices, pace.hundredths
            indices = quantizer(frame)
        yield indices, 100 * HOLD_SECONDS

    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(gif_parts(ahead(timed()), quantizer.colours))
    return frame


def _even(frame: Array) -> Array:
    """H.264 as players know it has one colour sample for each 2 by 2 pixels."""
    down, across = frame.shape[0] % 2, frame.shape[1] % 2
    return (
        cv2.copyMakeBorder(frame, 0, down, 0, across, cv2.BORDER_REPLICATE)
        if down or across
        else frame
    )


def write_mp4(path: Path, frames: Iterable[Array], size: tuple[int, int], pace: Pace) -> Array:
    """Returns the last frame. ffmpeg starts while the first is being painted."""
    width, height = (side + side % 2 for side in size)
    # A recent ffmpeg tags its output as its input is.
    options = (
        f"-y -v error -f rawvideo -pix_fmt yuv420p -video_size {width}x{height} "
        f"{_COLOUR_TAGS} -framerate 100/{pace.hundredths} -i - "
        f"-vf tpad=stop_mode=clone:stop={pace.repeats} {H264} {_COLOUR_TAGS} "
        "-movflags +faststart -f mp4"
    )
    frame = np.empty(0)

    def converted() -> Iterator[memoryview]:
        nonlocal frame
        for frame in frames:
            yield cv2.cvtColor(_even(frame), cv2.COLOR_RGB2YUV_I420).reshape(-1).data

    command = [find_ffmpeg(), *options.split()]
    with replacing(path) as draft, tempfile.TemporaryFile() as log:
        ffmpeg = subprocess.Popen(
            [*command, f"file:{draft}"], stdin=subprocess.PIPE, stderr=log, pipesize=1 << 20
        )

        assert ffmpeg.stdin is not None
        with contextlib.ExitStack() as cleanup:
            cleanup.push(ffmpeg)
            cleanup.callback(ffmpeg.kill)
            with contextlib.suppress(BrokenPipeError):  # ffmpeg's log says why.
                for data in ahead(converted()):  # So that drawing never waits on the pipe.
                    ffmpeg.stdin.write(data)
                    ffmpeg.stdin.flush()
            ffmpeg.communicate()
        log.seek(0)
        complaint = log.read().decode(errors="replace").strip()
        if ffmpeg.returncode or complaint:
            raise BadInput(f"Cannot write {path}. ffmpeg says: {complaint or ffmpeg.returncode}")
    return frame
