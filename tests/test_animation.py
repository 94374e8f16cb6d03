"""Decodes what was drawn, and looks for the cells that should be lit."""

import itertools
import os
import shutil
import subprocess
from functools import cache

import halide as hl
import imageio.v3 as imageio
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from test_layout import overlap

import harness
from harness.errors import BadInput
from harness.render.films import film_of
from harness.scene.layout import lay_out
from harness.scene.theme import THEMES, VIEWS

DARK = THEMES["dark"]
traced = cache(harness.run)


def cells(run, name, frame, where=(0.3, 0.5)):
    """The colour of each cell of a Func, by row and column."""
    layout = lay_out(run.trace, run.figures, frame.shape[1::-1])
    (panel,) = (each for each in layout.panels if each.func.name == name)
    boxes = [[panel.cells(0, x, y) for x in range(panel.columns)] for y in range(panel.rows)]
    at = np.array(
        [[(b.y + where[0] * b.height, b.x + where[1] * b.width) for b in row] for row in boxes], int
    )
    return frame[at[..., 0], at[..., 1], :3].astype(int)


def lit(colours, colour):
    return [(x, y) for y, x in np.argwhere((abs(colours - colour) < 12).all(axis=2)).tolist()]


def animate(run, path, **style):
    run.save(path, style=harness.Style(**style))
    return imageio.imread(path, index=None)


ROWS = [(x, y) for y in range(8) for x in range(8)]
ORDERS = {
    "row_major": [[point] for point in ROWS],
    "column_major": [[(y, x)] for x, y in ROWS],
    "tiled": [[point] for point in sorted(ROWS, key=lambda p: (p[1] // 4, p[0] // 4))],
    "vectorized": [ROWS[at : at + 4] for at in range(0, 64, 4)],
    "parallel_tiles": [
        [(x + dx, y + dy) for dy in (0, 4) for dx in (0, 4)] for x, y in ROWS if max(x, y) < 4
    ],
}


@pytest.mark.parametrize("schedule", ORDERS)
def test_the_gif_lights_the_right_cells_in_the_right_order(schedule, tmp_path):
    run = traced("gradient", schedule)
    frames = animate(run, tmp_path / "a.gif", frame_size=(800, 450))
    assert [lit(cells(run, "gradient", frame), DARK.store) for frame in frames[:-1]] == [
        [],
        *ORDERS[schedule],
    ]
    assert lit(cells(run, "gradient", frames[0]), DARK.empty) == ROWS


def test_last_frames_tell_schedules_apart_by_their_cells_alone(tmp_path):
    pictures = []
    for schedule in ORDERS:
        run = traced("gradient", schedule)
        (frame,) = animate(run, tmp_path / "a.png")[None]
        box = lay_out(run.trace, run.figures, (1280, 720)).panels[0].box.body
        pictures.append(
            np.asarray(
                Image.fromarray(frame[box.y : box.bottom, box.x : box.right]).resize((256, 256))
            )
        )
    for first, second in itertools.combinations(pictures, 2):
        assert (abs(first.astype(int) - second).max(axis=2) > 60).mean() > 0.005


def test_a_sliding_window_is_drawn_as_a_window_with_its_loads(tmp_path):
    run = traced("producer_consumer", "sliding_y")
    frames = animate(run, tmp_path / "a.gif")
    (frame,) = (
        each
        for each in frames
        if lit(cells(run, "consumer", each, (0.15, 0.3)), DARK.store) == [(1, 2)]
    )
    rims = cells(run, "producer", frame, (0.04, 0.5))
    assert lit(rims, DARK.load) == [(1, 2), (2, 2), (1, 3), (2, 3)]
    bright = (abs(rims - DARK.empty) > 12).any(axis=2)
    assert bright.tolist() == [[row in (2, 3)] * 5 for row in range(5)]


def test_recomputed_cells_keep_a_mark_and_the_gif_is_small(tmp_path):
    run = traced("blur", "tiled")
    run.save(tmp_path / "a.gif", tmp_path / "a.png")
    marked = lit(cells(run, "blur_x", imageio.imread(tmp_path / "a.png"), (0.15, 0.75)), DARK.waste)
    assert marked == [(x, y) for y in (8, 9) for x in range(16)]
    assert (tmp_path / "a.gif").stat().st_size < 1_000_000
    with Image.open(tmp_path / "a.gif") as gif:
        delays = [gif.seek(at) or gif.info["duration"] for at in range(gif.n_frames)]
    assert delays[-1] == 2000
    assert 10_000 <= sum(delays) <= 15_000


@pytest.mark.parametrize("theme", THEMES)
@pytest.mark.parametrize("view", ["values", "loads"])
def test_a_gif_finds_room_for_the_colours_of_its_last_frame(view, theme, tmp_path):
    paths, style = (tmp_path / "a.gif", tmp_path / "a.png"), harness.Style(view=view, theme=theme)
    traced("unsharp", "prefetched").save(*paths, style=style)
    with Image.open(paths[0]) as gif:
        gif.seek(gif.n_frames - 1)
        errors = abs(np.asarray(gif.convert("RGB")).astype(int) - imageio.imread(paths[1]))
    assert errors.mean() < 1 and np.quantile(errors, 0.999) < 30


def test_mp4_has_the_frames_and_colours_asked_for(tmp_path):
    run = traced("gradient", "row_major")
    run.save(tmp_path / "a.mp4", style=harness.Style(frames=80, frame_size=(641, 361)))
    reader = imageio_ffmpeg.read_frames(str(tmp_path / "a.mp4"))
    assert next(reader)["size"] == (642, 362)
    frames = [np.frombuffer(each, np.uint8).reshape(362, 642, 3)[:361, :641] for each in reader]
    assert len(frames) == 80
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", tmp_path / "a.mp4"]
    described = subprocess.run(command, capture_output=True, text=True).stderr
    assert "tv, smpte170m/bt709/iec61966-2-1" in described
    assert lit(cells(run, "gradient", frames[1]), DARK.store) == [(0, 0)]


@pytest.mark.parametrize("frames", [1, 2, 7])
def test_a_gif_has_the_frames_asked_for(frames, tmp_path):
    assert len(animate(traced("blur", "tiled"), tmp_path / "a.gif", frames=frames)) == frames


def test_views_colour_cells_by_their_figures(tmp_path):
    run = traced("blur", "parallel_strips")
    colours = {
        view: cells(run, "blur_x", animate(run, tmp_path / "a.png", view=view), (0.6, 0.4))
        for view in VIEWS
    }
    assert {y for _, y in lit(colours["recompute"], DARK.heat[-1])} == {4, 5, 8, 9, 12, 13}
    assert {y for _, y in lit(colours["loads"], DARK.heat[-1])} == set()  # The input is hotter.
    assert len({tuple(each) for each in colours["loads"][:, 0]}) == 3
    assert len({tuple(each) for each in colours["reuse"][:, 0]}) > 1
    for worker, colour in enumerate(DARK.workers):
        assert abs(colours["tasks"][4 * worker + 2, 0] - colour).max() < 30


def stores(name, points, element=0):
    return "".join(f"Store {name}.{element}({', '.join(map(str, p))}) = {sum(p)}\n" for p in points)


def box(*extents):
    return list(itertools.product(*map(range, extents)))


SHAPES = {
    "scalar": stores("f", [()]),
    "vector": stores("f", box(1000)),
    "tall": stores("f", box(2, 3000)),
    "colour": stores("f", box(5, 4, 3)),
    "slices": stores("f", box(4, 4, 5, 2)),
    "many slices": stores("f", box(2, 2, 300)),
    "tuple": stores("f", box(4, 4)) + stores("f", box(4, 4), 1),
    "huge": stores("f", [(at, at) for at in range(4096)]) + stores("g", box(2, 2)),
    "twenty": "".join(stores(f"a_rather_long_name_{n}", box(3 + n, 9)) for n in range(20)),
    "three hundred": "".join(stores(f"f{n}", box(4, 4)) for n in range(300)),
}


@pytest.mark.parametrize("size", [(1280, 720), (320, 180)])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_fits_with_no_overlap(shape, size, read, tmp_path):
    (run,) = read(SHAPES[shape])
    layout = lay_out(run.trace, run.figures, size)
    boxes = [each.rect for each in layout.diagram.boxes]
    assert all(
        min(each[:2]) >= 0 and each.right <= size[0] and each.bottom <= size[1] for each in boxes
    )
    assert not any(overlap(a, b) for a, b in itertools.combinations(boxes, 2))
    assert len(boxes) + layout.diagram.hidden == len(run.trace.funcs)
    frame = animate(run, tmp_path / "a.png", frame_size=size)
    for panel in layout.panels:
        body = panel.box.body
        assert (
            frame[body.y : body.bottom, body.x : body.right].sum(axis=2) > sum(DARK.low) - 9
        ).any()


def test_nan_stands_out_and_spares_the_scale(read, tmp_path):
    (run,) = read(
        "".join(f"Store f.0({x}) = {v}\n" for x, v in enumerate(["0.0", "nan", "1.0", "-inf"]))
    )
    colours = cells(run, "f", animate(run, tmp_path / "a.png", theme="light"), (0.15, 0.5))
    light = THEMES["light"]
    assert colours[0].tolist() == [
        [*each] for each in (light.low, light.invalid, light.high, light.invalid)
    ]


def test_a_value_that_wrapped_spares_the_scale_and_one_on_a_plain_ground_sets_it(read, tmp_path):
    def drawn(values):
        (run,) = read("".join(f"Store f.0({x}) = {v}\n" for x, v in enumerate(values)))
        colours = cells(run, "f", animate(run, tmp_path / "a.png"), (0.15, 0.5))
        return [*map(tuple, colours[0, [0, -2, -1]].tolist())]

    assert drawn([*range(20), 65535]) == [DARK.low, DARK.high, DARK.high]
    assert drawn([*[0] * 19, 1, 65535]) == [DARK.low, DARK.low, DARK.high]


def test_one_nan_among_many_points_stays_red_when_freed_and_recomputed(tmp_path):
    @harness.pipeline(size=(900, 40))
    def pole(width, height):
        (x, y), f, out = hl.vars("x y"), hl.Func("f"), hl.Func("out")
        f[x, y] = hl.sqrt(hl.f32(hl.abs(x - 450) + hl.abs(y - 20)) - 1)
        out[x, y] = hl.select(hl.is_nan(f[x, y]), 0, f[x, y + 1] * 0 + 1)
        f.compute_at(out, y)
        return out

    run = harness.run(pole)
    colours = cells(run, "f", animate(run, tmp_path / "a.png"), (0, 0))
    rows, columns, _ = colours.shape
    assert columns < 900
    assert (450 // -(-900 // columns), 20 // -(-41 // rows)) in lit(colours, DARK.invalid)


def test_an_inlined_func_lights_at_each_call_and_holds_nothing(tmp_path):
    run = traced("producer_consumer", "inlined")
    *frames, _ = animate(run, tmp_path / "a.gif")
    lights = np.zeros((5, 5), int)
    for frame in frames:
        for x, y in lit(cells(run, "producer", frame, (0.5, 0.2)), DARK.store):
            lights[y, x] += 1
    assert lights.tolist() == np.outer(*[[1, 2, 2, 2, 1]] * 2).tolist()
    assert (0, 0) in lit(cells(run, "producer", frames[-1], (0.5, 0.04)), DARK.empty)


@pytest.mark.parametrize(
    ("schedule", "held"),
    [("breadth_first", 16 * 18), ("tiled", 8 * 10), ("sliding", 16 * 4), ("inlined", 0)],
)
def test_the_last_frame_shows_all_values_and_brightest_as_many_as_are_held(
    schedule, held, tmp_path
):
    def greys(run):
        return cells(run, "blur_x", animate(run, tmp_path / "a.png"), (0.85, 0.3)).sum(axis=2)

    whole, shown = greys(traced("blur", "breadth_first")), greys(traced("blur", schedule))
    assert np.corrcoef(whole[-6:].ravel(), shown[-6:].ravel())[0, 1] > 0.95
    assert (shown >= whole).sum() == pytest.approx(held, abs=20)


def test_a_boundary_condition_has_no_panel_and_recomputes_nothing():
    @harness.pipeline(size=(4,))
    def edged(width):
        x, twice, out = hl.Var("x"), hl.Func("twice"), hl.Func("out")
        clamped = hl.BoundaryConditions.repeat_edge(harness.image("src", hl.Int(32), (width,)))
        twice[x] = clamped[x] * 2
        out[x] = twice[x - 1] + twice[x + 1]
        return out

    run = harness.run(edged)
    (scene,) = film_of(run.trace, run.figures, harness.Style(), "gif").scenes
    assert [panel.func.name for panel in scene.panels] == ["src", "twice", "out"]
    assert scene.steps["recomputed"][-1] == run.figures.recomputed == 2


def test_a_stage_with_little_work_gets_a_share_of_the_film(read):
    (run,) = read(
        stores("before", box(90, 90)) + stores("table", box(12)) + stores("after", box(90, 90))
    )
    (scene,) = film_of(run.trace, run.figures, harness.Style(), "gif").scenes
    assert (scene.steps["funcs"] == run.trace.func("table").index).sum() >= 10


def test_a_scalar_table_does_not_take_over_the_film_of_wide_vectors(run):
    body = """
        f[x] = x * x
        g[x, y] = f[(x + y) % 2048]
        f.compute_root()
        g.vectorize(x, 64)
        return g
    """
    traced = run((1024, 128), body)
    table = traced.trace.func("f")
    assert traced.figures.funcs["f"].statements > traced.figures.statements / 3
    (scene,) = film_of(traced.trace, traced.figures, harness.Style(), "gif").scenes
    assert 0.1 < (scene.steps["funcs"] == table.index).any(axis=1).mean() < 0.25


def test_a_batch_with_channels_first_is_drawn_as_pictures_unless_axes_say_otherwise():
    @harness.pipeline(size=(3, 6, 5, 2))
    def batch(channels, width, height, count):
        (c, x, y, n), out = hl.vars("c x y n"), hl.Func("out")
        out[c, x, y, n] = c + x + y + n
        return out

    def drawn(*axes):
        (panel,) = lay_out(run.trace, run.figures, (1280, 720), axes=axes).panels
        return panel.columns, panel.rows, panel.channels, panel.shape.planes

    run = harness.run(batch)
    assert drawn() == (6, 5, 3, 2)
    assert drawn("y", "x") == (5, 6, 1, 6)
    assert drawn("3", "2", "0") == (2, 5, 3, 6)
    with pytest.raises(BadInput, match="no dimension 'z'"):
        drawn("x", "z")


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="--show needs Xvfb to be tested")
def test_show_plays_in_a_window(cli, tmp_path):
    (tmp_path / "a.txt").write_text(stores("f", box(2)))
    reading, writing = os.pipe()
    with subprocess.Popen(
        ["Xvfb", "-displayfd", str(writing), "-nolisten", "tcp"], pass_fds=[writing]
    ) as server:
        try:
            display = f":{os.read(reading, 16).decode().strip()}"
            assert (
                "no display" not in cli("render", "a.txt", "--show", env={"DISPLAY": display}).err
            )
        finally:
            server.terminate()
    assert "no display" in cli("render", "a.txt", "--show", env={"DISPLAY": display}).err
