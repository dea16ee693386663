"""A formula to an automaton, by derivatives (Brzozowski, "Derivatives of regular expressions", 1964).

A state is what the rest of the episode still owes: a decision diagram over obligations, each of the form "there is a
next position, and `a U[l:u] b` holds there". Reading a label set replaces every obligation by what it says of that
position. All obligations are false if the episode ends, so the same construction serves safety rules and tasks.
With past operators, a state also has their registers. If the episode terminates, the weak obligations are true instead.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from masa_spec.automata import past
from masa_spec.automata.bdd import CHAIN_BITS, FALSE, TRUE, Bdd
from masa_spec.automata.growth import Forecast
from masa_spec.automata.propositions import encoder, label_encoder
from masa_spec.automata.symbolic_dfa import Link, SymbolicDFA, explore
from masa_spec.automata.verdicts import decide
from masa_spec.ir import nodes
from masa_spec.ir.nodes import Node, Op
from masa_spec.ir.properties import Rule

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


class _Early(NamedTuple):
    """A state, before a position at which a reading may be missing."""

    position: int
    state: int


class Construction:
    """`levels` places the labels in `bdd`. `care` is their feasible values, and `early` those of early positions."""

    def __init__(self, formula: Node, bdd: Bdd, levels: Mapping[str, int], care: int, early: Sequence[int]) -> None:
        self.bdd, self.care, self.early = bdd, care, early
        self.plain = label_encoder(bdd, levels)
        parts = nodes.temporal_parts(formula)
        self.pasts = [node for node in parts if node.op is Op.SINCE]
        untils = [*(node for node in parts if node.op is Op.UNTIL), nodes.until(nodes.TRUE, formula, 0, 0)]
        self.operands = list(dict.fromkeys((*node.args, node.value.weak) for node in untils))
        self.rank = {operands: rank for rank, operands in enumerate(self.operands)}
        self.start = bdd.variable(self._level(untils[-1]))

    def dfa(self, rule: Rule, limit: int, forecast: Forecast) -> SymbolicDFA:
        bdd, payload = self.bdd, self.bdd.payload

        def restart(state: int) -> int:
            return bdd.leaf((payload[state][0], self.start)) if self.pasts else self.start

        start = bdd.leaf((((),) * len(self.pasts), self.start)) if self.pasts else self.start
        links = self._successors(self.care, rule.recovering), restart if rule.recovering else None
        if self.early:
            dfa, states = self._explore_from_early(start, *links, limit, forecast)
        else:
            dfa, states = explore(bdd, start, links[0], limit, links[1], forecast=forecast)
        owed = [payload[state][1] for state in states] if self.pasts else states
        bdd.forget()
        if rule.has_deadlines:
            dfa.owing = self._owing(owed)
        return decide(dfa, [f & 1 == 1 for f in owed] if rule.finite else [f != FALSE for f in owed], rule.finite)

    def unjudged(self, limit: int) -> tuple[SymbolicDFA, list[int]]:
        """For a formula with no past operator: its automaton without verdicts, and what each state owes."""
        return explore(self.bdd, self.start, self._successors(self.care, recovering=False), limit)

    def obligation(self, level: int) -> Node:
        """The until that an obligation asks of the next position."""
        left, right, weak = self.operands[level >> CHAIN_BITS & _FIELD]
        low, slack = (_NO_DELAY // _DELAY - level // _DELAY), level & _FIELD
        return nodes.until(left, right, low, None if slack == _UNBOUNDED else low + slack, bool(weak))

    def _owing(self, owed: list[int]) -> list[bool]:
        if not any(weak for *_, weak in self.operands):
            return [not f & 1 and f != self.start for f in owed]
        is_weak = [weak for *_, weak in self.operands]
        return [f != self.start and not self.bdd.holds(f, lambda at: is_weak[at >> CHAIN_BITS & _FIELD]) for f in owed]

    def _explore_from_early(
        self, start: int, steady: Link, restart: Link | None, limit: int, forecast: Forecast
    ) -> tuple[SymbolicDFA, list[int]]:
        """Gives each state's steady twin."""
        bdd, readers = self.bdd, [self._successors(care, restart is not None) for care in self.early]

        def before(position: int, state: int) -> int:
            return bdd.leaf(_Early(position, state)) if position < len(readers) else state

        def opened(state: int) -> _Early:
            found = bdd.payload.get(state)
            return found if type(found) is _Early else _Early(len(readers), state)

        def successors(state: int) -> int:
            position, inner = opened(state)
            if position == len(readers):
                return steady(inner)
            return bdd.apply(readers[position](inner), TRUE, lambda target, _: before(position + 1, target), {})

        anew = None if restart is None else lambda state: before(opened(state).position, restart(opened(state).state))
        dfa, states = explore(
            bdd, before(0, start), successors, limit, anew, lambda state: opened(state).state, forecast
        )
        return dfa, [opened(state).state for state in states]

    def _level(self, until: Node) -> int:
        low, high, weak = until.value
        slack = _UNBOUNDED if high is None else high - low
        return _NO_DELAY - low * _DELAY + (self.rank[*until.args, weak] << CHAIN_BITS) + slack

    def _reader(self, covered: Mapping[Node, bool], care: int) -> _Derivatives:
        bdd = self.bdd
        levels, lows, highs, and_, ite = bdd.level, bdd.low, bdd.high, bdd.and_, bdd.ite
        unfolded: dict[int, int] = {}
        derived = {FALSE: FALSE, TRUE: TRUE}

        def atom(node: Node) -> int | None:
            if not node.temporal:
                return bdd.constrain(self.plain(node), care)
            if node.op is Op.UNTIL:
                return unfold(self._level(node))
            if node.op is Op.SINCE:
                left, right = now(node.args[0]), now(node.args[1])
                return bdd.or_(FALSE if node.value[0] else right, left if covered[node] else FALSE)
            return None

        def unfold(level: int) -> int:
            left, right, weak = self.operands[level >> CHAIN_BITS & _FIELD]
            slack = level & _FIELD
            if level < _NO_DELAY:
                # What `X F a` owes is what `F a` owes. As two variables, n stages of a task would take 2^n states.
                last = not slack and level + _DELAY >= _NO_DELAY and right.op is Op.UNTIL and right.value.weak == weak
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

    def _successors(self, care: int, recovering: bool) -> Link:
        return self._successors_with_past(care, recovering) if self.pasts else self._reader({}, care).derive

    def _successors_with_past(self, care: int, recovering: bool) -> Link:
        """States are leaves that hold the registers and what is owed."""
        bdd, payload = self.bdd, self.bdd.payload
        blank: tuple[past.Register, ...] = ((),) * len(self.pasts)
        bounds = [node.value[:2] for node in self.pasts]
        readers: dict[tuple[bool, ...], tuple[_Derivatives, int]] = {}

        def successors(state: int) -> int:
            registers, owed = payload[state]
            covered = tuple([past.covers_now(register) for register in registers])
            if covered not in readers:
                reader = self._reader(dict(zip(self.pasts, covered, strict=True)), care)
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

        return successors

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
        low, high, _ = formula.value
        return formula.args[:1] if low else formula.args[1:] if high == 0 else formula.args
    return formula.args if formula.temporal else ()
