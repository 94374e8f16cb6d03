"""Lays out random graphs of Funcs, and looks for anything that touches what it should not."""

import itertools
import random

import halide as hl
import numpy as np
import pytest

import harness
from harness.render.player.playback import diagrams_of
from harness.render.side_by_side import side_by_side
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph, ranked_alike
from harness.scene.grids import shape_of
from harness.scene.layout import lay_out, lay_out_tile
from harness.scene.panels import panels_of
from harness.trace.model import UNTYPED, TracedFunc


def overlap(a, b):
    return a.x < b.right and b.x < a.right and a.y < b.bottom and b.y < a.bottom


def random_trace(seed):
    """Each Func reads a few earlier ones, most of them near. Sizes, costs and names vary."""
    chance, lines, corners = random.Random(seed), [], {}
    for number in range(chance.choice([2, 4, 7, 12, 20, 35, 60])):
        name = f"{chance.choice(['f', 'blur_', 'a_pyramid_of_gaussians_at_level_'])}{number}"
        extents = [chance.choice([1, 2, 5, 30]) for _ in range(chance.choice([0, 1, 2, 2, 2, 3]))]
        earlier = [*corners]
        producers = {earlier[-1 - int(len(earlier) * chance.random() ** 3)] for _ in earlier[:3]}
        corners[name] = ", ".join(str(extent - 1) for extent in extents)
        for point in (", ".join("0" for _ in extents), *[corners[name]] * chance.randint(1, 30)):
            lines += [f"Load {each}.0({corners[each]}) = 1" for each in sorted(producers)]
            lines.append(f"Store {name}.0({point}) = 1")
    return "\n".join([*lines, ""])


def pixels_along(corners):
    return np.concatenate(
        [
            np.linspace(a, b, 2 + int(np.hypot(*np.subtract(a, b))))
            for a, b in itertools.pairwise(corners)
        ]
    )


def inside(points, rect):
    xs, ys = points.T
    return ((rect.x <= xs) & (xs < rect.right) & (rect.y <= ys) & (ys < rect.bottom)).any()


def check(diagram):
    labels = [label.rect for box in diagram.boxes for label in box.labels]
    planes = [plane for box in diagram.boxes for plane in box.planes]
    assert not any(overlap(a, b) for a, b in itertools.combinations(labels + planes, 2))
    assert min(label.size for box in diagram.boxes for label in box.labels) >= 11
    assert min(min(plane.width, plane.height) for plane in planes) >= 12

    bodies = {box.node.func.index: box.body for box in diagram.boxes}
    level = {}
    for route in diagram.arrows:
        points = pixels_along(route.corners)
        assert not any(inside(points, rect.grown(1)) for rect in labels + planes)
        assert inside(points[:1], bodies[route.producer].grown(8))
        assert inside(points[-1:], bodies[route.consumer].grown(8))
        # Two producers' arrows may cross, but must never run along each other.
        for (x0, y0), (x1, y1) in itertools.pairwise(route.corners):
            if x0 == x1 or y0 == y1:
                stretch = Rect(min(x0, x1), min(y0, y1), abs(x1 - x0) + 1, abs(y1 - y0) + 1)
                level[stretch] = route.producer, y0 == y1
    for (a, first), (b, second) in itertools.combinations(level.items(), 2):
        assert first[0] == second[0] or first[1] != second[1] or not overlap(a, b)


@pytest.mark.parametrize("seed", range(24))
def test_no_label_touches_another_or_an_arrow(seed, read):
    (run,) = read(random_trace(seed))
    graph = FuncGraph(run.trace, run.figures)
    costliest = int(np.argmax(graph.shares))
    film = lay_out(run.trace, run.figures, (1280, 720))
    tile = lay_out_tile(graph, [], Rect(0, 0, 628, 280), titled=True)
    assert not any(overlap(film.diagram.bounds, card.box) for card in film.cards)
    for diagram, size in ((film.diagram, (1280, 720)), (tile, (628, 280))):
        check(diagram)
        bounds, panels = diagram.bounds, panels_of(diagram)
        assert min(bounds[:2]) >= 0 and bounds.right <= size[0] and bounds.bottom <= size[1]
        assert costliest in [panel.func.index for panel in panels]
        assert len(panels) + diagram.hidden == len(run.trace.funcs)

    player = diagrams_of(graph, graph.ranked, 100_000)
    assert len(player.whole.boxes) == len(run.trace.funcs)
    for diagram in (player.whole, *player.overviews, *player.around[costliest]):
        check(diagram)


def layout_of(read, *funcs):
    """Each is a name and its extents, and reads the one before."""
    lines = []
    for name, *extents in funcs:
        lines += [line.replace("Store", "Load") for line in lines[-1:]]
        for point in itertools.product(*(range(0, e, max(e // 20, 1)) for e in extents)):
            lines.append(f"Store {name}.0({', '.join(map(str, point))}) = 1")
        lines.append(f"Store {name}.0({', '.join(str(e - 1) for e in extents)}) = 1")
    (run,) = read("\n".join([*lines, ""]))
    return lay_out(run.trace, run.figures, (1280, 720))


def test_only_small_cells_are_stretched_to_save_a_panel_from_being_a_sliver(read):
    wide, tall = layout_of(read, ("wide", 900, 40), ("tall", 40, 900)).panels
    for length, breadth in (wide.box.plane, tall.box.plane[::-1]):
        assert length > 200 and breadth >= min(length // 2, 240)
    (row,) = layout_of(read, ("row", 32, 2)).panels
    assert row.box.plane[0] == 16 * row.box.plane[1]


def test_small_planes_line_up_by_their_dimension_and_share_a_label(read):
    (grid,) = layout_of(read, ("grid", 4, 30, 14, 2)).panels
    assert len({plane.x for plane in grid.box.planes}) in (7, 14)
    assert "d2=0..13 d3=0..1" in [label.text for label in grid.box.labels]


def test_a_short_loop_nest_gets_a_short_card_and_leaves_the_width_to_the_panels():
    for name, schedule, wide in (("vector_add", "vectorized", True), ("blur", "tiled", False)):
        run = harness.run(name, schedule)
        layout = lay_out(run.trace, run.figures, (1280, 720))
        (source, nest), bounds = layout.cards, layout.diagram.bounds
        assert nest.rows == len(nest.block.lines) and not source.scrolls
        boxes = source.box, nest.box, bounds
        assert not any(overlap(a, b) for a, b in itertools.combinations(boxes, 2))
        assert (bounds.width > 1100) == wide


@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080)])
def test_a_card_is_wide_enough_for_a_short_line_of_source(size):
    run = harness.run("gradient", "tiled")
    source, _ = lay_out(run.trace, run.figures, size).cards
    assert source.block.wrapped(source.columns) == source.block.lines


def test_a_tensor_is_drawn_with_its_many_channels_across():
    func = TracedFunc(
        0, "conv", types=[UNTYPED], bounds=[(0, 63), (0, 4), (0, 3), (0, 1)], cells=2560
    )
    shape = shape_of(func, ["c", "x", "y", "n"])
    assert (shape.extents, shape.planes) == ((64, 5), 8)
    assert [each.step for each in shape.sliced] == [1, 1]


def test_a_root_func_ranks_for_all_that_is_computed_inside_it(run):
    body = """
        steps = [hl.Func(f"step_{n}") for n in range(3)]
        steps[0][x] = x
        for a, b in zip(steps, steps[1:]): b[x] = a[x] + a[x + 1] + a[x + 2]
        f[x] = steps[2][x]
        g[x] = f[x]
        f.compute_root()
        for step in steps: step.compute_at(f, x)
        return g
    """
    traced = run((8,), body)
    graph = FuncGraph(traced.trace, traced.figures)
    assert [traced.trace.funcs[at].name for at in graph.ranked[:3]] == ["step_1", "g", "f"]


def test_schedules_side_by_side_hide_funcs_in_one_order():
    runs = [harness.run("unsharp", name) for name in ("breadth_first", "prefetched")]
    graphs = [FuncGraph(run.trace, run.figures) for run in runs]
    assert graphs[0].ranked_names != graphs[1].ranked_names
    assert ranked_alike(graphs) == [["sharp", "src", "gray", "detail", "blur_y"]] * 2
    style = harness.Style(frame_size=(700, 260))  # Too low for one above the other.
    film = side_by_side([(run.trace, run.figures, style) for run in runs], style, "png")
    first, second = ({panel.func.name for panel in scene.panels} for scene in film.scenes)
    assert first == second < {*graphs[0].ranked_names}


def test_a_film_of_many_panels_has_its_code_where_they_leave_room():
    @harness.pipeline(size=(8, 24))
    def corners():
        (x, y), src = hl.vars("x y"), harness.image("src", hl.Float(32), (8, 24))

        def stage(name, *sources):
            func = hl.Func(name)
            func[x, y] = sum(each[x, y] * 3 for each in sources)
            return func

        gray = stage("gray", src)
        across, down = stage("Ix", gray), stage("Iy", gray)
        pairs = {"xx": [across], "yy": [down], "xy": [across, down]}
        xx, yy, xy = (stage(f"S{k}", stage(f"I{k}", *each)) for k, each in pairs.items())
        gray.compute_root()
        return stage("out", stage("det", xx, yy, xy), stage("trace", xx, yy))

    run = harness.run(corners)
    layout = lay_out(run.trace, run.figures, (1280, 720))
    assert len(layout.panels) == 13 and layout.cards
    assert not any(overlap(b.rect, c.box) for b in layout.diagram.boxes for c in layout.cards)
