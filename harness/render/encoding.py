"""Streams frames into a GIF, MP4 or PNG file."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe as find_ffmpeg

from harness.errors import BadInput
from harness.files import replacing
from harness.native import Array
from harness.render.opencv import cv2
from harness.scene.style import HOLD_SECONDS, Pace

_FRAMES_IN_FLIGHT = 4
# Cells change in place and nothing moves, so looking ahead or for motion only takes time.
H264 = "-c:v libx264 -preset ultrafast -coder cabac -qp 22 -pix_fmt yuv420p"
# OpenCV converts with the BT.601 matrix. Untagged, players would assume BT.709 at this size.
_COLOUR_TAGS = (
    "-colorspace smpte170m -color_primaries bt709 -color_trc iec61966-2-1 -color_range tv"
)


def write_png(path: Path, image: Array) -> None:
    import imageio.v3 as imageio

    with replacing(path) as draft:
        imageio.imwrite(draft, image, extension=".png", plugin="pillow", compress_level=3)


def write_gif(
    path: Path, frames: Iterable[Array], pace: Pace, quantize: Callable[[Array], Array]
) -> Array:
    """Returns the last frame."""
    options = ["-final_delay", str(100 * HOLD_SECONDS), "-loop", "0", "-f", "gif"]
    return _encode(path, frames, pace, quantize, "pal8", options)


def write_mp4(path: Path, frames: Iterable[Array], pace: Pace) -> Array:
    """Returns the last frame."""
    hold = f"-vf tpad=stop_mode=clone:stop={pace.repeats}"
    options = f"{hold} {H264} {_COLOUR_TAGS} -movflags +faststart -f mp4"
    return _encode(path, map(_even, frames), pace, _to_yuv, "yuv420p", options.split())


def _even(frame: Array) -> Array:
    """H.264 as players know it has one colour sample for each 2 by 2 pixels."""
    down, across = frame.shape[0] % 2, frame.shape[1] % 2
    return (
        cv2.copyMakeBorder(frame, 0, down, 0, across, cv2.BORDER_REPLICATE)
        if down or across
        else frame
    )


def _to_yuv(frame: Array) -> Array:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420)


def _encode(
    path: Path,
    frames: Iterable[Array],
    pace: Pace,
    convert: Callable[[Array], Array],
    pixel_format: str,
    options: list[str],
) -> Array:
    frames = iter(frames)
    frame = next(frames)
    command = [find_ffmpeg(), "-y", "-v", "error", "-f", "rawvideo"]
    command += ["-pix_fmt", pixel_format, "-video_size", f"{frame.shape[1]}x{frame.shape[0]}"]
    if pixel_format == "yuv420p":
        command += _COLOUR_TAGS.split()  # A recent ffmpeg tags its output as its input is.
    command += ["-framerate", f"100/{pace.hundredths}", "-i", "-", *options]
    with replacing(path) as draft, tempfile.TemporaryFile() as log:
        ffmpeg = subprocess.Popen(
            [*command, f"file:{draft}"], 0, stdin=subprocess.PIPE, stderr=log, pipesize=1 << 20
        )

        def send(converted: Array) -> None:
            assert ffmpeg.stdin is not None
            data = converted.reshape(-1).data
            while data:
                data = data[ffmpeg.stdin.write(data) :]

        # A second thread feeds ffmpeg, so that drawing never waits on the pipe.
        with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as cleanup:
            cleanup.push(ffmpeg)
            cleanup.callback(ffmpeg.kill)
            sent: deque[Future[None]] = deque()
            with contextlib.suppress(BrokenPipeError):  # ffmpeg's log says why.
                for frame in chain([frame], frames):  # noqa: B020
                    sent.append(thread.submit(send, convert(frame)))
                    if len(sent) > _FRAMES_IN_FLIGHT:
                        sent.popleft().result()
                for each in sent:
                    each.result()
            ffmpeg.communicate()
        log.seek(0)
        complaint = log.read().decode(errors="replace").strip()
        if ffmpeg.returncode or complaint:
            raise BadInput(f"Cannot write {path}. ffmpeg says: {complaint or ffmpeg.returncode}")
    return frame
