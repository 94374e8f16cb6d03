"""Drives the player in Chromium, and checks what it shows against the trace."""

import re
import subprocess
import sys
from functools import cache

import halide as hl
import numpy as np
import pytest
from browser import PHONE
from playwright.sync_api import expect

import harness
from harness.render.films import film_of
from harness.render.player import write_player
from harness.reports.table import Column, Table
from harness.scene.clock import work_timing
from harness.scene.theme import THEMES, VIEWS, contrast
from harness.schedule.model import SourceLine

LIGHT = THEMES["light"]
SOURCE, USER = 1, 2
HOSTILE = "</script><img/src=x/onerror=alert`1`><!--"


@cache
def blur(schedule, size=None):
    return harness.run("blur", schedule, size=size)


class Viewer:
    """Does what a reader does, and reads the page back."""

    def __init__(self, page, folder):
        self.page, self.folder, self.path = page, folder, folder / "player.html"

    def open(self, *runs, address="#step=0", table=None, **style):
        pairs = [(run.trace, run.figures) for run in runs]
        write_player(self.path, pairs, harness.Style(**style), table)
        self.visit(self.path.as_uri() + address)

    def open_text(self, text, **options):
        (self.folder / "trace.txt").write_text(text)
        self.open(*harness.load(self.folder / "trace.txt"), **options)

    def visit(self, url):
        self.page.goto("about:blank")
        self.page.goto(url)
        self.page.wait_for_selector("html[data-ready]")

    def ask(self, script, argument=None):
        """Once the page has drawn whatever is pending."""
        drawn = "await new Promise(requestAnimationFrame)"
        return self.page.evaluate(f"async (given) => {{ {drawn}; {script} }}", argument)

    def text(self, selector):
        return self.ask("return document.querySelector(given).textContent", selector)

    @property
    def step(self):
        return self.ask("return document.getElementById('scrubber').valueAsNumber")

    def counters(self, run=0):
        readings = "[...document.querySelectorAll('.counters')[given].querySelectorAll('dd')]"
        return self.ask(f"return {readings}.map((each) => each.textContent)", run)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def scrub(self, step):
        self.page.fill("#scrubber", str(step))

    def at_cells(self, script, name, points, element=0):
        return self.ask(
            f"""const {{ run, stage: {{ canvas, camera }} }} = player.runViews[0];
            return given.map((address) => {{
              const [left, top, width, height] = camera.cellRect(run.cellAt(address));
              const x = Math.floor(left + 0.35 * width), y = Math.floor(top + 0.65 * height);
              {script}
            }})""",
            [{"name": name, "point": [*map(int, p)], "tupleElement": element} for p in points],
        )

    def place(self, name, *point, element=0):
        script = "const box = canvas.getBoundingClientRect(); return [box.x + x, box.y + y]"
        return self.at_cells(script, name, [point], element)[0]

    def colours(self, name, points):
        script = "return [...canvas.getContext('2d').getImageData(x, y, 1, 1).data].slice(0, 3)"
        return [*map(tuple, self.at_cells(script, name, points))]

    def hover(self, name, *point, element=0):
        self.page.mouse.move(*self.place(name, *point, element=element))
        return self.text("#cell")

    def click(self, name, *point):
        self.page.mouse.click(*self.place(name, *point))

    def lit(self, mark, run=0):
        cells = self.ask(
            """const { run } = player.runViews[given[0]];
            return [...run.selection.marks].flatMap((mark, cell) =>
              mark & given[1] ? [run.addressOf(cell)] : [])""",
            [run, mark],
        )
        return {(cell["name"], *cell["point"]) for cell in cells}

    @property
    def zoom(self):
        return self.ask("return player.runView.stage.camera.zoom")


@pytest.fixture
def viewer(page, tmp_path):
    return Viewer(page, tmp_path)


def block(name, xs, ys):
    return {(name, x, y) for x in xs for y in ys}


def times(accesses, point, until=np.inf):
    return int(((accesses.coordinates == point).all(axis=1) & (accesses.positions <= until)).sum())


def test_run_writes_a_small_page_that_ends_on_its_figures(cli, viewer):
    (run,) = cli.runs("run", "blur", "-s", "tiled", "--frames", 2)
    path = cli.folder / "out/blur/tiled.html"
    assert "out/blur/tiled.html" in run["files"]
    assert path.stat().st_size < 300_000
    viewer.visit(path.as_uri())
    viewer.press("End")
    counts = [f"{run[name]:,}" for name in ("stores", "loads", "recomputed")]
    assert viewer.counters() == [*counts, f"{run['peak_bytes']} B"]


def test_saving_a_page_needs_no_opencv(tmp_path):
    (tmp_path / "trace.txt").write_text("Store f.0(0) = 1\n")
    script = "import harness, sys; harness.load('trace.txt')[0].save('f.html'); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "f.html").exists(), result.stderr
    assert not {b"cv2", b"pygments", b"markdown_it"} & set(result.stdout.split())


def test_steps_by_store_and_by_produce_both_ways(viewer):
    viewer.open(blur("tiled"))
    stores = blur("tiled").trace.stores("blur_x")
    viewer.press("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft")
    assert viewer.text("#cell").startswith(f"blur_x(1, 0) = {stores.values[1]} ")
    assert viewer.counters()[:2] == ["2", "6"]
    assert viewer.colours("blur_x", [(1, 0), (2, 0)]) == [LIGHT.store, LIGHT.empty]
    assert viewer.text(".nest .marked").strip() == "blur_x(...) = ..."

    tile = 8 * 10 + 8 * 8
    viewer.press("Shift+ArrowRight", "]")
    assert viewer.step == 2 * tile + 1
    viewer.page.click("#produce-back")
    assert viewer.text("#cell").startswith("blur_x(8, 0) = ")
    viewer.page.click("#store-back")
    assert viewer.text("#cell").startswith("blur_y(7, 7) = ")
    assert viewer.text(".nest .marked").strip() == "blur_y(...) = ..."


def test_hovering_tells_what_the_trace_holds_wherever_the_scrubber_goes(viewer):
    trace = blur("tiled").trace
    viewer.open(blur("tiled"))
    stores, loads = trace.stores("blur_x"), trace.loads("blur_x")
    moments = np.sort(np.concatenate([stores.positions, trace.stores("blur_y").positions]))
    value = stores.values[(stores.coordinates == (3, 8)).all(axis=1)][0]
    for step in (576, 100, 400, 140, 10):
        viewer.scrub(step)
        stored, loaded = (times(each, (3, 8), moments[step - 1]) for each in (stores, loads))
        text = viewer.hover("blur_x", 3, 8)
        assert f"stored {stored}× · loaded {loaded}×" in text
        assert text.startswith(f"blur_x(3, 8) = {value} ·" if stored else "blur_x(3, 8) ·")
        assert ("freed" in text) == (step == 576)


@pytest.mark.parametrize(("view", "side"), [*((view, 16) for view in VIEWS), ("values", 96)])
def test_cells_have_the_colours_of_the_animation(viewer, view, side):
    run, style = blur("parallel_strips", (side, side)), {"view": view, "theme": "light"}
    viewer.open(run, address="#step=99999", **style)
    film = film_of(run.trace, run.figures, harness.Style(frames=8, **style), "gif")
    (*_, frame), points = film.frames(), [(x, y) for x in range(2, 14) for y in range(7, 18)]
    for name, panel in zip(("src", "blur_x"), film.scenes[0].panels, strict=False):
        cells = [panel.cells(0, *point) for point in points]
        expected = [frame[c.y + c.height * 2 // 3, c.x + c.width // 3] for c in cells]
        assert np.abs(np.array(viewer.colours(name, points)) - expected).max() <= 3


@pytest.mark.parametrize("schedule", ["tiled", "tiled_vectorized", "parallel_strips"])
def test_a_click_lights_what_a_cell_came_from_and_what_used_it(viewer, schedule):
    viewer.open(blur(schedule), address="#step=9999")
    viewer.click("blur_y", 9, 7)
    rows = range(7, 10)
    assert viewer.lit(SOURCE) == block("blur_x", [9], rows) | block("src", range(9, 12), rows)
    assert "computed from 3 cells of blur_x, 9 of src" in viewer.text("#lineage")
    lit, unlit = viewer.colours("src", [(11, 9), (12, 9)])
    assert lit[2] - lit[0] > 80 > unlit[2] - unlit[0]

    viewer.click("src", 8, 8)
    assert viewer.lit(SOURCE) == set()
    columns = range(6, 9)
    assert viewer.lit(USER) == block("blur_x", columns, [8]) | block("blur_y", columns, range(6, 9))


def test_each_store_of_a_recomputed_cell_serves_its_own_tile(viewer):
    viewer.open(blur("tiled"), address="#step=9999")
    viewer.click("blur_x", 3, 8)
    assert viewer.lit(USER) == block("blur_y", [3], [6, 7, 8])
    for button, rows in (("#1", [6, 7]), ("#2", [8])):
        viewer.page.get_by_role("button", name=button).click()
        assert viewer.lit(USER) == block("blur_y", [3], rows)
        assert viewer.colours("blur_x", [(3, 8)]) == [LIGHT.store]
    expect(viewer.page).to_have_url(re.compile(r"&store=2$"))
    viewer.visit(viewer.page.url)
    assert viewer.lit(USER) == block("blur_y", [3], [8])


def test_the_keyboard_selects_a_cell_and_the_address_keeps_it(viewer):
    viewer.open(blur("tiled"), address="#step=90")
    viewer.press("3", "c", "ArrowRight", "ArrowDown", "p")
    expect(viewer.page).to_have_url(f"{viewer.path.as_uri()}#step=90&view=loads&cell=blur_x(2,2)")
    before = viewer.text("#readout"), viewer.colours("blur_x", [(0, 0), (5, 5)])
    viewer.visit(viewer.page.url)
    assert (viewer.text("#readout"), viewer.colours("blur_x", [(0, 0), (5, 5)])) == before
    viewer.press("Escape", "ArrowRight")
    assert viewer.step == 91
    viewer.page.click("#pane .nest")
    viewer.press("ArrowRight")
    assert viewer.step == 92

    viewer.visit(f"{viewer.path.as_uri()}#step=-4&view=none&cell=blur_x(99,,)")
    assert (viewer.step, viewer.text("#views [aria-pressed=true]")) == (0, "values")


def test_keys_within_one_frame_each_start_where_the_last_ended(viewer):
    viewer.open(blur("tiled"), address="#step=9999")
    viewer.page.evaluate(
        """keys => keys.forEach(key => document.body.dispatchEvent(
            new KeyboardEvent("keydown", { key, bubbles: true })
        ))""",
        ["Home", "ArrowRight", "ArrowRight", "c"],
    )
    expect(viewer.page).to_have_url(re.compile(r"#step=2&.*cell=blur_x\(1,0\)$"))


def test_plays_by_itself_unless_motion_is_reduced(viewer):
    page = viewer.page
    viewer.open(blur("tiled"), address="")
    expect(page.locator(".counters .store dd")).not_to_have_text("0")
    expect(page.locator("#play")).to_have_accessible_name("Pause")
    viewer.press("Space")
    assert viewer.step == viewer.step < 577

    page.emulate_media(reduced_motion="reduce")
    viewer.visit(viewer.path.as_uri())
    assert viewer.step == 577
    expect(page.locator("#play")).to_have_accessible_name("Play")


CRAMPED = """
@harness.pipeline(size=(32, 8), time_size=(64, 64))
def mine(width, height):
    a, b = (harness.image(name, hl.Float(32), (width, width)) for name in "ab")
    k, (total, out) = hl.RDom([(0, width)], "k"), hl.funcs("total out")
    total[x, y] = 0.0
    total[x, y] += a[k, y] * b[x, k]
    out[x, y] = total[x, y] + b[y, x]
    return out

@mine.schedule
def tile(total, out, k):
    out.tile(x, y, xi, yi, 32, 8).vectorize(xi, 4)
    total.compute_at(out, x).vectorize(x, 4).unroll(x).unroll(y)
    total.update().reorder(x, y, k.x).vectorize(x, 4).unroll(x).unroll(y)
"""


def test_the_assembly_tab_marks_the_chosen_funcs_hot_loop(viewer, viz, pipeline_file, tmp_path):
    viz("run", pipeline_file(CRAMPED), "--format", "html", "--target", "arm-64-android")
    viewer.visit((tmp_path / "out/mine/tile.html").as_uri())
    page = viewer.page
    page.get_by_role("button", name="assembly").click()
    sentence = (
        r"\d+ instructions make 256 values: 64 multiply-adds for \d+ loads, and (\d+) spills."
    )
    spills = int(re.fullmatch(sentence, viewer.text(".sentence"))[1])
    marked = page.locator("pre [data-mark='spill']").all_inner_texts()
    assert len(marked) == spills and all(re.search("Spill|Reload", line) for line in marked)
    lines = page.locator(".assembly pre div").all_text_contents()
    assert len({re.match(r"  \S+ +", line).end() for line in lines if line[0] == " "}) == 1
    assert viewer.ask("return pane.scrollWidth - pane.clientWidth") == 0
    assert viewer.text(".caption") == "It runs 1,024 times at the real size, on arm-64-android."

    page.select_option(".assembly select", "out")
    assert "make 4 values" in viewer.text(".sentence") and "no spills" in viewer.text(".sentence")
    expect(page.locator("pre [data-mark='lane move']")).to_have_count(3)
    expect(page.locator(".marks li:visible")).to_have_text([re.compile("^lane move")])
    viewer.ask("player.setScope('a')")
    assert viewer.text(".absent") == "No loop stores a, so this is the busiest one."


def test_themes_tabs_and_zoom(viewer):
    page = viewer.page
    viewer.open(blur("tiled"))
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert viewer.colours("blur_y", [(0, 0)]) == [THEMES["dark"].empty]
    page.click("#theme")
    assert viewer.colours("blur_y", [(0, 0)]) == [LIGHT.empty]

    page.get_by_role("button", name="lowered").click()
    assert viewer.text("#pane") == blur("tiled").trace.code.lowered

    x, y = viewer.place("blur_x", 4, 4)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -150)
    expect(page.locator(".zoomed")).to_be_visible()
    zoomed = viewer.place("blur_x", 4, 4)
    assert zoomed == pytest.approx([x, y], abs=3)
    page.mouse.down()
    page.mouse.move(x + 50, y + 20)
    page.mouse.up()
    assert viewer.place("blur_x", 4, 4) == pytest.approx([zoomed[0] + 50, zoomed[1] + 20], abs=1)
    assert viewer.text("#lineage").startswith("Pick a cell")
    viewer.press("0")
    assert viewer.place("blur_x", 4, 4) == [x, y]


def test_a_phone_shows_every_cell_and_takes_taps_and_pinches(viewer):
    page = viewer.page
    page.set_viewport_size(PHONE)
    viewer.open(blur("tiled"))
    assert viewer.ask("return document.documentElement.scrollWidth") == PHONE["width"]
    x, y = viewer.place("blur_y", 15, 15)
    assert x < PHONE["width"] and y < page.locator("footer").bounding_box()["y"]
    assert x - viewer.place("blur_y", 14, 15)[0] >= 6
    page.touchscreen.tap(x, y)
    assert viewer.text("#cell").startswith("blur_y(15, 15)")

    viewer.scrub(200)
    assert viewer.text("#running").split()[-4:] == ["y.y=0", "x.x=1", "y=6", "x=15"]
    expect(page.locator("#running")).to_be_in_viewport(ratio=1)
    assert viewer.ask("const e = window.readout; return e.scrollHeight - e.clientHeight") <= 1
    for target in page.locator("button:visible, select:visible").all():
        assert min(target.bounding_box()[side] for side in ("width", "height")) >= 44

    touches = page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        fingers = [{"x": 180 + side * reach, "y": 300, "id": side + 1} for side in (-1, 1) if reach]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert viewer.zoom == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("size", [(340, 380), (1000, 560)])
def test_embedded_it_fills_its_frame_waits_and_lets_the_page_scroll(viewer, size):
    page = viewer.page
    blur("tiled").save(viewer.path)
    frame = '<iframe src="player.html?embed" width="{}" height="{}"></iframe>'.format(*size)
    (viewer.folder / "lesson.html").write_text(f'<body style="height: 3000px">{frame}')
    page.goto((viewer.folder / "lesson.html").as_uri())
    inner = page.frame_locator("iframe")
    expect(inner.locator("#cell")).to_contain_text("576 stores")
    expect(inner.locator("#play")).to_have_accessible_name("Play")
    for hidden in ("h1", "#code", "#views"):
        expect(inner.locator(hidden)).to_be_hidden()
    assert inner.locator("html").evaluate("(e) => [e.scrollWidth, e.scrollHeight]") == [*size]
    assert inner.locator(".stage canvas").bounding_box()["height"] > 0.7 * size[1]
    page.mouse.move(170, 150)
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY > 0")


def test_a_comparison_shares_one_clock_and_one_selection(viewer):
    runs = blur("tiled"), blur("inlined")
    table = Table(
        [Column("schedule", ["tiled", "inlined"]), Column(HOSTILE, ["576", "256"], best=[1])]
    )
    viewer.open(*runs, table=table)
    short, long = (work_timing(run.trace).ticks for run in runs)
    viewer.scrub(short)
    assert viewer.counters(0)[0] == "576"
    assert viewer.counters(1)[0] == str(256 * short // long)
    viewer.press("End")
    assert viewer.counters(1)[:3] == ["256", "2,304", "480"]
    assert viewer.text("thead") == f"schedule{HOSTILE}"
    assert viewer.page.locator("td strong").all_text_contents() == ["256"]

    viewer.click("blur_y", 0, 0)
    sources = block("src", range(3), range(3)) | block("blur_x", [0], range(3))
    assert viewer.lit(SOURCE, run=1) == sources
    viewer.page.select_option("#code-run", "inlined")
    assert "compute_inline" in viewer.text("#pane")


def test_tuples_scalars_vectors_slices_and_colour(viewer):
    @harness.pipeline(size=(4, 3, 4))
    def shapes(width, height, depth):
        x, y, z, c = hl.vars("x y z c")
        line, total, pair, rgb, out = map(hl.Func, ("line", "total", "pair", "rgb", "out"))
        line[x] = hl.f32(x) * 0.5 + 0.1
        total[()] = hl.f32(0)
        total[()] += line[hl.RDom([(0, 40)]).x]
        pair[x, y] = (hl.i64(x) << 60) + 1, hl.sqrt(hl.f32(y - 1))
        rgb[x, y, c] = hl.u8(10 * c + x)
        out[x, y, z] = pair[x - 1, y][1] + total[()] + rgb[x, y, z % 3] + hl.f32(pair[x - 1, y][0])
        for func in (line, total, pair, rgb):
            func.compute_root()
        return out

    viewer.open(harness.run(shapes), address="#step=9999")
    assert viewer.hover("pair", -1, 0).startswith(f"pair(-1, 0)[0] = {1 - 2**60} ")
    assert viewer.hover("pair", 2, 0, element=1).startswith("pair(2, 0)[1] = NaN ")
    assert viewer.hover("line", 35).startswith("line(35) = 17.6 ")
    assert viewer.hover("rgb", 2, 1, 0).startswith("rgb(2, 1, 0..2) = 2, 12, 22 ")
    assert "stored 41×" in viewer.hover("total")
    viewer.click("out", 1, 2, 3)
    expected = {("total",), ("pair", 0, 2), ("rgb", 1, 2, 0), *(("line", x) for x in range(40))}
    assert viewer.lit(SOURCE) == expected


def test_names_docstrings_and_code_stay_text(viewer):
    (viewer.folder / "trace.txt").write_text(f"Store {HOSTILE}.0(0) = 7\n")
    (run,) = harness.load(viewer.folder / "trace.txt")
    code = run.trace.code
    code.caption = code.source = code.loop_nest = code.lowered = HOSTILE.replace("`", "'")
    code.lines = [SourceLine(code.source, code.source)]
    run.trace.note.schedule = HOSTILE
    run.trace.gaps.append(HOSTILE)
    viewer.open(run, address="#step=1")
    assert viewer.text("#cell").startswith(f"{HOSTILE}(0) = 7")
    assert viewer.text("h1").split() == [HOSTILE, "/", HOSTILE]
    assert viewer.page.title() == f"{HOSTILE} / {HOSTILE}"
    assert viewer.text(".incomplete") == f"Incomplete. {HOSTILE}"
    assert viewer.text("#caption") == viewer.text("#pane pre") == code.source
    assert viewer.page.locator("img").count() == 0


def test_what_a_bare_trace_cannot_tell_is_a_dash(viewer):
    viewer.open_text("Store f.0(0) = 1\nStore f.0(1) = 2.5\nStore f.0(0) = 3\n", address="#step=3")
    assert viewer.counters() == ["3", "–", "1", "–"]
    assert "stored again" in viewer.text(".counters")
    assert viewer.hover("f", 0) == "f(0) = 3 · stored 2× · loaded – so far"
    expect(viewer.page.locator("#produce-on")).to_be_disabled()
    viewer.click("f", 1)
    viewer.press("3")
    assert "This trace has no loads" in viewer.text("#lineage")
    assert "This trace has no loads" in viewer.text("#legend")

    viewer.open_text("Load g.0(0) = 1\nLoad g.0(1) = 2\n")
    viewer.press("ArrowRight")
    assert viewer.counters() == ["–", "1", "–", "–"]

    # Halide's own trace hides inlined Funcs, so it cannot show that nothing is recomputed.
    viewer.open_text("Produce f.0(0, 1)\nStore f.0(0) = 1\nEnd produce f.0(0, 1)\n")
    viewer.press("End", "2")
    assert viewer.counters()[2] == "–"
    assert "of traced Funcs only" in viewer.text("#legend")


def test_interleaved_threads_get_no_guessed_sources(viewer):
    lines = ["Produce f.0(0, 1)", "Produce f.0(1, 1)", "Load g.0(0) = 1", "Load g.0(1) = 2"]
    lines += ["Store f.0(0) = 1", "Store f.0(1) = 2", *["End produce f.0(0, 1)"] * 2, ""]
    viewer.open_text("\n".join(lines), address="#step=9")
    viewer.click("f", 0)
    assert viewer.lit(SOURCE | USER) == set()
    assert "unknown. Several threads" in viewer.text("#lineage")


def test_a_million_events_coarsen_time_and_keep_every_cell(viewer):
    run = blur("tiled", (336, 336))
    assert run.figures.stores + run.figures.loads > 1_000_000
    viewer.open(run, address="#step=9999&cell=blur_y(200,100)")
    assert viewer.path.stat().st_size < 2_000_000
    assert viewer.text("#notices") == "Time is coarsened: a step has up to 64 stores."
    assert viewer.text("#cell").startswith(f"blur_y(200, 100) = {run.outputs['blur_y'][100, 200]} ")
    assert "computed from 3 cells of blur_x, 9 of src" in viewer.text("#lineage")

    # Only what changed is repainted, so a wandering scrubber must end on a fresh page's picture.
    picture = "return player.runView.stage.canvas.toDataURL()"
    viewer.press("Escape")
    for step in (2000, 2100, 1900, 1950):
        viewer.scrub(step)
        wandered = viewer.ask(picture)
    viewer.visit(f"{viewer.path.as_uri()}#step=1950")
    assert viewer.ask(picture) == wandered


def test_a_larger_trace_merges_cells_and_says_what_it_lost(viewer):
    run = blur("tiled", (512, 512))
    viewer.open(run, address="#step=9999&cell=blur_y(200,100)")
    assert viewer.path.stat().st_size < 2_000_000
    assert "points share a cell in src, blur_x and blur_y" in viewer.text("#notices")
    assert viewer.counters()[:2] == [f"{run.figures.stores:,}", f"{run.figures.loads:,}"]
    value = run.outputs["blur_y"][101, 201]
    assert viewer.text("#cell").startswith(
        f"blur_y(200..201, 100..101) · one of its values is {value} · stored 1× per point"
    )
    assert "too large" in viewer.text("#lineage")


def test_an_inlined_func_lights_with_the_store_that_calls_it(viewer):
    viewer.open(blur("inlined"), address="#step=17")
    reads, inlines = viewer.text("#lineage").strip().split(" inlines ")
    assert reads == "reads 9 of src(0..2, 1..3)"
    assert inlines == "blur_x(0, 1), blur_x(0, 2), blur_x(0, 3)"
    colours = viewer.colours("blur_x", [(0, y) for y in range(5)])
    assert [colour == LIGHT.store for colour in colours] == [False, True, True, True, False]
    viewer.press("End")
    assert viewer.counters()[2] == "480"
    assert viewer.hover("blur_x", 5, 5).endswith("· inlined · computed 3×")
    viewer.click("blur_x", 5, 5)
    assert viewer.lit(SOURCE) == block("src", [5, 6, 7], [5])
    assert viewer.lit(USER) == block("blur_y", [5], [3, 4, 5])


def test_a_step_has_the_loads_of_all_its_tuple_and_no_others(viewer):
    run = harness.run("argmax", "by_rows")
    stores, loads = run.trace.stores("best", 1), run.trace.loads("src")
    viewer.open(run, address="#step=125")
    start, end = stores.positions[123:125]
    own = {*map(tuple, loads.coordinates[(start < loads.positions) & (loads.positions < end)])}
    named = re.findall(r"src\((\d+), (\d+)\)", viewer.text("#lineage"))
    assert {(int(x), int(y)) for x, y in named} == own
    everything = [loads, run.trace.loads("best"), run.trace.loads("best", 1)]
    assert viewer.counters()[1] == f"{sum((each.positions < end).sum() for each in everything):,}"


def test_only_the_update_that_runs_is_marked(viewer):
    @harness.pipeline(size=(4, 4))
    def sums(width, height):
        (x, y), f, r = hl.vars("x y"), hl.Func("f"), hl.RDom([(1, 3)], "r")
        f[x, y] = x + y
        f[r.x, y] += f[r.x - 1, y]
        f[x, r.x] += f[x, r.x - 1]
        return f

    viewer.open(harness.run(sums))
    lines = "[...document.querySelectorAll('.nest div')]"
    for step, line, loops in ((6, 3, "y=1 x=1"), (21, 6, "y=1 r.x=2"), (40, 9, "x=3 r.x=3")):
        viewer.scrub(step)
        assert viewer.ask(f"return {lines}.flatMap((e, at) => e.matches('.marked') ? at : [])") == [
            line
        ]
        assert viewer.text("#running").endswith(loops)


def test_a_read_out_gives_the_figure_that_the_legend_scales(viewer):
    run = harness.run("unsharp", "breadth_first")
    viewer.open(run, address="#step=99999&view=loads")
    loads = run.trace.loads("src")
    points, counts = np.unique(loads.coordinates, axis=0, return_counts=True)
    assert f"loads per point: 0 to {counts.max()}" in viewer.text("#legend")
    assert f"{counts.max()}×" in viewer.hover("src", *points[counts.argmax()])
    assert "stored 1× ·" in viewer.hover("sharp", 3, 3, 0)
    viewer.press("2")
    assert "times computed: always 1" in viewer.text("#legend")
    viewer.press("4")
    assert re.search(r"wait for a load: [\d,]+ to [\d,]+ accesses", viewer.hover("gray", 3, 3))


def test_a_large_cell_spells_as_many_digits_as_it_has_room_for(viewer):
    values = 315317, 1234567890123, 12 * 10**17
    viewer.open_text("".join(f"Store f.0({at}) = {each}\n" for at, each in enumerate(values)))
    listen = "window.texts = []; player.runView.stage.pen.text = (text) => texts.push(text)"
    viewer.ask(listen)
    viewer.press("End")
    first, second, third = viewer.ask("return texts")[:3]
    assert (first, third) == ("315317", "1.2e18")
    assert re.fullmatch(r"1\.23\d*e12|1234567890123", second)


def test_an_update_is_told_from_its_neighbours_and_its_loops_from_each_other(viewer):
    viewer.open(harness.run("matmul", "tiled"), address="#step=900&cell=product(3,2)")
    lineage = viewer.text("#lineage")
    assert "computed from its earlier value, 16 cells of b, 16 of a" in lineage
    assert "of product" not in lineage
    values = "[...document.querySelectorAll('[data-value]')].map((each) => each.dataset.value)"
    assert viewer.ask(f"return {values}")[:3] == ["y.y = 0", "x.x = 1", "k.x = 4"]
    assert viewer.text(".strip") == ""  # It holds nothing.


def test_no_figure_is_called_the_peak_after_a_larger_one(viewer):
    viewer.open(harness.run("summed_area", "parallel"), address="#step=50")
    assert viewer.counters()[3] == "256 B"
    viewer.press("End")
    assert viewer.text("#cell").endswith("64 B a thread")
    assert viewer.text(".strip") == "peak memory 64 B a thread, 256 B in all"


@pytest.mark.parametrize("length", [40, 4200])
def test_no_cell_is_drawn_past_the_end_of_a_vector_that_wraps(viewer, length):
    run = harness.run("vector_add", "vectorized", size=(length,))
    film = film_of(run.trace, run.figures, harness.Style(frames=3, theme="light"), "gif")
    (*_, frame), panel = film.frames(), film.scenes[0].panels[0]
    last, past = panel.cell_of(panel.real_cells - 1), panel.cell_of(panel.spots.stop - 1)
    assert tuple(frame[past.y, past.x]) == LIGHT.background != tuple(frame[last.y, last.x])
    viewer.open(run)
    script = """const { run, stage: { canvas, camera } } = player.runView;
        const [x, y, width, height] = camera.cellRect(run.panels[0].endSpot - 1);
        const corner = [x + width - 1, y + height - 1];
        return [...canvas.getContext("2d").getImageData(...corner, 1, 1).data]"""
    assert tuple(viewer.ask(script)[:3]) == LIGHT.background


def test_a_finding_and_the_scrubber_lead_to_a_nan_that_shares_its_cell(viewer):
    @harness.pipeline(size=(600, 450))
    def inverse(width, height):
        (x, y), gap, out = hl.vars("x y"), hl.Func("gap"), hl.Func("out")
        gap[x, y] = 1 / hl.f32(hl.abs(x - 400) + hl.abs(y - 100))
        out[x, y] = hl.min(gap[x, y], 2)
        gap.compute_root()
        return out

    viewer.open(harness.run(inverse))
    for link in ("#first-nan", "button.finding >> nth=0"):
        viewer.press("Escape", "0", "End")
        viewer.page.get_by_role("button", name="findings").click()
        viewer.page.click(link)
        assert viewer.text("#cell").startswith("gap(400..401, 100..101) · one of its values is inf")
        assert 0.11 < viewer.step / 4000 < 0.113
        assert viewer.zoom > 1


def test_a_diagnosis_stands_under_its_func_and_leads_to_its_first_repeat(viewer):
    viewer.open(blur("inlined"))
    diagnosis = next(each for each in blur("inlined").figures.diagnoses if each.cause == "inlined")
    viewer.press("/")
    row = viewer.page.locator(".funcs tbody").filter(has=viewer.page.get_by_title("Zoom to blur_x"))
    assert diagnosis.text in row.text_content() and diagnosis.suggestion in row.text_content()
    viewer.page.get_by_role("button", name="findings").click()
    viewer.page.get_by_text(diagnosis.text).click(position={"x": 20, "y": 10})
    assert viewer.step == 17
    assert re.match(r"blur_x\(0, [12]\) = .* computed 2×", viewer.text("#cell"))


def test_choosing_a_func_shows_its_schedule_with_file_and_line(viewer, pipeline_file):
    source = """
        @harness.pipeline(size=(4,))
        def mine():
            steps = [hl.Func() for _ in range(40)]
            steps[0][x] = x
            for earlier, later in zip(steps, steps[1:]):
                later[x] = earlier[x] + 1
    """
    source += "".join(f"\n            steps[{at}].compute_root()" for at in range(1, 39))
    path = pipeline_file(source + "\n            return steps[-1]")
    viewer.open(harness.run(path), address="#step=9999")
    lines = [line.strip() for line in path.read_text().splitlines()]
    place = f"mine.py:{lines.index('steps[38].compute_root()') + 1}"
    viewer.press("/", *"steps_38", "Enter")
    assert viewer.text(".own-schedule") == f"{place}steps[38].compute_root()"
    viewer.page.get_by_role("button", name="schedule", exact=True).click()
    chosen = viewer.page.locator("#pane .chosen")
    expect(chosen).to_have_text("steps[38].compute_root()")
    expect(chosen).to_have_attribute("data-place", place)
    expect(chosen).to_be_in_viewport()
    viewer.ask("player.setScope('steps_0')")
    defined = f"It is defined at mine.py:{lines.index('steps[0][x] = x') + 1}."
    assert viewer.text(".unscheduled") == f"No line schedules steps_0. {defined}"


def test_hidden_funcs_are_found_by_name_and_opened(viewer):
    lines = []
    for number in range(40):
        for x in range(50 if number == 23 else 2 + number % 7):
            lines += [f"Load f{number - 1}.0(0) = 1"] * (number > 0) + [
                f"Store f{number}.0({x}) = 1"
            ]
    viewer.open_text("\n".join([*lines, ""]), address="#step=9999")
    names, page = viewer.page.locator(".funcs .link:visible"), viewer.page

    def drawn():
        return viewer.ask("return player.runView.stage.camera.panels.map(({ name }) => name)")

    assert names.first.text_content() == "f23"
    assert "f23" in drawn() and "f14" not in drawn()
    page.get_by_role("button", name="Func", exact=True).click()
    assert names.all_text_contents() == [f"f{number}" for number in range(40)]
    viewer.press("/", "1", "4")
    assert names.all_text_contents() == ["f14"]
    names.click()
    assert drawn() == ["f13", "f14", "f15"]
    expect(page).to_have_url(re.compile("&func=f14$"))
    viewer.press("Escape")
    page.get_by_role("button", name="All 40 Funcs").click()
    page.get_by_role("button", name="Zoom to f14").click()
    assert len(drawn()) == 40
    assert viewer.hover("f14", 1).startswith("f14(1) = 1") and viewer.zoom > 3


@pytest.mark.parametrize("theme", THEMES)
def test_text_has_the_contrast_to_be_read(viewer, theme):
    viewer.page.emulate_media(color_scheme=theme)
    viewer.open(blur("tiled"), address="#step=200")
    pairs = viewer.ask(
        """const behind = (e) => {
          const colour = getComputedStyle(e).backgroundColor;
          return colour.startsWith("rgb(") ? colour : behind(e.parentElement);
        };
        return [...document.querySelectorAll("body :not(script)")]
          .filter((e) => e.offsetWidth && [...e.childNodes].some((n) => n.data?.trim()))
          .map((e) => [getComputedStyle(e).color, behind(e)])"""
    )
    colours = {tuple(tuple(map(int, re.findall(r"\d+", each))) for each in pair) for pair in pairs}
    assert len(colours) > 5
    assert min(contrast(*pair) for pair in colours) >= 4.5


def test_each_store_of_a_cell_names_its_own_block_and_thread(viewer):
    viewer.open(harness.run("gpu_blur", "shared_memory"))
    viewer.click("blur_x", 35, 8)
    named = []
    for store in ("#1", "#2"):
        viewer.page.get_by_role("button", name=store).click()
        named += re.findall(r"block .*?, thread \(.*?\)", viewer.text("#cell"))
    assert sorted(named) == [
        "block (1, 0, 0), thread (3, 8, 0)",
        "block (1, 1, 0), thread (3, 0, 0)",
    ]
    assert named[0].startswith("block (1, 0, 0)")


def test_a_gpu_page_shows_the_banks_and_sectors_that_a_warp_asks_for(viewer):
    heights = "all => all.map((bank) => bank.children.length)"
    viewer.open(harness.run("gpu_transpose", "staged"))
    assert viewer.page.locator(".banks span").evaluate_all(heights) == [32] + [0] * 31
    assert "32 bank ways" in viewer.text("#pane") and "shared\xa04\xa0KiB" in viewer.text("#pane")
    viewer.open(harness.run("gpu_transpose", "padded"))
    viewer.page.get_by_role("button", name="warps").click()
    assert viewer.page.locator(".banks span").evaluate_all(heights) == [1] * 32
    assert viewer.page.locator(".sectors").first.locator("span").evaluate_all(heights) == [8] * 4


def test_a_phone_shows_the_labels_of_kernels_whole(viewer):
    viewer.page.set_viewport_size(PHONE)
    viewer.open(harness.run("gpu_blur", "global_memory"))
    cut = "return [...document.querySelectorAll('.threads :is(b, span)')].filter((label) => "
    for step in (2, 999):
        viewer.ask("player.goTo(given)", step)
        assert "blur_" in viewer.text(".threads")
        assert viewer.ask(cut + "label.scrollWidth > label.clientWidth).length") == 0


def test_the_nan_mark_passes_over_the_start_of_a_maximum(viewer):
    @harness.pipeline(size=(6, 4))
    def roots():
        (x, y), r, out = hl.vars("x y"), hl.RDom([(0, 3)]), hl.Func("out")
        out[x, y] = hl.sqrt(hl.maximum(hl.f32(x + r.x)) - hl.select((x == 3) & (y == 2), 99, 0))
        return out

    viewer.open(harness.run(roots))
    viewer.page.click("#first-nan")
    assert viewer.text("#cell").startswith("out(3, 2) = NaN")
    assert viewer.ask("return player.runView.run.nonfinite.length") == 1


@harness.pipeline(size=(8, 4))
def chain():
    (x, y), last = hl.vars("x y"), harness.image("src", hl.Int(32), (8, 4))
    for name in ("curve", "a", "b", "c", "deinterleaved_and_sharpened_rows", "curved"):
        func = hl.Func(name)
        func[x, y] = last[x, y] * (last[0, y] if name == "curved" else 3)
        last = func.compute_root()
    return last


def test_names_are_found_listed_and_shown_whole(viewer):
    viewer.open(harness.run(chain))
    viewer.click("curved", 2, 1)
    assert "2 more Funcs, 2 of src" in viewer.text("#lineage")
    viewer.press("Home", "ArrowRight", "ArrowRight")
    assert viewer.text("#storing") == "storing curve(1, 0)"
    assert viewer.text("#cell").startswith("curved(2, 1)")

    viewer.page.evaluate("() => { player.runView.zoomTo = (func) => (window.zoomed = func) }")
    viewer.press("/", *"curve", "Enter")
    assert viewer.ask("return player.runView.run.funcs[zoomed].name") == "curve"

    viewer.page.fill("[type=search]", "")
    assert viewer.ask("return pane.scrollWidth - pane.clientWidth") == 0
    heights = viewer.page.locator(".funcs .link").evaluate_all(
        "all => all.map(b => b.offsetHeight)"
    )
    assert len(set(heights)) == 1


def test_no_line_is_drawn_for_the_stores_of_a_sparse_histogram(viewer):
    @harness.pipeline(size=(64,))
    def sparse():
        x, r, bins = hl.Var("x"), hl.RDom([(0, 24)]), hl.Func("bins")
        bins[x] = 0
        bins[r.x * r.x * 7 % 64] += 1
        return bins

    viewer.open(harness.run(sparse), address="#step=999")
    assert "order of stores" not in viewer.text("#legend")
    viewer.open(harness.run("histogram", "rfactor"), address="#step=999")
    assert "order of stores" in viewer.text("#legend")
