"""Plays an animation in a window."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterable

from harness.native import Array
from harness.render.opencv import cv2
from harness.scene.style import HOLD_SECONDS, Pace

_ESCAPE = 27


def has_display() -> bool:
    """Tried in another process, because OpenCV's Qt aborts if the display is not really there."""
    if sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        return False
    probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('probe')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def play(title: str, frames: Iterable[Array], pace: Pace) -> None:
    """Play once, and hold the last frame. Closing the window, Escape or Q ends it early."""
    cv2.namedWindow(title, cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
    try:
        due = time.monotonic()
        for frame in frames:
            cv2.imshow(title, cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            due += pace.hundredths / 100
            if _stopped(title, due):
                return
        _stopped(title, due + HOLD_SECONDS)
    finally:
        cv2.destroyAllWindows()


def _stopped(title: str, until: float) -> bool:
    key = cv2.waitKey(max(round(1000 * (until - time.monotonic())), 1))
    return key in (_ESCAPE, ord("q")) or cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) < 1
