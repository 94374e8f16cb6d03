"""Makes the animation of one run, and saves it or plays it in a window."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.figures import Figures
from harness.native import Array
from harness.render import encoding
from harness.render.frames import FramePainter
from harness.render.opencv import cv2
from harness.render.palette import Quantizer
from harness.scene.clock import store_timing
from harness.scene.layout import lay_out
from harness.scene.legend import view_of
from harness.scene.scene import Scene, build_scene
from harness.scene.style import DEFAULT_STEPS, HOLD_SECONDS, Pace, Style, format_of, pace_of
from harness.scene.theme import THEMES
from harness.trace.model import Trace

OnFrame = Callable[[int, int], None]
"""Told how many frames are done, and of how many."""
_ESCAPE = 27


@dataclass
class Film:
    scenes: Sequence[Scene]
    style: Style
    pace: Pace
    size: tuple[int, int]
    frames: Iterable[Array]
    """Drawn as they are asked for, and only once. Each is painted over by the next."""

    def save(self, path: Path, on_frame: OnFrame | None = None) -> Array:
        """Write a GIF or MP4, by the path's ending. Returns the last frame."""
        frames = self._counted(on_frame)
        if format_of(path) == "mp4":
            return encoding.write_mp4(path, frames, self.size, self.pace)
        colourful = any(panel.grid.channels > 1 for scene in self.scenes for panel in scene.panels)
        parallel = any(scene.parallel for scene in self.scenes)
        quantizer = Quantizer(THEMES[self.style.theme], self.style.view, colourful, parallel)
        return encoding.write_gif(path, frames, self.pace, quantizer)

    def _counted(self, on_frame: OnFrame | None) -> Iterator[Array]:
        for done, frame in enumerate(self.frames):
            if on_frame:
                on_frame(done, self.pace.frames)
            yield frame


def steps_shown(pace: Pace) -> list[int]:
    """All of them, unless there is only room for the last, or the first and the last."""
    return [*range(pace.frames - 1), pace.steps + 1]


def film_of(trace: Trace, figures: Figures, style: Style, format: str) -> Film:
    """A PNG's film is just the last frame."""
    layout = lay_out(trace, figures, style.frame_size, "full", style.funcs, style.axes)
    frames = 1 if format == "png" else style.frames
    timing = store_timing(trace) if frames == 1 else store_timing(trace, frames or DEFAULT_STEPS)
    pace = pace_of(timing.ticks, frames, format)
    scene = build_scene(
        trace, figures, layout.panels, timing.over(pace.steps), style.view == "reuse"
    )

    def paint() -> Iterator[Array]:
        painter = FramePainter(scene, layout, style, view_of([scene], style.view))
        yield from map(painter.frame, steps_shown(pace))

    return Film([scene], style, pace, layout.size, paint())


def save_films(
    paths: Sequence[Path], film_for: Callable[[str], Film], on_frame: OnFrame | None
) -> None:
    """Write each path from the film for its format. A PNG shares the last frame of another."""
    last_frame = None
    for path in sorted(paths, key=lambda path: format_of(path) == "png"):
        if format_of(path) != "png":
            last_frame = film_for(format_of(path)).save(path, on_frame)
            continue
        if last_frame is None:
            (last_frame,) = film_for("png").frames
        encoding.write_png(path, last_frame)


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
        for frame in film.frames:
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
