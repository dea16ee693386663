"""Future operators as instructions on a buffer's rows. An until over n positions takes about log n shifts."""

from collections.abc import Callable, Iterable, Sequence

from masa_spec.automata.bdd import FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.gates import CONSTANT_ROWS, ONES, ZEROS, Combine, Ending, Fill, Instruction
from masa_spec.automata.propositions import encoder
from masa_spec.ir import nodes
from masa_spec.ir.nodes import Node, Op, conjunction, disjunction, negation
from masa_spec.util.recursion import Recursion, trampoline

_MOST_ROWS, _MOST_WORK = 20_000, 20_000
_OPPOSITE = {Ending.FAVOURABLE: Ending.UNFAVOURABLE, Ending.UNFAVOURABLE: Ending.FAVOURABLE}

#: An instruction, an input, or a mark: `O[n:] true`, which holds once n positions have gone by.
Source = Instruction | Node


def mark(positions: int) -> Node:
    return nodes.since(nodes.TRUE, nodes.TRUE, positions) if positions else nodes.TRUE


class Rows:
    """Numbers each row as it is first needed. `sources` says how those after the constant ones are made."""

    def __init__(self, horizon: int) -> None:
        self._width = horizon + 1
        self.sources: list[Source] = []
        self._numbers: dict[Source, int] = {}
        self._done: dict[tuple[Node, Ending], int] = {}

    def of(self, formula: Node, ending: Ending) -> int:
        return trampoline(self._of(formula, ending))

    def needed_for(self, wanted: Iterable[int]) -> dict[int, Source]:
        """These rows and all that they are made from, in order."""
        needed, found = set(wanted), {}
        for row, source in reversed(list(enumerate(self.sources, len(CONSTANT_ROWS)))):
            if row in needed:
                found[row] = source
                if isinstance(source, Instruction):
                    needed |= {source.left, source.right}
        return dict(reversed(found.items()))

    def _of(self, formula: Node, ending: Ending) -> Recursion[int]:
        if (formula, ending) not in self._done:
            self._done[formula, ending] = yield from self._made(formula, ending)
        return self._done[formula, ending]

    def _made(self, formula: Node, ending: Ending) -> Recursion[int]:
        if formula.op is Op.NOT:
            return self._not((yield self._of(formula.args[0], _OPPOSITE.get(ending, ending))))
        if formula is nodes.TRUE:
            return ONES
        if not formula.temporal or formula.op is Op.SINCE:
            return self._numbered(formula)
        if formula.op in (Op.IFF, Op.AT_MOST):
            return (yield self._of(_by_cases(formula), ending))
        operands = yield [self._of(arg, ending) for arg in formula.args]
        if formula.op is Op.UNTIL:
            low, high, weak = formula.value
            return self._until(operands[0], operands[1], low, high, _fill(ending, weak))
        row = ONES
        for operand in operands:
            row = self._combined(Combine.AND, row, operand)
        return row

    def _until(self, left: int, right: int, low: int, high: int | None, fill: Fill) -> int:
        """`a U[l:u] b` is `G[0:l-1] a & X[l] (a U[0:u-l] b)`."""
        if left == ONES and fill is Fill.ONES and high is None:
            return ONES
        lasting = Fill.LATEST if fill is Fill.LATEST else Fill.ONES
        reached, kept = right, left
        for ahead in _doublings(self._width + 1 if high is None else high - low + 1):
            reached = self._joined(reached, kept, ahead, fill)
            kept = self._combined(Combine.AND, kept, kept, ahead, lasting)
        kept = left if low else ONES
        for ahead in _doublings(low):
            kept = self._combined(Combine.AND, kept, kept, ahead, lasting)
        return self._combined(Combine.AND, kept, reached, low, fill)

    def _joined(self, reached: int, kept: int, ahead: int, fill: Fill) -> int:
        """An until's row for `ahead` more positions: met already, or `kept` up to where it is met."""
        if kept == ONES:
            return self._combined(Combine.OR, reached, reached, ahead, fill)
        return self._combined(Combine.OR, reached, self._combined(Combine.AND, kept, reached, ahead, fill))

    def _not(self, row: int) -> int:
        if row in CONSTANT_ROWS:
            return ONES - row
        source = self.sources[row - len(CONSTANT_ROWS)]
        if isinstance(source, Instruction) and source.combine is Combine.XOR:
            return source.right
        return self._numbered(Instruction(Combine.XOR, ONES, row))

    def _combined(self, combine: Combine, left: int, right: int, ahead: int = 0, fill: Fill = Fill.ZEROS) -> int:
        if not ahead or (right in CONSTANT_ROWS and fill in (Fill.LATEST, Fill(right))):
            ahead, fill = 0, Fill.ZEROS
        decisive, neutral = (ZEROS, ONES) if combine is Combine.AND else (ONES, ZEROS)
        if left == decisive or (not ahead and right in (neutral, left)):
            return left
        if not ahead and (left == neutral or right == decisive):
            return right
        return self._numbered(Instruction(combine, left, right, min(ahead, self._width), fill))

    def _numbered(self, source: Source) -> int:
        if source not in self._numbers:
            if len(self.sources) >= _MOST_ROWS:
                raise TooLarge
            self._numbers[source] = len(CONSTANT_ROWS) + len(self.sources)
            self.sources.append(source)
        return self._numbers[source]


def _fill(ending: Ending, weak: bool) -> Fill:
    """What an until comes to if it is still waiting at the latest position."""
    if ending is Ending.REPEATED:
        return Fill.LATEST
    return Fill.ONES if ending is Ending.FAVOURABLE or (ending is Ending.TERMINATED and weak) else Fill.ZEROS


def _doublings(positions: int) -> list[int]:
    """Shifts that spread one position over so many."""
    shifts, covered = [], 1
    while covered < positions:
        shifts.append(min(covered, positions - covered))
        covered += shifts[-1]
    return shifts


def _by_cases(connective: Node) -> Node:
    """With only `&` and `!` above its operands."""
    bdd, operands = Bdd(_MOST_WORK), list(dict.fromkeys(connective.args))
    encode = encoder(
        bdd,
        lambda node: None if node is connective else bdd.variable(operands.index(node)),
        lambda node: node.args if node is connective else (),
    )
    return formulas_of(bdd, [encode(connective)], operands.__getitem__)[0]


def formulas_of(bdd: Bdd, diagrams: Sequence[int], variable: Callable[[int], Node]) -> list[Node]:
    """The third case of each choice decides it where both branches hold, even if the variable is still open."""
    done = {FALSE: nodes.FALSE, TRUE: nodes.TRUE}
    for f in bdd.bottom_up(diagrams):
        test, low, high = variable(bdd.level[f]), done[bdd.low[f]], done[bdd.high[f]]
        if nodes.TRUE in (low, high):
            done[f] = disjunction([test, low] if high is nodes.TRUE else [negation(test), high])
        else:
            done[f] = disjunction(map(conjunction, ([test, high], [negation(test), low], [low, high])))
    return [done[f] for f in diagrams]
