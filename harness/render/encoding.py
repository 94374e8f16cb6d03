"""Streams frames into a GIF, MP4 or PNG file."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe as find_ffmpeg

from harness.errors import BadInput
from harness.files import replacing
from harness.native import Array
from harness.overlap import ahead
from harness.render.canvas import Canvas
from harness.render.gif import Quantizer, write_frames
from harness.render.opencv import cv2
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


def write_gif(path: Path, frames: Iterable[Array], pace: Pace, canvas: Canvas) -> None:
    quantizer = Quantizer(canvas.theme)
    times = [*[pace.hundredths] * (pace.frames - 1), 100 * HOLD_SECONDS]
    with replacing(path) as draft, draft.open("wb") as file:
        timed = zip(map(quantizer, frames), times, strict=True)
        write_frames(file, ahead(timed), quantizer.colours)


def _as_yuv(frame: Array) -> memoryview:
    """H.264 as players know it has one colour sample for each 2 by 2 pixels."""
    down, across = frame.shape[0] % 2, frame.shape[1] % 2
    if down or across:
        frame = cv2.copyMakeBorder(frame, 0, down, 0, across, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).reshape(-1).data


def write_mp4(path: Path, frames: Iterable[Array], pace: Pace, canvas: Canvas) -> None:
    """ffmpeg starts while the first frame is being painted."""
    width, height = (side + side % 2 for side in (canvas.width, canvas.height))
    # A recent ffmpeg tags its output as its input is.
    options = (
        f"-y -v error -f rawvideo -pix_fmt yuv420p -video_size {width}x{height} "
        f"{_COLOUR_TAGS} -framerate 100/{pace.hundredths} -i - "
        f"-vf tpad=stop_mode=clone:stop={pace.repeats} {H264} {_COLOUR_TAGS} "
        "-movflags +faststart -f mp4"
    )
    with replacing(path) as draft, tempfile.TemporaryFile() as log:
        command = [find_ffmpeg(), *options.split(), f"file:{draft}"]
        ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, pipesize=1 << 20)
        assert ffmpeg.stdin is not None
        with contextlib.ExitStack() as cleanup:
            cleanup.push(ffmpeg)
            cleanup.callback(ffmpeg.kill)
            with contextlib.suppress(BrokenPipeError):  # ffmpeg's log says why.
                for data in ahead(map(_as_yuv, frames)):  # So that drawing never waits on the pipe.
                    ffmpeg.stdin.write(data)
                    ffmpeg.stdin.flush()
            ffmpeg.communicate()
        log.seek(0)
        complaint = log.read().decode(errors="replace").strip()
        if ffmpeg.returncode or complaint:
            raise BadInput(f"Cannot write {path}. ffmpeg says: {complaint or ffmpeg.returncode}")
