"""Room for deep recursion, and for making many objects."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_DEPTH = 2_000_000
_lock = threading.RLock()


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Lifts the recursion limit and pauses the cycle collector, for one thread at a time.

    A decision diagram is as deep as it has labels, and since Python 3.11 such calls use no C stack. The lock also
    guards z3, which crashes when two threads use it.
    """
    with _lock, collector_paused():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _DEPTH))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and no cycles, which the collector would only scan again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
