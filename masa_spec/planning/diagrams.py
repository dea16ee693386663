"""Passes over whole decision diagrams."""

from collections.abc import Iterable

from masa_spec.automata.bdd import FALSE, TRUE, Bdd


def levels_of(bdd: Bdd, *roots: int) -> set[int]:
    return {bdd.level[node] for node in bdd.bottom_up(roots)}


def copied(source: Bdd, roots: Iterable[int], target: Bdd) -> dict[int, int]:
    """What each node reached from `roots` is in `target`."""
    twin = {FALSE: FALSE, TRUE: TRUE}
    for node in source.bottom_up(roots):
        twin[node] = target.node(source.level[node], twin[source.low[node]], twin[source.high[node]])
    return twin


def forced(bdd: Bdd, root: int) -> dict[int, bool]:
    """The levels that have the same value wherever `root` holds, with that value."""
    values: dict[int, set[bool]] = {}
    deepest = -1  # the furthest level that an edge so far leads to: the levels before it can be skipped
    for node in sorted(bdd.bottom_up([root]), key=bdd.level.__getitem__):
        if (level := bdd.level[node]) not in values:
            values[level] = {False, True} if deepest > level else set()
        for value, child in ((False, bdd.low[node]), (True, bdd.high[node])):
            if child != FALSE:
                values[level].add(value)
                deepest = max(deepest, bdd.level[child])
    return {level: seen.pop() for level, seen in values.items() if len(seen) == 1}
