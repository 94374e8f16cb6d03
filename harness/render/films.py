"""Makes the animation of one run, and saves it or plays it in a window."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.analysis.figures import Figures
from harness.native import Array
from harness.render import encoding
from harness.render.canvas import Canvas
from harness.render.frames import draw_frames
from harness.render.opencv import cv2
from harness.scene.clock import store_timing
from harness.scene.layout import lay_out
from harness.scene.legend import view_of
from harness.scene.scene import Scene
from harness.scene.style import DEFAULT_STEPS, HOLD_SECONDS, Pace, Style, format_of, pace_of
from harness.trace.model import Trace

OnFrame = Callable[[int, int], None]
"""Told how many frames are done, and of how many."""
_ESCAPE = 27


class Film(NamedTuple):
    scenes: Sequence[Scene]
    pace: Pace
    canvas: Canvas
    drawing: Iterable[None]
    """Puts each frame on the canvas in turn, and only once."""

    def frames(self, on_frame: OnFrame | None = None) -> Iterator[Array]:
        """Each is painted over by the next."""
        for done, _ in enumerate(self.drawing):
            if on_frame:
                on_frame(done, self.pace.frames)
            yield self.canvas.image


def film_of(trace: Trace, figures: Figures, style: Style, format: str) -> Film:
    layout = lay_out(trace, figures, style.frame_size, style.funcs, style.axes)
    still = format == "png" or style.frames == 1
    timing = store_timing(trace) if still else store_timing(trace, style.frames or DEFAULT_STEPS)
    pace = pace_of(timing.ticks, style.frames, format)
    scene = Scene(trace, figures, layout.panels, timing.over(pace.steps), style.view == "reuse")
    canvas, view = Canvas(layout.size, style, layout.unit), view_of([scene], style.view)
    return Film([scene], pace, canvas, draw_frames(canvas, scene, layout, view, pace.steps_shown))


def save_films(
    paths: Sequence[Path], film_for: Callable[[str], Film], on_frame: OnFrame | None
) -> None:
    """Write each path from the film for its format. A PNG shares the last frame of another."""
    film = None
    for path in sorted(paths, key=lambda path: format_of(path) == "png"):
        if format_of(path) == "png":
            encoding.write_png(path, film.canvas.image if film else next(film_for("png").frames()))
            continue
        film = film_for(format_of(path))
        write = encoding.write_mp4 if format_of(path) == "mp4" else encoding.write_gif
        write(path, film.frames(on_frame), film.pace, film.canvas)


def has_display() -> bool:
    """Tried in another process, because OpenCV's Qt aborts if the display is not really there."""
    if sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        return False
    probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('probe')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def play(title: str, film: Film) -> None:
    """Play once, and hold the last frame. Closing the window, Escape or Q ends it early."""
    cv2.namedWindow(title, cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
    try:
        due = time.monotonic()
        for frame in film.frames():
            cv2.imshow(title, cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            due += film.pace.hundredths / 100
            if _stopped(title, due):
                return
        _stopped(title, due + HOLD_SECONDS)
    finally:
        cv2.destroyAllWindows()


def _stopped(title: str, until: float) -> bool:
    key = cv2.waitKey(max(round(1000 * (until - time.monotonic())), 1))
    return key in (_ESCAPE, ord("q")) or cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) < 1
