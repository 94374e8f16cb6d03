"""One traced run: its figures, and its animation in any format."""

from __future__ import annotations

import base64
import importlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from harness.errors import unknown_name
from harness.files import PathLike, file_name
from harness.scene.style import Style, format_of

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.render.films import OnFrame
    from harness.trace.model import Trace


_Number = TypeVar("_Number")


@dataclass
class Run:
    """One traced run of a pipeline."""

    trace: Trace
    cache: int | None = None
    """The bytes of the simulated cache, if not the pipeline's own."""
    outputs: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def drawable(self) -> bool:
        return any(func.cells for func in self.trace.funcs)

    @cached_property
    def figures(self) -> Figures:
        from harness.analysis.measuring import measure

        return measure(self.trace, self.cache)

    def save(
        self,
        *paths: PathLike,
        style: Style | None = None,
        on_frame: OnFrame | None = None,
    ) -> None:
        """Write the animation to each path, as a GIF, MP4, PNG or HTML page by its ending."""
        style = style or Style()
        files = [Path(path) for path in paths]
        pages = [path for path in files if format_of(path) == "html"]
        if films := [path for path in files if path not in pages]:
            from harness.render.films import film_of, save_films

            save_films(films, partial(film_of, self.trace, self.figures, style), on_frame)
        for page in pages:
            from harness.render.player import write_player

            write_player(page, [(self.trace, self.figures)], style)

    def show(self, style: Style | None = None) -> bool:
        """Play the animation in a window. Returns False if there is no display."""
        from harness.render import window
        from harness.render.films import film_of

        if not window.has_display():
            return False
        film = film_of(self.trace, self.figures, style or Style(), "gif")
        window.play(f"halide-viz: {file_name(self.trace.name)}", film.frames, film.pace)
        return True

    def _repr_html_(self) -> str:
        return inline_gif(self.save)

    def __repr__(self) -> str:
        return f"<Run of {self.figures.title}>"


def inline_gif(save: Callable[[Path], object]) -> str:
    """An <img> for a notebook, of the GIF that `save` writes."""
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "inline.gif"))
        data = base64.b64encode(Path(folder, "inline.gif").read_bytes()).decode()
    return f'<img alt="Animation" style="max-width:100%" src="data:image/gif;base64,{data}">'


def prepare_to_draw(formats: Sequence[str]) -> None:
    """Import what these formats need now, while a worker compiles."""
    importlib.import_module("harness.analysis.measuring")
    for format in formats:
        importlib.import_module(f"harness.render.{'player' if format == 'html' else 'films'}")
    if "png" in formats:
        importlib.import_module("imageio.v3")
        importlib.import_module("PIL.Image").init()


def with_styles(
    runs: Sequence[tuple[Run, _Number]], style: Style
) -> list[tuple[Run, Style, _Number]]:
    """The runs that have any of the style's Funcs, each with a style that names only its own."""
    known = dict.fromkeys(func.name for run, _ in runs for func in run.trace.funcs)
    for name in style.funcs:
        if name not in known:
            raise unknown_name("Func", name, known)
    styled = [
        (
            run,
            replace(style, funcs=[f.name for f in run.trace.funcs if f.name in style.funcs]),
            number,
        )
        for run, number in runs
    ]
    return [(run, own, number) for run, own, number in styled if own.funcs or not style.funcs]
