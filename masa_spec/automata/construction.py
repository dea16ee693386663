"""A formula to an automaton, by derivatives (Brzozowski, "Derivatives of regular expressions", 1964).

A state is what the rest of the episode still owes: a decision diagram over obligations, each of the form "there is a
next position, and `a U[l:u] b` holds there". Reading a label set replaces every obligation by what it says of that
position. All obligations are false if the episode ends, so the same construction serves safety rules and tasks.
With past operators, a state also has their registers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from masa_spec.automata import past
from masa_spec.automata.bdd import CHAIN_BITS, FALSE, TRUE, Bdd
from masa_spec.automata.propositions import encoder, label_encoder
from masa_spec.automata.symbolic_dfa import SymbolicDFA, explore
from masa_spec.automata.verdicts import decide
from masa_spec.ir import nodes
from masa_spec.ir.nodes import Node, Op

# An obligation's level is, from the highest bits: its delay l, its operands' rank, and its slack u - l.
# Equal delays lie side by side, which keeps `X[k] a | X[k] b` small, and growing slacks form a chain.
_FIELD = (1 << CHAIN_BITS) - 1
_UNBOUNDED = _FIELD
_DELAY = 1 << 2 * CHAIN_BITS
_NO_DELAY = _DELAY << CHAIN_BITS


class _Derivatives(NamedTuple):
    """How a position is read, given which past operators an earlier position already makes true."""

    now: Callable[[Node], int]
    derive: Callable[[int], int]


class Construction:
    """`levels` places the labels in `bdd`, and `care` is their feasible values."""

    def __init__(self, formula: Node, bdd: Bdd, levels: Mapping[str, int], care: int) -> None:
        self.bdd, self.care = bdd, care
        self.plain = label_encoder(bdd, levels)
        parts = nodes.temporal_parts(formula)
        self.pasts = [node for node in parts if node.op is Op.SINCE]
        self.operands = [*dict.fromkeys(node.args for node in parts if node.op is Op.UNTIL), (nodes.TRUE, formula)]
        self.rank = {operands: rank for rank, operands in enumerate(self.operands)}
        self.start = bdd.variable(self._level(nodes.until(nodes.TRUE, formula, 0, 0)))

    def dfa(self, finite: bool, recovering: bool, limit: int) -> SymbolicDFA:
        if self.pasts:
            dfa, owed = self._explore_with_past(recovering, limit)
        else:
            restart = (lambda _: self.start) if recovering else None
            dfa, owed = explore(self.bdd, self.start, self._reader({}).derive, limit, restart)
        self.bdd.forget()
        return decide(dfa, [f & 1 == 1 for f in owed] if finite else [f != FALSE for f in owed], finite)

    def _level(self, until: Node) -> int:
        low, high = until.value
        slack = _UNBOUNDED if high is None else high - low
        return _NO_DELAY - low * _DELAY + (self.rank[until.args] << CHAIN_BITS) + slack

    def _reader(self, covered: Mapping[Node, bool]) -> _Derivatives:
        bdd = self.bdd
        levels, lows, highs, and_, ite = bdd.level, bdd.low, bdd.high, bdd.and_, bdd.ite
        unfolded: dict[int, int] = {}
        derived = {FALSE: FALSE, TRUE: TRUE}

        def atom(node: Node) -> int | None:
            if not node.temporal:
                return bdd.constrain(self.plain(node), self.care)
            if node.op is Op.UNTIL:
                return unfold(self._level(node))
            if node.op is Op.SINCE:
                left, right = now(node.args[0]), now(node.args[1])
                return bdd.or_(FALSE if node.value[0] else right, left if covered[node] else FALSE)
            return None

        def unfold(level: int) -> int:
            left, right = self.operands[level >> CHAIN_BITS & _FIELD]
            slack = level & _FIELD
            if level < _NO_DELAY:
                # What `X F a` owes is what `F a` owes. As two variables, n stages of a task would take 2^n states.
                last = not slack and level + _DELAY >= _NO_DELAY and right.op is Op.UNTIL
                result = and_(now(left), bdd.variable(self._level(right) if last else level + _DELAY))
            elif slack:
                result = bdd.or_(now(right), and_(now(left), bdd.variable(level - (slack != _UNBOUNDED))))
            else:
                result = now(right)
            unfolded[level] = result
            return result

        def derive(root: int) -> int:
            stack = [] if root in derived else [root]
            while stack:
                f = stack[-1]
                if (high := derived.get(highs[f])) is None:
                    stack.append(highs[f])
                elif (low := derived.get(lows[f])) is None:
                    stack.append(lows[f])
                else:
                    condition = unfolded.get(levels[f])
                    derived[stack.pop()] = ite(unfold(levels[f]) if condition is None else condition, high, low)
            return derived[root]

        now = encoder(bdd, atom, _read_now)
        return _Derivatives(now, derive)

    def _explore_with_past(self, recovering: bool, limit: int) -> tuple[SymbolicDFA, list[int]]:
        """States are leaves that hold the registers and what is owed."""
        bdd, payload = self.bdd, self.bdd.payload
        blank: tuple[past.Register, ...] = ((),) * len(self.pasts)
        bounds = [node.value for node in self.pasts]
        readers: dict[tuple[bool, ...], tuple[_Derivatives, int]] = {}

        def successors(state: int) -> int:
            registers, owed = payload[state]
            covered = tuple([past.covers_now(register) for register in registers])
            if covered not in readers:
                reader = self._reader(dict(zip(self.pasts, covered, strict=True)))
                readers[covered] = reader, self._truths([reader.now(arg) for node in self.pasts for arg in node.args])
                bdd.spend(8 * len(self.operands) + 8 * len(self.pasts))
            reader, truths = readers[covered]

            def arrive(truth: int, owed: int) -> int:
                if owed <= TRUE and not recovering:  # decided, so the past no longer matters
                    return bdd.leaf((blank, owed))
                values = payload[truth]
                bdd.spend(2 + len(registers))
                moved = [past.advance(r, *values[2 * i : 2 * i + 2], *bounds[i]) for i, r in enumerate(registers)]
                return bdd.leaf((tuple(moved), owed))

            return bdd.apply(truths, reader.derive(owed), arrive, {})

        restart = (lambda state: bdd.leaf((payload[state][0], self.start))) if recovering else None
        dfa, states = explore(bdd, bdd.leaf((blank, self.start)), successors, limit, restart)
        return dfa, [payload[state][1] for state in states]

    def _truths(self, diagrams: list[int]) -> int:
        """One diagram whose leaves hold the value of each of `diagrams`."""
        bdd = self.bdd

        def extend(leaf: int, value: int) -> int:
            bdd.spend(2 + len(diagrams) // 8)
            return bdd.leaf((*bdd.payload[leaf], value == TRUE))

        result = bdd.leaf(())
        for diagram in diagrams:
            result = bdd.apply(result, diagram, extend, {})
        return result


def _read_now(formula: Node) -> Sequence[Node]:
    """The operands whose value at this position a temporal formula needs."""
    if formula.op is Op.UNTIL:
        low, high = formula.value
        return formula.args[:1] if low else formula.args[1:] if high == 0 else formula.args
    return formula.args if formula.temporal else ()
