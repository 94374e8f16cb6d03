"""Leads arrows through the gaps between panels, so that none crosses one."""

from __future__ import annotations

from harness.scene.geometry import Pixel
from harness.scene.packing import Packing, Placed, are_neighbours


def route(packing: Packing, arrows: list[tuple[int, int]]) -> list[list[Pixel]]:
    """The corners of each arrow, from producer to consumer."""
    placed, gutter, channel = packing.placed, packing.metrics.gutter, packing.metrics.channel
    margin = min((each.column.x for each in placed), default=0) - gutter // 2
    routes = []
    for producer, consumer in arrows:
        source, target = placed[producer], placed[consumer]
        # Each producer keeps to a lane of its own, so that arrows can be followed.
        lane = (producer % 3 - 1) * max(channel // 6, 2)
        start = source.body.right + 4, source.body.y + source.body.height // 2
        end = target.body.x - 4, target.body.y + target.body.height // 2
        leaving, entering = source.column.right + gutter // 5, target.column.x - gutter // 2 - 2
        if are_neighbours(source, target, placed):
            top, bottom = (
                max(source.body.y, target.body.y),
                min(source.body.bottom, target.body.bottom),
            )
            if bottom - top > channel // 2:
                level = _shared_level(source, placed)
                level = level if top < level - 3 < level + 3 < bottom else (top + bottom) // 2
                routes.append([(start[0], level), (end[0], level)])
            else:
                routes.append([start, (entering, start[1]), (entering, end[1]), end])
            continue
        # From low down, so that it is not taken for an arrow to the next panel.
        start = start[0], source.body.bottom - source.body.height // 6
        below = source.column.bottom + channel // 2 + lane
        above = target.column.y - channel // 2 + lane
        between = [(leaving, below), (entering, below)]
        if target.column.y != source.column.y and abs(above - below) > channel // 2:
            between = [
                (leaving, below),
                (margin + lane, below),
                (margin + lane, above),
                (entering, above),
            ]
        routes.append([start, (leaving, start[1]), *between, (entering, end[1]), end])
    return routes


def _shared_level(source: Placed, placed: list[Placed]) -> int:
    """The middle of what a row's nodes have in common, so that its arrows line up."""
    row = [each.body for each in placed if each.column.y == source.column.y]
    return (max(body.y for body in row) + min(body.bottom for body in row)) // 2
