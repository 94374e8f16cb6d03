"""Redraws `docs/pictures/`, or only the pictures that are named, such as `blur/player.png`.

`make pictures` runs it. The screenshot needs Chromium.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
PICTURES = DOCS / "pictures"
MOST_BYTES = 300_000

# For each picture: the command that draws it, and the file that the command writes in out/.
DRAWINGS = {
    "blur/tiled.gif": (
        "run blur -s tiled --format gif --frame-size 800x450 --frames 90",
        "blur/tiled.gif",
    ),
    "blur/compare.png": ("compare blur --format png", "blur/compare/animation.png"),
    "gpu_blur/shared_memory.png": (
        "run gpu_blur -s shared_memory --format png",
        "gpu_blur/shared_memory.png",
    ),
    "smooth/plain.png": ("run smooth.py -s plain --format png", "smooth/plain.png"),
    "smooth/compare.png": (
        "compare smooth.py --size 48x64 --format png",
        "smooth/compare/animation.png",
    ),
}
PLAYER = "blur/player.png"


def halide_viz(command: str, folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "harness", *command.split()], cwd=folder, check=True)


def write_smooth(folder: Path) -> None:
    """Saves the pipeline that the getting-started page builds up."""
    page = (DOCS / "getting-started.md").read_text(encoding="utf-8")
    parts = re.findall(r"```py(?:thon)?\n(.*?)```", page, re.DOTALL)
    (folder / "smooth.py").write_text("\n\n".join(parts), encoding="utf-8")


def photograph_player(folder: Path, picture: Path) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        sys.exit("There is no `chromium` on PATH. On Debian: sudo apt install chromium")
    halide_viz("run blur -s tiled --format html", folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 720}, color_scheme="dark")
        page.goto((folder / "out/blur/tiled.html").as_uri() + "#step=400&cell=blur_x(3,8)")
        page.wait_for_selector("html[data-ready]")
        page.evaluate("new Promise(requestAnimationFrame)")
        page.screenshot(path=picture)


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_smooth(folder)
        for name in names or [*DRAWINGS, PLAYER]:
            picture = PICTURES / name
            picture.parent.mkdir(parents=True, exist_ok=True)
            if name == PLAYER:
                photograph_player(folder, picture)
            else:
                command, written = DRAWINGS[name]
                halide_viz(command, folder)
                shutil.copyfile(folder / "out" / written, picture)
            if picture.stat().st_size > MOST_BYTES:
                sys.exit(f"{picture} has more than {MOST_BYTES:,} bytes.")


if __name__ == "__main__":
    main(sys.argv[1:])
