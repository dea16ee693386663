"""Sorts the feasible label sets into classes that some properties cannot tell apart."""

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.spec import Spec

_MOST_WORK = 3_000_000


class LetterClasses:
    """`examples` has a smallest label set of each class, smallest first."""

    def __init__(self, spec: Spec, work: int = _MOST_WORK) -> None:
        alphabet, self.bdd = spec.vocabulary.alphabet, Bdd(work)
        self.order = tuple(dict.fromkeys([*alphabet.order(list(spec.labels_read)), *alphabet.order(alphabet.labels)]))
        self._levels = {name: level for level, name in enumerate(self.order)}
        self._classes = [alphabet.feasible(self.order, self.bdd, self._levels)]
        conditions = dict.fromkeys(f for prop in spec.running for f in prop.distinctions(self.bdd, self._levels))
        for condition in conditions:
            halves = (self.bdd.and_(old, side) for old in self._classes for side in (condition, condition ^ 1))
            self._classes = [half for half in halves if half != FALSE]
            self.bdd.spend(len(self._classes))
        smallest: dict[int, tuple[int, ...]] = {TRUE: ()}
        self._classes.sort(key=lambda f: (len(levels := self._smallest(f, smallest)), levels))
        self.examples = [frozenset(self.order[level] for level in smallest[f]) for f in self._classes]
        self._bits = [alphabet.bit[name] for name in self.order]

    def nearest(self, index: int, wish: int) -> frozenset[str]:
        """The member of a class that has the labels of `wish`, a sum of bits, wherever it is free to."""
        bdd, f, labels = self.bdd, self._classes[index], []
        for level, (name, bit) in enumerate(zip(self.order, self._bits, strict=True)):
            low, high = bdd.cofactors(f, level)
            holds = low == FALSE or (high != FALSE and wish & bit)
            f = high if holds else low
            if holds:
                labels.append(name)
        return frozenset(labels)

    def class_of(self, wish: int) -> int | None:
        """None if the label set is infeasible."""
        members = (i for i, f in enumerate(self._classes) if self.bdd.holds(f, lambda level: wish & self._bits[level]))
        return next(members, None)

    def _smallest(self, f: int, known: dict[int, tuple[int, ...]]) -> tuple[int, ...]:
        bdd = self.bdd
        for node in bdd.bottom_up([f], known):
            sides = ((bdd.low[node], ()), (bdd.high[node], (bdd.level[node],)))
            known[node] = min([(*own, *known[rest]) for rest, own in sides if rest != FALSE], key=len)
        return known[f]
