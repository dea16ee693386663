"""Which initial worlds an agent still thinks possible."""

import copy
import sys

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.planning.diagrams import copied, forced, levels_of
from masa_spec.planning.worlds import Worlds

MAX_WORK = 4_000_000  # between two tidyings: a few seconds, and under 1 GB
_SPARE_NODES = 200_000


class Belief:
    """A condition is a diagram in `bdd` over the hidden facts' initial values.

    Facts that nothing links stay in separate diagrams, so learning about one group costs nothing for the others. A
    group that is too large for a diagram starts out unconstrained: less is deduced, but nothing false.
    """

    def __init__(self, worlds: Worlds) -> None:
        self.bdd = worlds.bdd
        self._about = [group.diagram or TRUE for group in worlds.groups for _ in group.levels]
        self._forced: dict[int, bool] = {}
        self.tidy([])
        for diagram in set(self._about):
            self._forced |= forced(self.bdd, diagram)

    def copy(self) -> "Belief":
        """Shares `bdd`, which only ever grows."""
        twin = copy.copy(self)
        twin._about, twin._forced = self._about.copy(), self._forced.copy()
        return twin

    def decide(self, condition: int) -> bool | None:
        """Its value if that is the same in every possible world."""
        bdd = self.bdd
        if condition <= TRUE:
            return condition == TRUE
        if bdd.low[condition] <= TRUE and bdd.high[condition] <= TRUE:  # one fact: conjoining would copy its group
            value = self._forced.get(bdd.level[condition])
            return None if value is None else value == (bdd.high[condition] == TRUE)
        context = self._context(condition)
        both = bdd.and_(context, condition)
        return True if both == context else False if both == FALSE else None

    def learn(self, condition: int) -> bool:
        """Drops the worlds where it is false, and returns whether there were any."""
        if (known := self.decide(condition)) is not None:
            assert known, "the true world is always thought possible"
            return False
        context = self._context(condition)
        narrowed = self.bdd.and_(context, condition)
        for diagram, now in ((context, TRUE), (narrowed, narrowed)):  # a fact that drops out is free from here on
            for level in levels_of(self.bdd, diagram):
                self._about[level] = now
        self._forced |= forced(self.bdd, narrowed)
        return True

    @property
    def is_cluttered(self) -> bool:
        return self.bdd.node_budget < self._tidy_below

    def tidy(self, conditions: list[int]) -> dict[int, int]:
        """Moves to a fresh manager, and returns what `conditions` are there."""
        fresh = Bdd(sys.maxsize)
        twin = copied(self.bdd, self._about + conditions, fresh)
        self.bdd, self._about = fresh, [twin[diagram] for diagram in self._about]
        fresh.spend(fresh.node_budget - MAX_WORK - len(twin))
        self._tidy_below = fresh.node_budget - _SPARE_NODES - len(twin)
        return twin

    def _context(self, condition: int) -> int:
        return self.bdd.conjoin(sorted({self._about[level] for level in levels_of(self.bdd, condition)}))
