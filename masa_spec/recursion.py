"""Room for the compiler's recursive passes."""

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

    A decision diagram is as deep as it has labels, and since Python 3.11 such calls use no C stack. The collector
    would only rescan the growing tables. The lock also guards z3, which crashes when two threads use it.
    """
    with _lock:
        limit, collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, _DEPTH))
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collecting:
                gc.enable()
