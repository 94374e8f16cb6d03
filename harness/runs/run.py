"""One run, traced just now or read from a file: its figures, and its animation in any format."""

from __future__ import annotations

import base64
import importlib
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import BadInput, HarnessError, InternalError, unknown_name
from harness.files import PathLike, file_name
from harness.limits import Limits
from harness.scene.style import Style, format_of
from harness.spec.origin import Origin, VariantRef

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.native import Array
    from harness.render.films import OnFrame
    from harness.schedule.machine_code import MachineCode
    from harness.trace.model import Trace
    from harness.trace.runs import Runs

_NO_VARIANT = VariantRef(Origin(), "")


@dataclass(eq=False, repr=False)
class Run:
    """One run of a pipeline. One that failed midway has both a trace and an error."""

    _trace: Trace | None
    cache: int | None = None
    """The bytes of the simulated cache, if not the pipeline's own."""
    variant: VariantRef = _NO_VARIANT
    """What was traced. It is empty for a saved trace or a recorded program."""
    number: int | None = None
    """Its place in a trace or program that has several."""
    error: HarnessError | None = None
    outputs: dict[str, Array] = field(default_factory=dict)
    files_read: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Those that a command wrote for it."""
    real: Figures | None = None
    """Its figures at the real size, if those were asked for."""
    machine_code: Future[MachineCode | None] | None = None
    """For its page, if it has no `real`. A worker compiles it while the films are drawn."""

    @property
    def trace(self) -> Trace:
        """Raises the run's error if it failed before its first event."""
        if self._trace is None:
            raise self.error or InternalError("A run has neither a trace nor an error.")
        return self._trace

    @property
    def drawable(self) -> bool:
        return self._trace is not None and any(func.cells for func in self._trace.funcs)

    @property
    def title(self) -> str:
        title = self.variant.title if self.variant.name else self.figures.title
        if self._trace and self._trace.note.place:
            title += f", {self._trace.note.place}"
        return title if self.number is None else f"{self.number}: {title}"

    @cached_property
    def figures(self) -> Figures:
        """What was measured. All is unknown where the pipeline failed before it did anything."""
        from harness.analysis.figures import Figures
        from harness.analysis.measuring import measure

        if self.error and not self.drawable:
            return Figures(self.variant.pipeline, self.variant.name, None, False, [str(self.error)])
        return measure(self.trace, self.cache)

    def as_json(self) -> dict[str, Any]:
        import msgspec

        document: dict[str, Any] = msgspec.to_builtins(self.figures)
        if self.real:
            document["real"] = msgspec.to_builtins(self.real)
        if self.number is not None:
            document["run"] = self.number
        document["error"] = None if self.error is None else str(self.error)
        document["files"] = [str(path) for path in self.files]
        return document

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
        trace, figures = self.trace, self.figures

        def write_pages() -> None:
            for page in pages:
                from harness.render.player import write_player

                code = self.machine_code.result() if self.machine_code else self.real
                write_player(page, [(trace, figures)], style, codes=[code])

        with ThreadPoolExecutor(1) as thread:
            written = thread.submit(write_pages)
            if films := [path for path in files if path not in pages]:
                from harness.render.films import film_of, save_films

                save_films(films, partial(film_of, trace, figures, style), on_frame)
            written.result()

    def show(self, style: Style | None = None) -> bool:
        """Play the animation in a window. Returns False if there is no display."""
        from harness.render.films import film_of, has_display, play

        if not has_display():
            return False
        film = film_of(self.trace, self.figures, style or Style(), "gif")
        play(f"halide-viz: {file_name(self.trace.name)}", film)
        return True

    def _repr_html_(self) -> str:
        return f"{inline_gif(self.save)}{self.figures._repr_html_()}"

    def __repr__(self) -> str:
        return f"<Run of {self.title}>"


def load(
    path: PathLike,
    *,
    run: int | None = None,
    cache: int | None = None,
    limits: Limits | None = None,
) -> list[Run]:
    """The runs of a saved trace, text or binary, or only the one of this number, from 1."""
    return [Run(trace, cache) for trace in read_file(path, limits or Limits(), run).traces]


def read_file(
    path: PathLike, limits: Limits, only: int | None, on_read: Callable[[int], None] | None = None
) -> Runs:
    """`-` is standard input. Raises BadInput where there is no run to return."""
    from harness.trace.runs import read_runs

    name = "Standard input" if path == "-" else os.fspath(path)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
            if os.fstat(stream.fileno()).st_size > limits.trace_bytes:
                raise limits.too_many_bytes()
            runs = read_runs(stream, limits, only, on_read)
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from error
    except BadInput as error:
        raise type(error)(f"{name}: {error}") from error
    if not runs.count:
        hint = "A trace has lines such as 'Store f.0(1, 2) = 3', or is what HL_TRACE_FILE holds."
        raise BadInput(f"{name} holds no trace events. {' '.join(runs.gaps) or hint}")
    if not runs.traces:
        raise BadInput(f"There is no run {only}: {name} holds {runs.count}.")
    return runs


def inline_gif(save: Callable[[Path], object]) -> str:
    """An <img> for a notebook, of the GIF that `save` writes."""
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "inline.gif"))
        data = base64.b64encode(Path(folder, "inline.gif").read_bytes()).decode()
    return f'<img alt="Animation" style="max-width:100%" src="data:image/gif;base64,{data}">'


def prepare_to_draw(formats: Sequence[str]) -> None:
    """Load what these formats need now, while a worker compiles or a trace is read."""
    from harness.native.usual_kernels import preload_kernels

    for module in ("trace.runs", "analysis.measuring"):
        importlib.import_module(f"harness.{module}")
    for format in formats:
        importlib.import_module(f"harness.render.{'player' if format == 'html' else 'films'}")
    preload_kernels()
    if "mp4" in formats:
        importlib.import_module("harness.render.encoding").find_ffmpeg()
    if "png" in formats:
        importlib.import_module("imageio.v3")
        importlib.import_module("PIL.Image").init()


def with_styles(runs: Sequence[Run], style: Style) -> list[tuple[Run, Style]]:
    """The runs that have any of the style's Funcs, each with a style that names only those."""
    known = dict.fromkeys(func.name for run in runs for func in run.trace.funcs)
    for name in style.funcs:
        if name not in known:
            raise unknown_name("Func", name, known)
    styled = []
    for run in runs:
        funcs = [func.name for func in run.trace.funcs if func.name in style.funcs]
        if funcs or not style.funcs:
            styled.append((run, replace(style, funcs=funcs)))
    return styled
