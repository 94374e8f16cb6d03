"""Opens the player from disk in Firefox and WebKit. Playwright can drive only its own builds."""

import itertools
import json
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from websockets.sync.client import connect

import harness
from harness.scene.theme import THEMES

# Steps once with the keyboard, opens the table of Funcs, and reports what the page then shows.
PROBE = """(async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!window.player) await frame();
  player.setTheme("light");
  for (const key of ["ArrowRight", "/"]) {
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  }
  await frame().then(frame);
  const { run, stage: { canvas, camera } } = player.runView;
  const [x, y] = camera.cellRect(run.cellAt({ name: "blur_x", point: [1, 0], tupleElement: 0 }));
  const texts = (which) => [...document.querySelectorAll(which)].map((each) => each.textContent);
  return JSON.stringify({
    colour: [...canvas.getContext("2d").getImageData(x + 3, y + 3, 1, 1).data].slice(0, 3),
    readout: texts("#cell, #lineage"),
    funcs: texts(".funcs .link"),
    overflows: document.documentElement.scrollWidth > innerWidth,
  });
})()"""


@contextmanager
def started(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"There is no `{command[0]}` on PATH. `.ci/run` names its Debian package.")
    with psutil.Popen(command, **options) as process:
        try:
            yield process
        finally:
            for each in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    each.terminate()


def in_firefox(url, folder):
    """By WebDriver BiDi, which Firefox speaks with no driver."""
    command = "firefox-esr", "--headless", "--profile", folder, "--remote-debugging-port", "0"
    with started(*command, stderr=subprocess.PIPE, text=True) as firefox:
        address = next(
            found[0] for line in firefox.stderr if (found := re.search(r"ws://\S+", line))
        )
        with connect(f"{address}/session", proxy=None) as session:
            numbers = itertools.count()

            def call(method, **params):
                session.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
                return json.loads(session.recv(timeout=120))["result"]

            call("session.new", capabilities={})
            tab = {"context": call("browsingContext.create", type="tab")["context"]}
            call("browsingContext.navigate", url=url, wait="complete", **tab)
            answer = call("script.evaluate", expression=PROBE, target=tab, awaitPromise=True)
            return answer["result"]["value"]


def in_webkit(url, folder):
    if not shutil.which("WebKitWebDriver"):
        pytest.skip("There is no `WebKitWebDriver` on PATH. On Debian it is in webkit2gtk-driver.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def call(path, **body):
        request = f"http://127.0.0.1:{port}/session{path}", json.dumps(body).encode()
        with build_opener(ProxyHandler({})).open(*request, timeout=120) as response:
            return json.load(response)["value"]

    with started("xvfb-run", "-a", "WebKitWebDriver", f"--port={port}", cwd=folder):
        for _ in range(300):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        session = call("", capabilities={})["sessionId"]
        call(f"/{session}/url", url=url)
        return call(f"/{session}/execute/async", script=f"{PROBE}.then(arguments[0])", args=[])


@pytest.mark.parametrize("visit", [in_firefox, in_webkit])
def test_the_player_opens_from_disk_and_steps(visit, tmp_path):
    run, path = harness.run("blur", "tiled"), tmp_path / "player.html"
    run.save(path)
    shown = json.loads(visit(f"{path.as_uri()}#step=1", tmp_path))
    assert shown["colour"] == [*THEMES["light"].store]
    assert shown["readout"][0].startswith(f"blur_x(1, 0) = {run.trace.stores('blur_x').values[1]} ")
    assert shown["readout"][1].strip() == "reads src(1, 0), src(2, 0), src(3, 0)"
    assert shown["funcs"] == ["blur_x", "blur_y", "src"]
    assert not shown["overflows"]
