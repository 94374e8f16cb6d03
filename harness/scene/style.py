"""The options that shape a picture, and the pace that follows from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness import wording
from harness.errors import BadInput, LimitPassed, unknown_name
from harness.limits import MAX_FRAME_SIZE, MAX_FRAMES, MIN_FRAME_SIZE
from harness.scene.theme import THEMES, VIEWS

FORMATS = ("gif", "mp4", "png", "html")
HOLD_SECONDS = 2
_PLAY_SECONDS = 11
DEFAULT_STEPS = 220


@dataclass(frozen=True)
class Style:
    frame_size: tuple[int, int] = (1280, 720)
    frames: int | None = None
    """How many frames the file has. By default one per store, up to what fits in 11 seconds."""
    theme: str = "dark"
    view: str = "values"
    funcs: Sequence[str] = ()
    """The Funcs to draw. By default all, or the costliest where they are too many."""
    font: Path | None = None
    """A TrueType font for all text, for scripts that the built-in ones lack."""
    axes: Sequence[str] = ()
    """The dimensions to draw across, down and as colour, each by its Var's name or its number."""

    def __post_init__(self) -> None:
        if self.theme not in THEMES:
            raise unknown_name("theme", self.theme, THEMES)
        if self.view not in VIEWS:
            raise unknown_name("view", self.view, VIEWS)
        if self.frames is not None and not 1 <= self.frames <= MAX_FRAMES:
            raise LimitPassed(f"--frames must be from 1 to the limit of {MAX_FRAMES:,}.")
        sides = zip(MIN_FRAME_SIZE, self.frame_size, MAX_FRAME_SIZE, strict=False)
        if len(self.frame_size) != 2 or not all(low <= side <= high for low, side, high in sides):
            raise LimitPassed(
                f"--frame-size must be within the limits of {wording.shape(MIN_FRAME_SIZE)} and "
                f"{wording.shape(MAX_FRAME_SIZE)}."
            )
        if self.axes and not 2 <= len(set(self.axes)) == len(self.axes) <= 3:
            raise BadInput("--axes takes two or three different dimensions, as in x,y or x,y,c.")
        if self.font is not None and not Path(self.font).is_file():
            raise BadInput(f"There is no font file {self.font}.")


def format_of(path: Path) -> str:
    format = path.suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise BadInput(f"Cannot tell the format of {path}: end it in .{', .'.join(FORMATS)}.")
    return format


class Pace(NamedTuple):
    """A film is a frame before the first step, one for each step, and one after the last."""

    steps: int
    frames: int
    """Fewer than `steps + 2` only where fewer than three were asked for."""
    hundredths: int
    """Of a second per frame, which is how a GIF counts."""
    repeats: int
    """Further copies of the last frame, in a format that cannot just hold it."""

    @property
    def steps_shown(self) -> list[int]:
        """All of them, unless there is only room for the last, or the first and the last."""
        return [*range(self.frames - 1), self.steps + 1]


def pace_of(ticks: int, frames: int | None, format: str) -> Pace:
    """A PNG is just the last frame."""
    frames, repeating = 1 if format == "png" else frames, format == "mp4"
    if frames is None:
        steps = min(ticks, DEFAULT_STEPS)
        hundredths = min(round(100 * _PLAY_SECONDS / steps), 50)
        repeats = round(100 * HOLD_SECONDS / hundredths) - 1 if repeating else 0
        return Pace(steps, steps + 2, hundredths, repeats)
    seconds = _PLAY_SECONDS + HOLD_SECONDS * repeating
    # Browsers slow down a GIF whose frames last under two hundredths.
    hundredths = min(max(round(100 * seconds / frames), 2), 50)
    repeats = min(round(100 * HOLD_SECONDS / hundredths) - 1, frames // 5) if repeating else 0
    return Pace(max(frames - repeats - 2, 1), frames - repeats, hundredths, repeats)
