"""`halide-viz watch`, as a process, seen from Chromium."""

import http.client
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from browser import PHONE
from conftest import Cli

from harness.watching.saves import SOURCES, Saves

SOURCE = """
from knobs import TILE

@harness.pipeline(size=(16, 16), time_size=(64, 64))
def mine(width, height):
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x * y
    g[x, y] = f[x, y] + f[x, y + 1]
    return g

@mine.schedule
def root(f):
    f.compute_root()

@mine.schedule
def strips(f, g):
    g.split(y, yo, yi, TILE)
    f.compute_at(g, yo)
"""
PATIENCE = 120_000


class Watch:
    def __init__(self, folder, *arguments):
        self.temporary = folder / "temporary"
        self.temporary.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [*Cli.command, "watch", *arguments],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(self.temporary), "BROWSER": "echo Opened %s"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background job, as these tests may be, inherits an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.url, self.port = re.search(r"http://.*:(\d+)/", self.process.stdout.readline()).group(
            0, 1
        )

    def status(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


@pytest.fixture
def watch(tmp_path, pipeline_file):
    started = []
    pipeline_file(SOURCE)
    (tmp_path / "knobs.py").write_text("TILE = 4\n")

    def start(*arguments):
        started.append(Watch(tmp_path, *arguments))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        assert "Traceback" not in each.process.communicate()[1]


@pytest.fixture
def tab(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 900}, reduced_motion="reduce")
    page, errors = context.new_page(), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", errors.append)
    yield page
    context.close()
    assert not errors


def player(tab, picture):
    tab.wait_for_selector(f"html[data-picture='{picture}']", state="attached")
    return tab.query_selector("iframe:not(.coming)").content_frame()


def cell(tab, row, label):
    at = tab.locator("tr:first-child > *").all_inner_texts().index(label)
    found = tab.locator(f"#{row}-row > *").nth(at)
    return " ".join(found.inner_text().split()), found.get_attribute("class")


def wait_until(holds, meanwhile=lambda: None):
    deadline = time.monotonic() + PATIENCE / 1000
    while not holds():
        assert time.monotonic() < deadline, "It never happened."
        meanwhile()
        time.sleep(0.25)


def save_by_renaming(path, text):
    path.with_suffix(".swap").write_text(text)
    path.with_suffix(".swap").replace(path)


def test_each_save_redraws_and_shows_what_it_did(watch, tab, tmp_path):
    tab.goto(watch("mine.py", "--no-open").url)
    player(tab, 1)
    tab.click("button:text('strips')")
    frame = player(tab, 2)
    tab.wait_for_selector("text=Waiting for a save")
    assert [cell(tab, row, "size")[0] for row in ("picture", "real")] == ["16×16", "64×64"]
    assert cell(tab, "picture", "recomputed") == ("48", "")
    assert re.fullmatch(r"[\d.]+ [µmn]s", cell(tab, "real", "time")[0])
    frame.click("#views button:text('recompute')")
    frame.click("[aria-label='Zoom in']")
    frame.click("#tabs button:text('assembly')")

    save_by_renaming(tmp_path / "knobs.py", "TILE = 8\n")
    frame = player(tab, 3)
    frame.wait_for_selector(".assembly .sentence:text('instructions make')")
    kept = "[player.runView.run.name, player.view.name, player.runView.stage.camera.zoom]"
    assert frame.evaluate(kept) == ["strips", "recompute", 1.5]
    assert cell(tab, "picture", "recomputed") == ("16 was 48", "better")
    assert cell(tab, "picture", "peak memory") == ("576 B was 320 B", "worse")
    tab.wait_for_selector("text=Waiting for a save")
    assert cell(tab, "real", "recomputed") == ("448 was 960", "better")
    assert " was " in cell(tab, "real", "time")[0]

    file = tmp_path / "mine.py"
    good = file.read_text()
    file.write_text(good.replace("f.compute_at(g, yo)", "f.compute_at(g, '<b>' + yo)"))
    error = tab.wait_for_selector("#error:not(:empty)").inner_text()
    assert error.startswith("at mine.py:25\n    f.compute_at(g, '<b>' + yo)")
    assert player(tab, 3).evaluate(kept) == ["strips", "recompute", 1.5]

    # A module that does not exist yet cannot have been read.
    file.write_text("import later\n" + good.replace("def strips", "def bands"))
    tab.wait_for_selector("#error:has-text('later')")
    (tmp_path / "later.py").touch()
    assert player(tab, 4).evaluate(kept) == ["bands", "recompute", 1.5]
    assert tab.inner_text("#error") == ""


def test_a_broken_schedule_does_not_pass_for_the_last_good_one(watch, tab, tmp_path):
    (tmp_path / "knobs.py").write_text("TILE = 'four'\n")
    tab.goto(watch("mine.py", "--no-open").url)
    player(tab, 1)
    assert cell(tab, "picture", "stores")[0] == "528"
    tab.click("button:text('strips')")
    error = tab.wait_for_selector("#error:not(:empty)").bounding_box()
    assert cell(tab, "picture", "stores")[0] == ""
    # The picture is still that of root, so its title must stay in sight.
    assert error["y"] + error["height"] <= tab.locator("iframe").bounding_box()["y"]


def test_keys_a_reload_and_a_rename_keep_the_readers_place(watch, tab, tmp_path):
    tab.goto(watch("mine.py", "--no-open").url)
    player(tab, 1)
    tab.click("button:text('strips')")
    frame = player(tab, 2)
    for key in ("Home", "ArrowRight", "ArrowRight", "3", "c"):
        tab.keyboard.press(key)
    place = "() => player.address.text()"
    assert frame.evaluate(place).startswith("step=2&view=loads&cell=f(")
    before = frame.evaluate(place)
    tab.reload()
    assert player(tab, 2).evaluate(place) == before

    file = tmp_path / "mine.py"
    source = file.read_text()
    for picture, (name, tile, shown) in enumerate(
        [("bands", "8", "16 was 48"), ("strips", "2", "112 was 16")], 3
    ):
        edited = source.replace("def strips", f"def {name}").replace("yi, TILE", f"yi, {tile}")
        save_by_renaming(file, edited)
        player(tab, picture)
        assert cell(tab, "picture", "recomputed")[0] == shown


def test_a_phone_has_all_the_advice_and_a_bad_fold_its_line(watch, tab, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(file.read_text().replace("64, 64", "1024, 1024"))
    tab.set_viewport_size(PHONE)
    tab.goto(watch("mine.py", "-s", "root", "--no-open").url)
    tab.wait_for_selector("text=Waiting for a save")
    assert tab.locator("#advice code").count() == 1 and not tab.locator("#old").is_visible()
    cut = "box => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight]"
    assert tab.locator("#advice").evaluate(cut) == [0, 0]

    good = file.read_text()
    folded = "f.store_root().compute_at(g, y)\n    f.fold_storage(y, 1)"
    source = good.replace("root(f):\n    f.compute_root()", f"root(f, g):\n    {folded}")
    save_by_renaming(file, source)
    error = tab.wait_for_selector("#error:not(:empty)").inner_text()
    assert error.startswith("at mine.py:21\n    f.fold_storage(y, 1)")
    assert tab.locator("#old").is_visible()

    save_by_renaming(file, good.replace("    f, g =", "    assert width < 99\n    f, g ="))
    tab.wait_for_selector("#error:has-text('At the real size')")
    assert not tab.locator("#old").is_visible()


def test_the_figures_fit_half_a_screen(watch, tab, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(file.read_text().replace("64, 64", "1024, 1024"))
    tab.set_viewport_size({"width": 900, "height": 900})
    tab.goto(watch("mine.py", "-s", "strips", "--no-open").url)
    tab.wait_for_selector("text=Waiting for a save")
    (tmp_path / "knobs.py").write_text("TILE = 1\n")
    tab.wait_for_selector("#real-row .worse:has-text(',')")
    assert tab.locator(".figures").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_files_that_the_pipeline_writes_do_not_keep_it_redrawing(watch, tab, tmp_path):
    """A redraw that set off another would be cancelled before it had counted."""
    file = tmp_path / "mine.py"
    writes = """import subprocess
open("loads.log", "a").write(".")
subprocess.run("echo 1 > draft; mv draft table.txt; echo 1 > draft; mv draft made.h", shell=True)
open("table.txt").read()
open("wanted.txt").read()
"""
    file.write_text(writes + file.read_text())
    tab.goto(watch("mine.py", "--no-open").url)
    tab.wait_for_selector("#error:has-text('wanted.txt')")
    (tmp_path / "wanted.txt").touch()
    tab.wait_for_selector("#real-row:has-text('64×64')")
    assert cell(tab, "real", "stores")[0] == "8,256"


def test_a_file_that_is_written_again_as_it_was_is_no_save(tmp_path, monkeypatch):
    file, table, made = (tmp_path / name for name in ("mine.py", "table.txt", "made.h"))
    saved_by = []

    def events(_):
        """Three redraws that write the same, as a failing pipeline would, and then an edit."""
        for step, text in enumerate("1112"):
            for each in (table, made):
                save_by_renaming(each, text)
            saved_by.append(step)
            yield [str(table), str(made)]

    file.touch()
    monkeypatch.setattr("harness.watching.saves._events", events)
    saves = Saves(file)
    saves.suspects = SOURCES
    saves.follow([table])
    assert [saved_by[-1] for _ in itertools.islice(saves, 2)] == [0, 3]


def test_mending_a_module_that_hangs_redraws_at_once(watch, tab, tmp_path):
    knobs = tmp_path / "knobs.py"
    knobs.write_text("import time; open('began', 'w'); time.sleep(600)")
    tab.goto(watch("mine.py", "--no-open", "--timeout", "600").url)
    wait_until((tmp_path / "began").exists)
    tiles = itertools.count(4)  # The folder may not be watched yet, so it is saved again and again.
    wait_until(
        lambda: tab.query_selector("iframe"),
        lambda: knobs.write_text(f"TILE = {min(next(tiles), 12)}"),
    )


def test_a_run_that_cannot_end_is_not_started_and_gets_its_fix(watch, tab, pipeline_file):
    source = """
        @harness.pipeline(size=(8, 8), time_size=(4096, 4096))
        def heavy(width, height):
            dot, out = hl.funcs("dot out")
            src, k = harness.image("src", hl.Float(32), (width, width)), hl.RDom([(0, width)])
            dot[x, y] += src[k.x, y] * src[x, k.x]
            out[x, y] = dot[x, y]
            return out.unroll(x, 2).parallel(y, 2)
    """
    pipeline_file(source)
    tab.goto(watch("mine.py", "--no-open", "--timeout", "8").url)
    tab.wait_for_selector("text=Waiting for a save")
    assert tab.locator("#advice code").count() == 1
    assert "Delete out.unroll(x, 2)" in tab.inner_text("#advice")


def test_counts_are_compared_only_at_one_size(watch, tab, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(file.read_text().replace("size=(16, 16), ", ""))
    tab.goto(watch("mine.py", "-s", "strips", "--no-open").url)
    player(tab, 1)
    (tmp_path / "knobs.py").write_text("TILE = 16\n")
    player(tab, 2)
    assert cell(tab, "picture", "size")[0].endswith("was 16×16")
    assert "was" not in cell(tab, "picture", "stores")[0]


def test_a_save_cancels_the_real_size_and_ctrl_c_leaves_nothing(watch, tab, tmp_path):
    file, stuck = tmp_path / "mine.py", tmp_path / "stuck"
    hang = (
        "    if width > 16:\n        open('stuck', 'w').write(str(os.getpid())); time.sleep(600)\n"
    )
    file.write_text(
        "import os, time\n" + file.read_text().replace("    f, g =", hang + "    f, g =")
    )
    watching = watch("mine.py", "--no-open")
    tab.goto(watching.url)

    def stuck_worker():
        wait_until(lambda: stuck.exists() and stuck.read_text())
        worker = psutil.Process(int(stuck.read_text()))
        stuck.unlink()
        return worker

    player(tab, 1)
    first = stuck_worker()
    (tmp_path / "knobs.py").write_text("TILE = 2\n")
    player(tab, 2)
    assert not first.is_running()

    stuck_worker()
    children = psutil.Process(watching.process.pid).children(recursive=True)
    watching.process.send_signal(signal.SIGINT)
    assert watching.process.wait(60) == 0
    alive = psutil.wait_procs(children, 10)[1]
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert list(watching.temporary.iterdir()) == []
    tab.wait_for_selector("text=has stopped")


def test_a_stopped_server_frees_its_port_and_the_page_joins_the_next(watch, tab):
    first = watch("mine.py", "-s", "root", "--no-open")
    tab.goto(first.url)
    player(tab, 1)
    first.process.terminate()
    first.process.wait(60)
    assert list(first.temporary.iterdir()) == []
    tab.wait_for_selector("text=has stopped")

    watch("mine.py", "-s", "strips", "--no-open", "--port", first.port)
    tab.wait_for_function("() => frames[0]?.player?.runView.run.name === 'strips'")


def test_hidden_tabs_leave_connections_for_a_new_one(watch, browser, tmp_path):
    """Playwright keeps every tab visible, so this Chromium runs without it."""
    url = watch("mine.py", "--no-open").url
    command = [
        shutil.which("chromium") or shutil.which("chromium-browser"),
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--remote-debugging-port=0",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as chromium:
        try:
            listening = next(line for line in chromium.stderr if "ws://" in line)
            devtools = http.client.HTTPConnection(re.search("ws://(.*?)/", listening)[1])

            def ask(method, path):
                devtools.request(method, path)
                return json.load(devtools.getresponse())

            deadline = time.monotonic() + PATIENCE / 1000
            for tabs in range(1, 9):  # Chromium allows six connections to one address.
                ask("PUT", f"/json/new?{url}")
                while sum("mine.py" in each["title"] for each in ask("GET", "/json")) < tabs:
                    assert time.monotonic() < deadline, f"Tab {tabs} never loaded."
                    time.sleep(0.1)
        finally:
            chromium.terminate()


def test_saves_are_noticed_where_no_watcher_can_be_made(tmp_path):
    """With no descriptor left, inotify fails just as it does at the system's limit."""
    script = """
import resource
from pathlib import Path
from harness.watching.saves import Saves

file = Path("mine.py").absolute()
saves = Saves(file)
file.write_text("With a watcher.")
next(iter(saves))
file.write_text("Without.")
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
next(iter(saves))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)


def test_an_idle_kernel_compiler_ends_and_a_new_one_takes_over(tmp_path):
    (tmp_path / "tiny.py").write_text(
        "from harness.native import kernel\n@kernel\ndef double(number): return 2 * number"
    )
    script = """
import time, psutil, tiny
from harness.native import kernel_cache

kernel_cache._IDLE_SECONDS = 0
assert tiny.double(4) == 8
while psutil.Process().children():
    time.sleep(0.05)
assert tiny.double(True) == 2
"""
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=cold, check=True, timeout=120)
    assert len(list(tmp_path.rglob("double-*"))) == 2


def test_it_serves_only_its_own_pages_to_this_machine(watch):
    watching = watch("mine.py")
    assert watching.process.stdout.readline() == f"Opened {watching.url}\n"
    (listening,) = psutil.Process(watching.process.pid).net_connections("tcp")
    assert listening.laddr.ip == "127.0.0.1"
    assert watching.status("/") == watching.status("/", Host="localhost:1") == 200
    for host in ("example.com", f"127.0.0.1.example.com:{watching.port}", ""):
        assert watching.status("/player", Host=host) == 403
    assert watching.status("/show/0", "POST", Origin="http://example.com") == 403
    for path in ("/mine.py", "/../mine.py", "/player/../mine.py", "/?file=mine.py"):
        assert watching.status(path) == 404
    for path in ("/show/9", "/show/-1", "/show/root"):
        assert watching.status(path, "POST") == 404


def test_a_port_that_is_taken_is_refused(watch, viz):
    port = watch("mine.py", "--no-open").port
    assert f"Cannot listen on port {port}" in viz("watch", "mine.py", "--port", port, status=2).err


@pytest.mark.skipif(not shutil.which("c++"), reason="There is no C++ compiler on PATH.")
def test_a_cpp_generator_follows_its_header(watch, tab, tmp_path):
    generator = (Path(__file__).parents[1] / "pipelines/dilate.cpp").read_text()
    (tmp_path / "dilate.cpp").write_text(f'#include "extra.h"\n{generator}')
    (tmp_path / "extra.h").write_text("\nnonsense;\n")
    tab.goto(watch("dilate.cpp", "--no-open").url)
    assert "extra.h:2" in tab.wait_for_selector("#error:not(:empty)").inner_text()
    save_by_renaming(tmp_path / "extra.h", "")
    assert "dilate" in player(tab, 1).inner_text("h1")
    (tmp_path / "extra.h").write_text("#error Not again.\n")
    tab.wait_for_selector("#error:has-text('Not again.')")
