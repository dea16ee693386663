"""Short Boolean formulas for the edges of an automaton."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.util.recursion import Recursion, trampoline

Literal = tuple[int, bool]  # a level, and its value


class _Cover(NamedTuple):
    """An irredundant sum of products: those with the top label false, with it true, and without it."""

    diagram: int
    products: int
    literals: int
    level: int = -1
    pieces: tuple["_Cover", ...] = ()

    def listed(self) -> Iterator[list[Literal]]:
        stack: list[tuple[_Cover, list[Literal]]] = [(self, [])]
        while stack:
            cover, prefix = stack.pop()
            if cover.pieces:
                low, high, free = cover.pieces
                stack += (free, prefix), (low, [*prefix, (cover.level, False)]), (high, [*prefix, (cover.level, True)])
            elif cover.products:
                yield prefix


class CoverWriter:
    """Writes diagrams with `names` for the levels and `true` for the guard that always holds."""

    def __init__(self, bdd: Bdd, names: Sequence[str], true: str) -> None:
        self.bdd, self.names, self.true = bdd, names, true
        self._covers: dict[tuple[int, int], _Cover] = {}
        self._written: dict[tuple[int, int], tuple[str, int]] = {}

    def between(self, least: int, most: int) -> tuple[str, int]:
        """A formula that holds on all of `least` and only within `most`, and its diagram."""
        if (least, most) not in self._written:
            direct, opposite = trampoline(self._cover(least, most)), trampoline(self._cover(most ^ 1, least ^ 1))
            self.bdd.spend(min(direct.literals, opposite.literals))
            if direct.literals <= opposite.literals:
                self._written[least, most] = self._text(direct, " & ", " | ", False), direct.diagram
            else:
                self._written[least, most] = self._text(opposite, " | ", " & ", True), opposite.diagram ^ 1
        return self._written[least, most]

    def _text(self, cover: _Cover, inner: str, outer: str, flipped: bool) -> str:
        texts = []
        for group in cover.listed():
            text = inner.join(f"!{self.names[at]}" if value == flipped else self.names[at] for at, value in group)
            texts.append(f"({text})" if min(len(group), cover.products) > 1 else text)
        return outer.join(texts) or self.true

    def _cover(self, least: int, most: int) -> Recursion[_Cover]:
        """ISOP: Minato, "Fast generation of prime-irredundant covers from binary decision diagrams", 1993."""
        if least == FALSE or most == TRUE:
            return _Cover(FALSE, 0, 0) if least == FALSE else _Cover(TRUE, 1, 0)
        if (least, most) not in self._covers:
            bdd = self.bdd
            bdd.spend(4)
            level = min(bdd.level[least], bdd.level[most])
            (least0, least1), (most0, most1) = bdd.cofactors(least, level), bdd.cofactors(most, level)
            low = yield self._cover(bdd.and_(least0, most1 ^ 1), most0)
            high = yield self._cover(bdd.and_(least1, most0 ^ 1), most1)
            left = bdd.or_(bdd.and_(least0, low.diagram ^ 1), bdd.and_(least1, high.diagram ^ 1))
            free = yield self._cover(left, bdd.and_(most0, most1))
            diagram = bdd.or_(bdd.node(level, low.diagram, high.diagram), free.diagram)
            tested = low.products + high.products
            literals = low.literals + high.literals + free.literals + tested
            self._covers[least, most] = _Cover(diagram, tested + free.products, literals, level, (low, high, free))
        return self._covers[least, most]
