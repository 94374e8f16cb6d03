"""The jobs of the command line, as functions. `docs/python.md` shows them in use."""

from __future__ import annotations

import base64
import importlib
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from harness.capture.jobs import Encoding, Job, Outcome, Settings
from harness.capture.runner import Workers
from harness.capture.shipping import origin_of
from harness.errors import BadInput, HarnessError, PipelineFailed, unknown_name
from harness.files import file_name
from harness.limits import Limits
from harness.scene.style import Style, format_of
from harness.spec.declare import Algorithm, Variant
from harness.spec.origin import Listing, find_origin
from harness.spec.params import Picture

# The rest is imported where it is used: numba loads while the worker compiles, and OpenCV only
# if something is drawn.
if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.render.films import OnFrame
    from harness.trace.model import Trace
    from harness.trace.runs import Runs

PipelineLike = str | os.PathLike[str] | Algorithm
"""A gallery name, `my.py`, `my.py:name`, or what `@harness.pipeline` returned."""
PathLike = str | os.PathLike[str]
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


@dataclass
class Attempt:
    """What came of tracing one variant. A pipeline that fails midway has a run and an error."""

    listing: Listing
    variant: Variant
    outcome: Outcome
    run: Run | None

    @property
    def error(self) -> HarnessError | None:
        return self.outcome.error

    @property
    def title(self) -> str:
        return f"{self.listing.name} / {self.variant.name}"

    @cached_property
    def figures(self) -> Figures:
        """All unknown, where the pipeline failed before it ran."""
        from harness.analysis.figures import Figures

        if self.run is None:
            return Figures(self.listing.name, self.variant.name, None, False, [str(self.error)])
        return self.run.figures

    def path(self, folder: Path, ending: str) -> Path:
        return folder / file_name(self.listing.name) / f"{file_name(self.variant.name)}.{ending}"

    def save(
        self, folder: Path, formats: Sequence[str], style: Style, on_frame: OnFrame | None = None
    ) -> list[Path]:
        """A run that failed midway is `<schedule>.failed.gif`, and spares the last good files."""
        if self.run is None or (self.error and not self.run.drawable):
            return []
        failed = [self.path(folder, f"failed.{format}") for format in formats]
        paths = failed if self.error else [self.path(folder, format) for format in formats]
        self.run.save(*paths, style=style, on_frame=on_frame)
        for outdated in () if self.error else failed:
            outdated.unlink(missing_ok=True)
        return paths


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


def list_pipelines(workers: Workers, pipeline: PipelineLike, limits: Limits) -> list[Listing]:
    origin = (
        origin_of(pipeline) if isinstance(pipeline, Algorithm) else find_origin(os.fspath(pipeline))
    )
    outcome = workers.run(Job("list", origin, settings=Settings(limits=limits)))
    if outcome.error:
        sys.stderr.write(outcome.log)
        raise outcome.error
    return outcome.listings


def list_all(workers: Workers, pipelines: Sequence[PipelineLike], limits: Limits) -> list[Listing]:
    found = workers.each(lambda pipeline: list_pipelines(workers, pipeline, limits), pipelines)
    return [listing for listings in found for listing in listings]


def select(
    listings: list[Listing], schedules: Sequence[str] | None
) -> list[tuple[Listing, Variant]]:
    """The variants that these names pick, among all the pipelines of a file."""
    chosen: list[tuple[Listing, Variant]] = []
    names = list(schedules or ())
    for listing in listings:
        elsewhere = [
            name
            for name in names
            if not listing.has(name) and any(each.has(name) for each in listings)
        ]
        own = [name for name in names if name not in elsewhere]
        if own or not names:
            chosen += [(listing, variant) for variant in listing.select(own)]
    return chosen


def only_pipeline(variants: Sequence[tuple[Listing, Variant]]) -> None:
    """Refuse variants of several pipelines, for a job that takes one."""
    listings = {listing.name: listing.origin.path for listing, _ in variants}
    if len(listings) > 1:
        choices = ", ".join(
            f"{path.name if path else ''}:{name}" for name, path in listings.items()
        )
        raise BadInput(f"The file has several pipelines. Name one: {choices}.")


def trace_variants(
    workers: Workers,
    variants: Sequence[tuple[Listing, Variant]],
    settings: Settings,
    cache: int | None = None,
    keep_outputs: bool = False,
) -> Iterator[Attempt]:
    """Trace on all cores. A variant that fails does not stop the others."""

    def attempt(pair: tuple[Listing, Variant]) -> Attempt:
        return trace_variant(workers, *pair, settings, cache, keep_outputs)

    return workers.each(attempt, variants)


def trace_variant(
    workers: Workers,
    listing: Listing,
    variant: Variant,
    settings: Settings,
    cache: int | None = None,
    keep_outputs: bool = False,
) -> Attempt:
    traces: list[Trace] = []

    def read(stream: io.BufferedReader) -> None:
        from harness.native import warm_up
        from harness.trace.runs import read_runs

        warm_up()
        traces.extend(read_runs(stream, settings.limits).traces)

    try:
        outcome = workers.run(
            Job("trace", listing.origin, variant.name, settings, keep_outputs), read
        )
    except BadInput as error:  # Its trace passed a limit.
        outcome = Outcome(PipelineFailed(str(error)))
    sys.stderr.write(outcome.log)
    # The user's code may run pipelines of its own first, traced by its own wish.
    ours = [trace for trace in traces if trace.note.schedule == variant.name]
    if not ours and not outcome.error:
        outcome.error = PipelineFailed("The pipeline ran, and emitted no trace.")
    return Attempt(
        listing, variant, outcome, Run(ours[0], cache, outcome.outputs) if ours else None
    )


def copy_trace(
    workers: Workers, listing: Listing, variant: Variant, settings: Settings, sink: BinaryIO
) -> Outcome:
    """Pass a variant's trace on as Halide writes it."""

    def copy(stream: io.BufferedReader) -> None:
        copied = 0
        while block := stream.read1(1 << 20):
            copied += sink.write(block)
            if copied > settings.limits.trace_bytes:
                raise PipelineFailed(str(settings.limits.too_many_bytes()))

    return workers.run(Job("trace", listing.origin, variant.name, settings), copy)


def settings_of(
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    encoding: Encoding = "binary",
    limits: Limits | None = None,
) -> Settings:
    """An input is a numpy array, or the path of a picture or .npy file."""
    arrays = {name: _read_input(each) for name, each in (inputs or {}).items()}
    return Settings(
        None if size is None else tuple(size),
        dict(params or {}),
        arrays,
        encoding,
        False,
        limits or Limits(),
    )


def _read_input(given: Any) -> Any:
    import numpy as np

    if isinstance(given, Picture):
        return given
    if not isinstance(given, str | os.PathLike):
        return np.asarray(given)
    path = Path(given).expanduser()
    try:
        if path.suffix.lower() != ".npy":
            from harness.render.pictures import read_picture

            return Picture(read_picture(path))
        array = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if getattr(array, "dtype", np.dtype(object)).kind not in "buif":
        raise BadInput(f"{path} does not hold an array of plain numbers.")
    return array


def run(
    pipeline: PipelineLike,
    schedule: str | Callable[..., Any] | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    encoding: Encoding = "binary",
    cache: int | None = None,
    limits: Limits | None = None,
) -> Run:
    """Trace one schedule of a pipeline, by default its first, and keep its untraced outputs."""
    settings = settings_of(size, params, inputs, encoding, limits)
    with Workers() as workers:
        listings = list_pipelines(workers, pipeline, settings.limits)
        name = schedule if schedule is None or isinstance(schedule, str) else schedule.__name__
        variants = select(listings, [name] if name else None)
        only_pipeline(variants)
        if name and len(variants) > 1:
            raise BadInput(
                f"{name} is a sweep. Name one of: {', '.join(v.name for _, v in variants)}."
            )
        attempt = trace_variant(workers, *variants[0], settings, cache, keep_outputs=True)
    if attempt.error or attempt.run is None:
        raise attempt.error or AssertionError()
    return attempt.run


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
