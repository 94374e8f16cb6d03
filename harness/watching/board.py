"""What the page shows around the player: the schedules, and what the last edit did."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from harness import wording
from harness.analysis.figure_table import Figure, Use, columns_for
from harness.analysis.figures import Figures
from harness.runs.timing import Timing, contenders

_NOTABLE = 0.01


@dataclass
class Results:
    """One schedule's. Each is None until it has arrived."""

    small: Figures | None = None
    timing: Timing | None = None
    real: Figures | None = None

    def over(self, earlier: Results) -> Results:
        """The newest of each, where a save has cancelled some."""
        return Results(
            self.small or earlier.small, self.timing or earlier.timing, self.real or earlier.real
        )


class Cell(NamedTuple):
    now: str
    was: str = ""
    """Empty where it is unchanged."""
    way: str = ""
    """"better" or "worse", where one way is sure to be."""


@dataclass
class Board:
    title: str
    schedules: list[str] = field(default_factory=list)
    shown: str = ""
    doing: str = ""
    error: str = ""
    picture: int = 0
    """The number of the last good player."""
    picture_is_old: bool = False
    """The error came before a new one was drawn."""
    now: Results = field(default_factory=Results)
    before: Results = field(default_factory=Results)

    @property
    def _pending(self) -> str:
        return "…" if self.doing else wording.UNKNOWN

    @property
    def columns(self) -> list[Figure]:
        known = [self.now.small, self.now.real, self.before.small]
        return columns_for(Use.LESSON | Use.REAL_LESSON, filter(None, known))

    @property
    def rows(self) -> list[tuple[str, list[Cell]]]:
        """Each starts with the size that it holds at, and then the time."""
        now, before = self.now, self.before
        return [
            ("picture", self._cells(now.small, before.small, Cell(""))),
            ("real", self._cells(now.real, before.real, self._time())),
        ]

    def _cells(self, now: Figures | None, before: Figures | None, time: Cell) -> list[Cell]:
        if now is None:
            return [Cell(self._pending), time, *[Cell("")] * len(self.columns)]
        size, old_size = _size(now), _size(before or now)
        # Counts of different sizes would only mislead.
        before = before if before and size == old_size else now
        changes = (_change(figure, now, before) for figure in self.columns)
        return [Cell(size, old_size if old_size != size else ""), time, *changes]

    def _time(self) -> Cell:
        now, before = self.now.timing, self.before.timing
        if now is None:
            return Cell(self._pending)
        text = wording.duration(now.median)
        if before is None or before.size != now.size:
            return Cell(text)
        way = "better" if now.median < before.median else "worse"
        unsure = len(contenders([now, before])) > 1
        return Cell(text, wording.duration(before.median), "" if unsure else way)


def _size(figures: Figures) -> str:
    return wording.shape(figures.full_size or figures.size or ())


def _change(figure: Figure, now: Figures, before: Figures) -> Cell:
    new, old = figure.value(now), figure.value(before)
    if figure.spell(new) == figure.spell(old):
        return Cell(figure.spell(new))
    way = ""
    if figure.surely_better and None not in (new, old) and abs(new - old) > _NOTABLE * old:
        way = "better" if (new < old) == (figure.better == "lower") else "worse"
    return Cell(figure.spell(new), figure.spell(old), way)
