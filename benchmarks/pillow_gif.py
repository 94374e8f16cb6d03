"""halide-viz with Pillow's GIF encoder in place of its own, to show what its own one saves.

Pillow gets the same frames, with only what changed. That is faster than ffmpeg or imageio.
"""

from __future__ import annotations

from unittest.mock import patch

from PIL import GifImagePlugin, Image

from harness.cli.main import main
from harness.native import Array


def compressed(pixels: Array) -> bytes:
    # Its first 11 bytes describe the frame, and its last ends it.
    return b"".join(GifImagePlugin.getdata(Image.fromarray(pixels)))[11:-1]


if __name__ == "__main__":
    with patch("harness.render.gif._compressed", compressed):
        main()
