"""Makes a failing sequence shorter and plainer, by delta debugging (Zeller and Hildebrandt, 2002)."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def shrunk(
    items: list[T], fails: Callable[[list[T]], bool], plainer: Callable[[T], Iterable[T]], tries: int = 20_000
) -> list[T]:
    """Removes runs of items, and replaces items with `plainer` ones, for as long as it still `fails`."""

    def candidates(items: list[T], start: int) -> Iterable[list[T]]:
        for size in sorted({len(items) >> shift for shift in range(len(items).bit_length())} | {2}, reverse=True):
            yield items[:start] + items[start + size :]
        yield from ([*items[:start], other, *items[start + 1 :]] for other in plainer(items[start]))

    changed = True
    while changed and tries > 0:
        changed, at = False, 0
        while at < len(items) and tries > 0:
            for candidate in candidates(items, at):
                tries -= 1
                if candidate and fails(candidate):
                    items, changed = candidate, True
                    break
            else:
                at += 1
    return items
