"""Imports OpenCV, or says which system library it lacks."""

from __future__ import annotations

from harness.errors import BadInput

try:
    import cv2
except ImportError as error:
    raise BadInput(
        f"OpenCV cannot load ({error}). On Debian or Ubuntu: sudo apt install libgl1 libglib2.0-0"
    ) from error

# Frames are small, and the other core is the encoder's.
cv2.setNumThreads(0)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

__all__ = ["cv2"]
