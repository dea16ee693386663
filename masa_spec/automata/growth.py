"""Sees early that an automaton will be too large, from how its breadth-first exploration grows."""

from collections.abc import Sequence
from typing import NamedTuple

from masa_spec.automata.bdd import Bdd, TooLarge
from masa_spec.ir.nodes import Node, Op, temporal_parts

_DOUBLING, _FULL_DOUBLING = 1.5, 1.9
_SURE_SHARE = 1 / 8  # of the default limit, 25,000 states
_FIRST_LEVELS = 3  # which say little about the rest
_LEVELS_TO_TRUST = 6


class TimeBounds(NamedTuple):
    """A formula's longest delay and bound, its greatest sum of nested bounds, and the two ends of each of them."""

    delay: int = 0
    longest: int = 0
    nested: int = 0
    intervals: Sequence[tuple[int, int]] = ()


def bounds_of(*formulas: Node) -> TimeBounds:
    delay, nested, intervals = 0, dict[Node, int](), []
    for node in temporal_parts(*formulas):
        nested[node] = max([nested[arg] for arg in node.args]) if node.temporal else 0
        if node.op in (Op.UNTIL, Op.SINCE):
            low, high, _ = node.value
            intervals.append((low, high or low))
            nested[node] += high or low
            if high is not None:  # else only the earliest position matters, so it takes a counter and not a line
                delay = max(delay, low)
    return TimeBounds(delay, max([high for _, high in intervals], default=0), max(nested.values()), intervals)


class Forecast:
    """Raises `TooLarge` once an automaton is sure to pass the `limit` on states. Unless `patient`, it is enough that it
    surely takes an eighth of those, or of the work that `bdd` allows, and is likely to take more than all; or that it
    keeps doubling, with no bound near to stop it.
    """

    def __init__(self, bdd: Bdd, bounds: TimeBounds, limit: int, patient: bool) -> None:
        self._bdd, self._limit, self._patient = bdd, limit, patient
        self._delay, self._bound, self._nested, self._intervals = bounds
        self._depth, self._width, self._doublings = 0, 1, 0
        self._work = self._work_left = bdd.node_budget

    def next_level(self, width: int, total: int) -> None:
        """Of the `total` states found, `width` are new at this depth."""
        self._depth += 1
        growth, self._width = width / self._width, width
        level_work, self._work_left = self._work_left - self._bdd.node_budget, self._bdd.node_budget
        self._doublings = self._doublings + 1 if growth >= _FULL_DOUBLING else 0
        if self._depth <= _FIRST_LEVELS:
            return
        # States that differ in a delay line stay apart until it has run out.
        remaining = max(0, self._delay - self._depth) if growth > 1 else 0
        sure = total + width * remaining
        if sure > 2 * self._limit:
            raise TooLarge
        # A line that doubles goes on doing so. Other levels stay as wide until the bound, and nested bounds add some.
        doubled = growth ** min(remaining, 30) if growth >= _DOUBLING else 1
        likely = total + width * max(doubled, self._bound - self._depth, self._bound // 4)
        worked = 1 - self._work_left / self._work
        too_many = sure > _SURE_SHARE * self._limit and likely > self._limit
        work_ahead = level_work * (self._nested - self._depth)
        too_slow = worked > _SURE_SHARE and (worked * likely > total - width or work_ahead > self._work_left)
        if (too_many or too_slow or self._doubles_past_limit()) and not self._patient:
            raise TooLarge

    def _doubles_past_limit(self) -> bool:
        """Only once the short operators together are over, since they can double for a while too."""
        if self._doublings < _LEVELS_TO_TRUST:
            return False
        ahead = [end - self._depth for interval in self._intervals for end in interval if end > self._depth]
        passed = sum(max([end for end in interval if end <= self._depth] + [1]) for interval in self._intervals)
        return self._depth > passed and self._width << min(min(ahead, default=0), 30) > self._limit
