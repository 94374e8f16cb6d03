"""Lays out random graphs of Funcs, and looks for anything that touches what it should not."""

import itertools
import random

import numpy as np
import pytest

from harness.render.player.diagrams import diagrams_of
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph
from harness.scene.layout import lay_out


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
    assert not any(a.overlaps(b) for a, b in itertools.combinations(labels + planes, 2))
    assert min(label.size for box in diagram.boxes for label in box.labels) >= 11
    assert min(min(plane.width, plane.height) for plane in planes) >= 12

    bodies = {box.node.func.index: box.body for box in diagram.boxes}
    level = {}
    for route in diagram.routes:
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
        assert first[0] == second[0] or first[1] != second[1] or not a.overlaps(b)


@pytest.mark.parametrize("seed", range(24))
def test_no_label_touches_another_or_an_arrow(seed, read):
    (run,) = read(random_trace(seed))
    graph = FuncGraph(run.trace, run.figures)
    costliest = int(np.argmax(graph.shares))
    for size, chrome in (((1280, 720), "full"), ((628, 280), "compact")):
        layout = lay_out(run.trace, run.figures, size, chrome)
        check(layout.diagram)
        bounds = layout.diagram.bounds
        assert min(bounds[:2]) >= 0 and bounds.right <= size[0] and bounds.bottom <= size[1]
        assert not any(bounds.overlaps(card.box) for card in layout.cards)
        assert costliest in [panel.func.index for panel in layout.panels]
        assert len(layout.panels) + layout.diagram.folded == len(run.trace.funcs)

    player = diagrams_of(graph, graph.ranked, 100_000)
    assert len(player.whole.boxes) == len(run.trace.funcs)
    for diagram in (player.whole, *player.overviews, *player.neighbourhoods[costliest]):
        check(diagram)
