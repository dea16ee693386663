"""Sorts things into groups that share nothing."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def connected(items: Sequence[T], keys_of: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Items with a key in common share a group. Groups and their members keep the items' order."""
    leader = list(range(len(items)))

    def find(i: int) -> int:
        while leader[i] != i:
            leader[i] = leader[leader[i]]
            i = leader[i]
        return i

    first_with: dict[Hashable, int] = {}
    for i, item in enumerate(items):
        for key in keys_of(item):
            other = find(first_with.setdefault(key, i))
            leader[find(i)] = other
    groups: dict[int, list[T]] = {}
    for i, item in enumerate(items):
        groups.setdefault(find(i), []).append(item)
    return list(groups.values())
