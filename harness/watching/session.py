"""Traces, times and counts the schedule that is shown, and starts again at each save."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from harness.analysis.figures import Figures
from harness.errors import HarnessError
from harness.jobs.kinds import TraceJob
from harness.render.player import player_page
from harness.runs.real_size import RealCounts
from harness.runs.timing import Stopwatch, Timing
from harness.runs.tracing import trace_variant
from harness.runs.variants import list_pipelines, select
from harness.scene.style import Style
from harness.spec.origin import Origin, VariantRef, find_origin
from harness.spec.request import Request, Setup
from harness.watching.board import Board, Results
from harness.watching.saves import MODULES, SOURCES, Saves
from harness.workers.pool import Workers

_log = logging.getLogger(__name__)


class Session:
    """One redraw at a time has the board. The others have been cancelled, and are winding up."""

    def __init__(
        self, origin: Origin, request: Request, style: Style, tell: Callable[[str], None]
    ) -> None:
        assert origin.path is not None
        self._origin, self._style, self._tell = origin, style, tell
        self._request = replace(request, note_files=True)
        self.saves = Saves(origin.path)
        self.board, self.player = Board(origin.path.name), b""
        self._changed = threading.Condition()
        self._version = 0
        self._results: dict[str, Results] = {}
        self._workers = Workers()
        self._threads: list[threading.Thread] = []

    def redraw(self, schedule: int | None = None) -> None:
        """Cancel what is being worked on, and start on a schedule, by default the same one."""
        with self._changed:
            if schedule is not None:
                self.board.shown = self.board.schedules[schedule]
                # If it fails, another schedule's figures must not stand under its name.
                self.board.now = self._results.get(self.board.shown, Results())
                self.board.before = Results()
            self._workers.stop()
            workers = self._workers = Workers()
            with self._editing(workers) as board:
                # Until a worker has answered, any module might be the one that it hangs in.
                board.doing, self.saves.suspects = "Tracing", MODULES
            self._threads = [each for each in self._threads if each.is_alive()]
            self._threads.append(threading.Thread(target=self._work, args=[workers]))
            self._threads[-1].start()

    def close(self) -> None:
        """Returns once no worker is left."""
        self._workers.stop()
        for thread in self._threads:
            thread.join()

    def changes(self) -> Iterator[Board]:
        """The board as it is, and then after each change."""
        seen = -1
        while True:
            with self._changed:
                while self._version == seen:
                    self._changed.wait()
                seen, board = self._version, replace(self.board)
            yield board

    @contextmanager
    def _editing(self, workers: Workers) -> Iterator[Board]:
        with self._changed:
            workers.raise_if_stopped()
            yield self.board
            self._version += 1
            self._changed.notify_all()

    def _work(self, workers: Workers) -> None:
        with suppress(KeyboardInterrupt), workers:  # That is how stopped workers refuse a job.
            problem, earlier = "", self.board.picture
            try:
                variant = self._choose(workers)
                self._draw(workers, variant)
                self._measure(workers, variant)
            except HarnessError as error:
                problem = str(error)
            except Exception as error:
                _log.debug("A redraw stopped.", exc_info=True)
                problem = f"Internal error: {type(error).__name__}: {error}"
            with self._editing(workers) as board:
                board.doing, board.error = "", problem
                board.picture_is_old = 0 < earlier == board.picture
                self.saves.suspects = SOURCES if problem else ()
                self._tell(problem)

    def _choose(self, workers: Workers) -> VariantRef:
        """The schedule that is shown. One that is gone was most likely renamed to one that is new,
        which takes over its results.
        """
        find_origin(str(self._origin.path))
        listings = list_pipelines(workers, self._origin, self._request, self.saves.follow)
        variants = select(listings, self._request.schedules)
        named = {each.title if len(listings) > 1 else each.name: each for each in variants}
        with self._editing(workers) as board:
            gone = [name for name in board.schedules if name not in named]
            new = [name for name in named if name not in board.schedules]
            if board.shown in gone and len(gone) != len(new):
                gone.insert(0, gone.pop(gone.index(board.shown)))
            renamed = dict(zip(gone, new, strict=False))
            results = {renamed.get(name, name): each for name, each in self._results.items()}
            self._results = {name: each for name, each in results.items() if name in named}
            if board.shown not in named:
                board.shown = renamed.get(board.shown, next(iter(new or named)))
            board.schedules = [*named]
            return named[board.shown]

    def _draw(self, workers: Workers, variant: VariantRef) -> None:
        run = trace_variant(workers, TraceJob(variant, self._request))
        self.saves.follow(run.files_read)
        if run.error:
            raise run.error
        player = player_page([(run.trace, run.figures)], self._style)
        with self._editing(workers) as board:
            self.player, self.saves.suspects = player, ()
            board.picture, board.error = board.picture + 1, ""
            board.picture_is_old = False
            board.doing = "Timing at the real size"
            board.before = self._results.get(board.shown, Results())
            self._post(Results(run.figures))
            self._tell(f"Drew {variant.title}.")

    def _time(self, workers: Workers, variant: VariantRef) -> Timing | None:
        stopwatch = Stopwatch(workers, self._request, Setup("real"), lambda *_: None)
        (timed,) = stopwatch.run([variant], profile=False)
        if timed.error:
            raise type(timed.error)(f"At the real size: {timed.error}")
        return Timing.of(timed.result.size, timed.result.turns)

    def _measure(self, workers: Workers, variant: VariantRef) -> None:
        counted = RealCounts(workers, [variant], self._request, earlier=self.board.before.real)
        timing = None if counted.too_slow else self._time(workers, variant)
        with self._editing(workers) as board:
            board.doing = "Counting at the real size"
            self._post(replace(board.now, timing=timing))

        def post(real: Figures, doing: str = "Trying the advice") -> None:
            with self._editing(workers) as board:
                board.doing = doing
                self._post(replace(board.now, real=real))

        (real,) = counted.measure(advice=1, on_counted=post)
        if isinstance(real, HarnessError):
            raise type(real)(f"At the real size: {real}")
        post(real, "")

    def _post(self, results: Results) -> None:
        self.board.now = results
        self._results[self.board.shown] = results.over(self.board.before)
