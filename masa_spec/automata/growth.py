"""Sees early that an automaton will be too large, from how its breadth-first exploration grows."""

from masa_spec.automata.bdd import Bdd, TooLarge

_DOUBLING = 1.5
_SURE_SHARE = 1 / 8  # of the default limit, 25,000 states
_FIRST_LEVELS = 3  # which say little about the rest


class Forecast:
    """Raises `TooLarge` once an automaton is sure to pass the `limit` on states. Unless `patient`, it is enough that it
    surely takes an eighth of those, or of the work that `bdd` allows, and is likely to take more than all.

    `delay` and `bound` are its formula's longest.
    """

    def __init__(self, bdd: Bdd, delay: int, bound: int, limit: int, patient: bool) -> None:
        self._bdd, self._delay, self._bound, self._limit, self._patient = bdd, delay, bound, limit, patient
        self._depth, self._width, self._work = 0, 1, bdd.node_budget

    def next_level(self, width: int, total: int) -> None:
        """Of the `total` states found, `width` are new at this depth."""
        self._depth += 1
        growth, self._width = width / self._width, width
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
        worked = 1 - self._bdd.node_budget / self._work
        too_many = sure > _SURE_SHARE * self._limit and likely > self._limit
        too_slow = worked > _SURE_SHARE and worked * likely > total - width
        if (too_many or too_slow) and not self._patient:
            raise TooLarge
