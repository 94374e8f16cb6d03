"""Lets one stage of a job run on another core, a few items ahead of the next stage."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
# With a lead of one, the two threads take turns and the system leaves them on one core.
_LEAD = 4


def ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """The same items, made by another thread. None may be None, and none may block for good."""
    source = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, source, None) for _ in range(_LEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, source, None))
            yield item
