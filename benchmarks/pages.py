"""Times `watch` and the player as their user does: until the browser has drawn."""

from __future__ import annotations

import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness.spec.origin import gallery_folder

_SCRUB = """async () => {
  const times = [];
  for (let frame = 0; frame < 100; frame++) {
    const start = performance.now();
    player.goTo(Math.round((player.lastStep * frame) / 100));
    await new Promise(requestAnimationFrame);
    times.push((performance.now() - start) / 1000);
  }
  return times;
}"""


def timed_player(chromium: str, file: Path) -> tuple[float, float]:
    """The median seconds to open a page, and to draw a frame while the scrubber moves."""
    with sync_playwright() as playwright:
        browser, openings = playwright.chromium.launch(executable_path=chromium), []
        for _ in range(3):
            page = browser.new_page(bypass_csp=True)
            start = time.perf_counter()
            page.goto(file.as_uri())
            page.wait_for_function("window.player?.transport")
            openings.append(time.perf_counter() - start)
            page.evaluate("player.transport.playing && player.transport.toggle()")
        return statistics.median(openings), statistics.median(page.evaluate(_SCRUB))


def timed_saves(viz: Path, chromium: str, folder: Path, saves: int) -> Iterator[float]:
    """Each save changes the tiled blur's tiles. Nothing is running when a time is given."""
    source, file = (gallery_folder() / "blur.py").read_text(encoding="utf-8"), folder / "blur.py"
    file.write_text(source, encoding="utf-8")
    command = [str(viz), "watch", str(file), "-s", "tiled", "--no-open"]
    watch = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        assert watch.stdout is not None
        (address,) = re.findall(r"http\S+", watch.stdout.readline())
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page(bypass_csp=True)
            page.goto(address)
            page.wait_for_function("window[0]?.player?.transport.playing === false")
            for save in range(saves):
                page.wait_for_selector("text=Waiting for a save")
                edited = source.replace("xi, yi, 8, 8", f"xi, yi, 8, {(4, 8)[save % 2]}")
                start = time.perf_counter()
                file.write_text(edited, encoding="utf-8")
                page.wait_for_function(f"document.documentElement.dataset.picture == {save + 2}")
                seconds = time.perf_counter() - start
                page.wait_for_selector("text=Waiting for a save")
                yield seconds
    finally:
        watch.terminate()
        watch.wait()
