"""Reduced ordered binary decision diagrams (BDDs) whose variables may imply each other.

See Bryant, "Graph-based algorithms for Boolean function manipulation", 1986.
A diagram is an int. `f ^ 1` is its negation, and its lowest bit is its value when every variable is false. Small
levels are labels; levels from `BELOW_LABELS` on are what remains once a label set has been read. There, variables
whose levels differ only in the lowest `CHAIN_BITS` form a chain in which each implies the later ones, as
`F[0:2] a` implies `F[0:3] a`. Diagrams are minimal modulo those implications, so a tighter deadline absorbs a looser
one. No BDD library offers that, and it is why `G (a -> F[0:1000] b)` takes 1000 steps and not 2^1000.

A diagram is as deep as it has labels, so every operation keeps its own stack.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import Any

FALSE, TRUE = 0, 1

CHAIN_BITS = 21
BELOW_LABELS = 1 << 29
FIRST_LEAF = 1 << 70
_CONSTANT = 1 << 120


class TooLarge(Exception):
    """A construction went past its limit on states or on work."""


class Bdd:
    """`limit` caps the nodes made plus the results cached, and with them both time and memory."""

    def __init__(self, limit: int) -> None:
        self.level = [_CONSTANT, _CONSTANT]
        self.low = [FALSE, TRUE]
        self.high = [FALSE, TRUE]
        self.payload: dict[int, Any] = {}
        self._limit = limit
        self._unique: dict[int, int] = {}
        self._conjunctions: dict[int, int] = {}
        self._constrained: dict[int, int] = {}
        self._leaves: dict[Hashable, int] = {}

    def node(self, level: int, low: int, high: int) -> int:
        if low == high:
            return low
        levels = self.level
        if self.high[low] == high and level >= BELOW_LABELS and not (levels[low] ^ level) >> CHAIN_BITS:
            return low
        flip = low & 1
        if flip:
            low ^= 1
            high ^= 1
        fresh = len(levels)
        found = self._unique.setdefault(level << 60 | low << 30 | high, fresh)  # a tuple would busy the collector
        if found == fresh:
            # Both polarities are stored, so that following an edge is one lookup.
            levels += level, level
            self.low += low, low ^ 1
            self.high += high, high ^ 1
            if not fresh & 1023:
                self.spend(0)
        return found ^ flip

    def spend(self, work: int) -> None:
        """Counts work done outside against the same limit."""
        self._limit -= work
        if self.node_budget < 0:
            raise TooLarge

    def variable(self, level: int) -> int:
        return self.node(level, FALSE, TRUE)

    def leaf(self, payload: Hashable) -> int:
        """A variable below all others that stands for `payload`, which makes a diagram multi-valued."""
        found = self._leaves.get(payload)
        if found is None:
            found = self._leaves[payload] = self.variable(FIRST_LEAF + (len(self._leaves) << CHAIN_BITS))
            self.payload[found] = payload
        return found

    def and_(self, f: int, g: int) -> int:
        if f <= TRUE:
            return g if f else FALSE
        if g <= TRUE:
            return f if g else FALSE
        levels, low, high, known = self.level, self.low, self.high, self._conjunctions
        # A frame is [key, level, the high operands, the low result once it is known].
        stack: list[list[Any]] = []
        while True:
            if f > g:
                f, g = g, f
            if f <= TRUE:
                result = g if f else FALSE
            elif f ^ g <= 1:
                result = f if f == g else FALSE
            elif (result := known.get(key := f << 30 | g, -1)) < 0:
                level, other = levels[f], levels[g]
                if level > other:
                    f, g, level, other = g, f, other, level
                f, f_high, g_high = low[f], high[f], g
                if level == other:
                    g, g_high = low[g], high[g]
                elif level >= BELOW_LABELS and not (level ^ other) >> CHAIN_BITS:  # the top of `f` implies that of `g`
                    g_high = high[g]
                if f > TRUE or f_high > TRUE:
                    stack.append([key, level, f_high, g_high, None])
                    continue
                # One variable: the usual operand, which needs no frame.
                result = self.node(level, g if f else FALSE, g_high if f_high else FALSE)
            while stack:
                key, level, f, g, low_result = frame = stack[-1]
                if low_result is None:
                    frame[4] = result
                    break
                stack.pop()
                result = known[key] = self.node(level, low_result, result)
                if not len(known) & 1023:
                    self.spend(0)
            else:
                return result

    def or_(self, f: int, g: int) -> int:
        return self.and_(f ^ 1, g ^ 1) ^ 1

    def ite(self, condition: int, then: int, otherwise: int) -> int:
        if otherwise == FALSE:
            return self.and_(condition, then)
        if otherwise == TRUE:
            return self.and_(condition, then ^ 1) ^ 1
        if then <= TRUE:
            return self.ite(condition ^ 1, otherwise, then) if then != otherwise else then
        return self.or_(self.and_(condition, then), self.and_(condition ^ 1, otherwise))

    def branch(self, level: int, low: int, high: int) -> int:
        """The diagram that tests a label, which unlike in `node` need not lie above `low` and `high`."""
        if level < self.level[low] and level < self.level[high]:
            return self.node(level, low, high)
        return self.ite(self.variable(level), high, low)

    def conjoin(self, diagrams: Sequence[int]) -> int:
        """The conjunction of all, taken in halves, which keeps a long one near linear whatever the order."""
        if len(diagrams) <= 1:
            return diagrams[0] if diagrams else TRUE
        middle = len(diagrams) // 2
        return self.and_(self.conjoin(diagrams[:middle]), self.conjoin(diagrams[middle:]))

    def cofactors(self, f: int, level: int) -> tuple[int, int]:
        """`f` with a label false, and with it true. The label is at or above the top of `f`."""
        return (self.low[f], self.high[f]) if self.level[f] == level else (f, f)

    def holds(self, f: int, value_at: Callable[[int], object]) -> bool:
        while f > TRUE:
            f = self.high[f] if value_at(self.level[f]) else self.low[f]
        return f == TRUE

    def example(self, f: int) -> list[int]:
        """The levels that hold in one label set of `f`, which is not `FALSE`."""
        levels = []
        while f > TRUE:
            if self.low[f] == FALSE:
                levels.append(self.level[f])
            f = self.low[f] or self.high[f]
        return levels

    def constrain(self, f: int, care: int) -> int:
        """The generalised cofactor (Coudert and Madre, 1990): `f` at the nearest label set that is in `care`.

        Diagrams that agree on `care` become equal, and every leaf left is reached within `care`. That stays so under
        any operation on leaves, so automata built from constrained diagrams need no other thought for feasibility.
        """
        levels, low, high, known = self.level, self.low, self.high, self._constrained
        stack: list[list[Any]] = []  # frames as in `and_`; with no level, a frame passes its one result on
        while True:
            if care == TRUE or levels[f] >= BELOW_LABELS:
                result = f
            elif (result := known.get(key := f << 30 | care, -1)) < 0:
                level = min(levels[f], levels[care])
                f, f_high = (low[f], high[f]) if levels[f] == level else (f, f)
                care, care_high = (low[care], high[care]) if levels[care] == level else (care, care)
                if care == FALSE or care_high == FALSE:
                    stack.append([key, None, f, care, FALSE])
                    if care == FALSE:
                        f, care = f_high, care_high
                else:
                    stack.append([key, level, f_high, care_high, None])
                continue
            while stack:
                key, level, f, care, low_result = frame = stack[-1]
                if low_result is None:
                    frame[4] = result
                    break
                stack.pop()
                result = known[key] = result if level is None else self.node(level, low_result, result)
                if not len(known) & 1023:
                    self.spend(0)
            else:
                return result

    def apply(self, f: int, g: int, combine: Callable[[int, int], int], done: dict[int, int]) -> int:
        """Reads two diagrams in step, and combines what they give below the labels. `done` is `combine`'s cache."""
        levels, low, high = self.level, self.low, self.high
        stack: list[list[Any]] = []  # frames as in `constrain`
        while True:
            if (result := done.get(key := f << 30 | g, -1)) < 0:
                level, other = levels[f], levels[g]
                if level >= BELOW_LABELS and other >= BELOW_LABELS:
                    stack.append([key, None, f, g, FALSE])
                    result = combine(f, g)
                elif level < other:
                    stack.append([key, level, high[f], g, None])
                    f = low[f]
                    continue
                elif other < level:
                    stack.append([key, other, f, high[g], None])
                    g = low[g]
                    continue
                else:
                    stack.append([key, level, high[f], high[g], None])
                    f, g = low[f], low[g]
                    continue
            while stack:
                key, level, f, g, low_result = frame = stack[-1]
                if low_result is None:
                    frame[4] = result
                    break
                stack.pop()
                result = done[key] = result if level is None else self.node(level, low_result, result)
                if not len(done) & 1023:
                    self.spend(1024)
            else:
                return result

    def bottom_up(self, roots: Iterable[int], known: Container[int] = ()) -> list[int]:
        """The nodes under `roots`, each after its children, but for the constants and what lies under `known` ones."""
        found: set[int] = set()
        stack = list(roots)
        while stack:
            if (f := stack.pop()) > TRUE and f not in found and f not in known:
                found.add(f)
                stack += self.low[f], self.high[f]
        return sorted(found)  # a node is made after its children

    @property
    def node_budget(self) -> int:
        """How much of the limit is left."""
        return self._limit - len(self._unique) - len(self._conjunctions) - len(self._constrained)

    def forget(self) -> None:
        """Frees the caches of a manager that will only be read."""
        self._unique, self._conjunctions, self._constrained = {}, {}, {}
