"""Says which Funcs to store, where Halide would take too long to inline them all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from harness.schedule.model import ScheduledFunc
from harness.schedule.names import Names

_MOST_LOADS = 50
"""In one statement, once all is pasted into it."""


def what_to_store(funcs: Sequence[ScheduledFunc], names: Names) -> str:
    """Sentences for a timeout's message, from the definitions alone. Producers come first."""
    uses = Counter(call.func for func in funcs for stage in func.stages for call in stage.calls)
    loads: dict[str, int] = {}
    stored = []
    for func in funcs:
        own = sum(loads.get(call.func, 1) for stage in func.stages for call in stage.calls)
        if func.role == "func" and not func.compute_at:
            if own * uses[func.name] > _MOST_LOADS and uses[func.name] > 1 and not func.only_loads:
                stored.append(names.func(func.name, at_top=True))
            else:
                loads[func.name] = max(own, 1)
    end = ";" if names.language == "cpp" else ""
    statements = "".join(f"\n  {each}.compute_root(){end}" for each in stored)
    opening = "\nEach use of an inlined Func is a copy of all that it calls. Try storing these:"
    return opening + statements if stored else ""
