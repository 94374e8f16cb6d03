"""How large and how slow a job may be. `docs/limits.md` explains each figure."""

from __future__ import annotations

from dataclasses import dataclass

from harness import wording
from harness.errors import LimitPassed

MAX_DIMENSIONS = 16
MAX_TUPLE_ELEMENTS = 64
MAX_FUNCS = 2000
MAX_PACKET_BYTES = 1 << 20  # The size of Halide's own trace buffer.
MAX_NESTING = 4096
MAX_FRAMES = 20_000
MIN_FRAME_SIZE = (320, 180)
MAX_FRAME_SIZE = (7680, 4320)
MAX_CACHE_BYTES = 1 << 30
MAX_VARIANTS = 256
MAX_ITERATIONS_AT_ONCE = 1 << 23
"""Those among which one bound or condition may differ, for it to be worked out."""


@dataclass(frozen=True)
class Limits:
    """The limits that an option can raise."""

    trace_bytes: int = 16 << 30
    """Bytes of one trace, after decompression."""
    points: int = 200_000_000
    """Distinct points of all Funcs in one run."""
    runs: int = 100
    """Pipeline runs that are read from one trace or program. Later ones are only counted."""
    values: int | None = None
    """Values loaded or stored that are kept of each run. The rest of the run is cut."""
    timeout: float | None = None
    """Seconds for each phase of a worker, in place of `PHASE_SECONDS`."""

    @property
    def running_seconds(self) -> float:
        return self.timeout or PHASE_SECONDS["running"]

    def too_many_bytes(self) -> LimitPassed:
        return LimitPassed(
            f"The trace is larger than the limit of {wording.byte_size(self.trace_bytes)}. "
            "Trace a smaller size, or raise the limit with --max-bytes."
        )


ON_NOISE = "running on noise"
PHASE_SECONDS = {"building": 60.0, "compiling": 180.0, "running": 300.0, ON_NOISE: 30.0}
RECORD_VALUES = 10_000_000
PICTURE_VALUES = 20_000_000
"""Loaded, stored or evaluated at a picture's size that we choose."""
TRACED_PART_VALUES = 40_000_000
"""The same at the real size. Of a heavier run, only a part is traced."""
MOST_PART_VALUES = 4 * TRACED_PART_VALUES
"""Where even the smallest part has more, none is traced."""
