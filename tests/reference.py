"""A slow, obvious reading of a trace: one Python object per value, and dictionaries.

What the events do not say comes from the drawn case and from Halide alone, never from our notes.
"""

import math
import re
import struct
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from itertools import groupby

KINDS = [
    *("Load", "Store", "Begin realization", "End realization", "Produce", "End produce"),
    *("Consume", "End consume", "Begin pipeline", "End pipeline", "Tag"),
]


@dataclass(frozen=True)
class Event:
    kind: str
    func: str
    element: int
    points: tuple
    """A tuple of coordinates for each lane."""
    values: tuple
    """As text or as bytes."""
    tag: str


@dataclass
class Func:
    """What is known of a Func or an input without the trace."""

    bytes: int
    inlined: bool = False
    is_input: bool = False
    memoized: bool = False
    layout: list | None = None
    """The min and stride of each dimension of an input or output."""
    order: list = field(default_factory=list)
    """The dimensions of any other, innermost first."""
    extents: list = field(default_factory=list)
    """Of each dimension. One that is not a constant is 0."""
    lanes: int = 1
    ring: int = 1


def plain(name):
    return name.partition("$")[0]


def _lanes(numbers, lanes):
    return tuple(tuple(numbers[lane::lanes]) for lane in range(lanes))


def read_text(data):
    pattern = rf"({'|'.join(KINDS)}) (.+?)\.(\d+)\((.*?)\)(?: = (.*?))?(?: tag = \"(.*)\")?"
    for line in data.decode().splitlines():
        kind, func, element, coordinates, values, tag = re.fullmatch(pattern, line).groups("")
        lanes = coordinates.split(">")[0].count(",") + 1 if "<" in coordinates else 1
        points = _lanes([*map(int, re.findall(r"-?\d+", coordinates))], lanes)
        values = tuple(re.findall(r"[^<>, ]+", values))
        yield Event(kind, plain(func), int(element), points, values, tag)


def read_packets(data):
    at = 0
    while at < len(data):
        size, _, _, bits, lanes, kind, _, element, count = struct.unpack_from(
            "<IiBBHiiii", data, at
        )
        body = f"<{count}i" + f"{bits // 8}s" * lanes
        numbers = struct.unpack_from(body, data, at + 28)
        names = data[at + 28 + struct.calcsize(body) : at + size]
        func, tag, *_ = names.decode(errors="replace").split("\0")
        points = _lanes(numbers[:count], lanes or 1)
        yield Event(KINDS[kind], plain(func), element, points, numbers[count:], tag)
        at += size


def inside(point, box):
    return all(
        0 <= at - low < extent for at, low, extent in zip(point, box[::2], box[1::2], strict=True)
    )


def unmasked(events, stages):
    """The events with each predicated vector once, and only the lanes that the schedule keeps."""
    kept, loads, boxes = [], [], {}
    for event, repeats in groupby(events):
        copies, stage = len(list(repeats)), stages.get(event.func)
        if event.kind == "Load" or event.tag.startswith("inlined"):
            loads += [event] * copies
            continue
        if " stage " in event.tag or event.tag.endswith(" kept"):
            if " stage " in event.tag and all(point[-1:] == (0,) for point in event.points):
                kept, loads = kept + loads, []
            kept.append(event)
            continue
        if event.kind == "Produce":
            boxes[event.func] = event.points
        if event.kind == "Store" and stage and stage.masked and len(event.points) > 1:
            live = _live_lanes(event.points, boxes[event.func], stage.tile_width or 2**31)
            if stage.masked == "PredicateStores":
                event, copies = _only(event, live), 1
            else:
                # A load that Halide has hoisted out of the predicate comes only once.
                loads = [_only(load, live) for load in _without_repeats(loads, len(live))]
        kept += [*loads, *[event] * copies]
        loads = []
    return kept


def _live_lanes(points, boxes, tile_width):
    """Within a consumer's vector there is a box for each of its lanes."""
    width, live = max(len(points) // len(boxes), 1), []
    for at, point in enumerate(points):
        box, first = boxes[at // width], points[at - at % width]
        same_tile = (point[0] - box[0]) // tile_width == (first[0] - box[0]) // tile_width
        live += [at] * (inside(point, box) and same_tile)
    return live


def _without_repeats(loads, live):
    waiting = [*loads]
    while waiting:
        copies, load = waiting.count(waiting[0]), waiting.pop(0)
        for _ in range(live - 1 if copies % live == 0 else 0):
            waiting.remove(load)
        yield load


def _only(event, lanes):
    if len(event.points) == 1:
        return event
    points, values = (tuple(each[at] for at in lanes) for each in (event.points, event.values))
    return Event(event.kind, event.func, event.element, points, values, event.tag)


def quantile(distances, share):
    """By nearest rank, to twelve binary digits."""
    if not distances:
        return None
    distance = sorted(distances)[math.ceil(share * len(distances) / 100) - 1]
    dropped = max(distance.bit_length() - 12, 0)
    return distance >> dropped << dropped


class Reading:
    """Replays a run. `stale` lists the loads that did not carry the value stored last."""

    def __init__(self, events, funcs, output, cache_bytes):
        self.counts = defaultdict(Counter)
        self.touched, self.stored = defaultdict(set), defaultdict(set)
        self.distances = defaultdict(list)
        self.memory, self.evaluated = defaultdict(dict), defaultdict(Counter)
        self.edges, self.stale, self.lanes_unknown = Counter(), [], set()
        self.tasks = self.serial = self.shared = self.room = 0
        self._funcs = funcs
        self._stages, self._copies, self._realizations = Counter(), Counter(), Counter()
        self._boxes, self._cache, self._lines = {}, OrderedDict(), cache_bytes // 64
        self._clock, self._pure, self._pending, self._open, self._loops = (
            0,
            set(),
            [],
            [],
            defaultdict(list),
        )
        for event in events:
            self._take(event)
        self.counts[output]["used"] += sum(not used for _, _, used in self.memory[output].values())

    def _take(self, event):
        if event.kind == "Begin realization":
            self._boxes[event.func] = event.points[0]
            self._realizations[event.func] += 1
            if not self._funcs[event.func].memoized:
                self.memory[event.func].clear()
        elif event.kind == "Produce":
            self._copies[event.func] = len(event.points)
        elif re.match(r"halide-viz/\d+ stage ", event.tag):
            self._stages[event.func] = int(event.tag.split()[2])
            self._settle(event.func)  # No store follows where every lane is masked.
        elif event.tag.startswith("inlined"):
            for point in event.points:
                self.evaluated[event.func][event.element, point] += 1
        elif event.tag.endswith(" task"):
            self.tasks += 1
            self._open.append((event.points[0][1], self._clock))
        elif event.tag.endswith(" end-task"):
            extent, began = self._open.pop()
            sizes = self._loops[len(self._open)]
            sizes.append(self._clock - began)
            if len(sizes) == extent:
                self.shared, self.room = self.shared + sum(sizes), self.room + extent * max(sizes)
                sizes.clear()
        elif event.kind in ("Load", "Store"):
            private = self._funcs[event.func].lanes > 1
            if private and len(event.points) % self._copies[event.func]:
                self.lanes_unknown.add(event.func)
            for lane, (point, value) in enumerate(zip(event.points, event.values, strict=True)):
                self._lane = private * lane * self._copies[event.func] // len(event.points)
                self._clock += 1
                self.serial += not self._open
                self.touched[event.func].add(point)
                self._touch_cache(event, point)
                (self._load if event.kind == "Load" else self._store)(event, point, value)

    def _load(self, event, point, value):
        self.counts[event.func]["loads"] += 1
        self._pending.append(event.func)
        if held := self.memory[event.func].get((event.element, point, self._lane)):
            stored, stored_at, used = held
            self.counts[event.func]["used"] += not used
            self.distances[event.func].append(self._clock - stored_at)
            self.memory[event.func][event.element, point, self._lane] = stored, stored_at, True
            if stored != value:
                self.stale.append((event.func, point))

    def _store(self, event, point, value):
        counts, cell = self.counts[event.func], (event.func, event.element, point)
        counts["stores"] += 1
        if self._stages[event.func]:
            counts["updates"] += 1
        else:
            counts["recomputed"] += cell in self._pure
            self._pure.add(cell)
        self.stored[event.func].add(point)
        self.memory[event.func][event.element, point, self._lane] = value, self._clock, False
        self._settle(event.func)

    def _settle(self, consumer):
        self.edges.update((producer, consumer) for producer in self._pending)
        self._pending = []

    def _touch_cache(self, event, point):
        func = self._funcs[event.func]
        if func.layout:
            parts = zip(point, func.layout, strict=True)
            offset = sum((at - low) * stride for at, (low, stride) in parts)
        else:
            box = self._boxes[event.func]
            offset = (self._realizations[event.func] - 1) % func.ring
            for dimension in reversed(func.order):
                low, needed = box[2 * dimension : 2 * dimension + 2]
                extent = func.extents[dimension] or needed
                index = point[dimension] % extent if extent < needed else point[dimension] - low
                offset = offset * extent + index
            offset = offset * func.lanes + self._lane
        line = event.func, event.element, func.bytes * offset // 64
        self.counts[event.func]["misses"] += line not in self._cache
        self._cache[line] = None
        self._cache.move_to_end(line)
        if len(self._cache) > self._lines:
            self._cache.popitem(last=False)

    def figures(self, func, ordered):
        """Without an order, only those that do not depend on one."""
        if self._funcs[func].inlined:
            counts = self.evaluated[func]
            points = {point for _, point in counts}
            return {
                "calls": counts.total(),
                "points": len(points),
                "recomputed": counts.total() - len(counts),
                "bounds": _bounds(points),
            }
        counts, points = self.counts[func], self.touched[func]
        figures = {
            "stores": counts["stores"],
            "loads": counts["loads"],
            "points": len(points if self._funcs[func].is_input else self.stored[func]),
            "recomputed": counts["recomputed"],
            "updates": counts["updates"],
            "bounds": _bounds(points),
        }
        in_order = {
            "unused": counts["stores"] - counts["used"] if counts["stores"] else None,
            "cache_misses": counts["misses"],
            "median": quantile(self.distances[func], 50),
            "p95": quantile(self.distances[func], 95),
        }
        if self.lanes_unknown:
            in_order |= dict.fromkeys(in_order if func in self.lanes_unknown else ["cache_misses"])
        return figures | in_order if ordered else figures


def _bounds(points):
    return [(min(axis), max(axis)) for axis in zip(*points, strict=True)] or None
