"""Whether an episode can still be continued to satisfy a safety formula, without building an automaton.

The formula is rewritten position by position to what the rest of the episode owes (Bacchus and Kabanza, "Planning for
temporally extended goals", 1998). What is left is satisfiable if one label set, read for ever, satisfies it. Failing
that, a depth-first search of its tableau looks for a cycle.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from masa_spec.diagnostics import UsageError
from masa_spec.ir import nodes
from masa_spec.ir.nodes import (
    FALSE,
    TRUE,
    Node,
    Op,
    conjunction,
    disjunction,
    label,
    labels_in,
    make,
    negation,
    postorder,
    until,
)
from masa_spec.ir.predicates import STEPPED
from masa_spec.ir.properties import Module
from masa_spec.smt.solver import Solver
from masa_spec.util.threads import cached_property

Letter = frozenset[str]
Ages = tuple[int, ...]  # for `a S b`: how long ago each b was that a has held ever since, youngest first

_MOST_STATES = 100_000


class Residual(NamedTuple):
    owed: Node  # must hold at the next position
    memory: tuple[Ages, ...]


class Feasibility:
    """Which label sets the assumptions and the labels' definitions allow."""

    def __init__(self, module: Module) -> None:
        self._module, self._known = module, dict[Letter, bool]()
        self._listed: dict[tuple[str, ...], list[Letter]] = {}
        self._facts = [assumption.formula for assumption in module.assumptions]
        self._facts += [make(Op.IFF, (label(name), formula)) for name, formula in module.definitions.items()]
        self._facts += [negation(label(name)) for name in module.hidden]  # no continuation misses a reading
        fields = [node for node in postorder(self._facts) if node.op is Op.PRESENT]
        self._facts += [disjunction([negation(STEPPED), field]) for field in fields]  # only a reset may lack one

    @cached_property
    def solver(self) -> Solver:
        solver = Solver()
        solver.add(self._facts)
        return solver

    def allows(self, letter: Letter) -> bool:
        if self._facts and letter not in self._known:
            with self.solver.assuming(_literal(label(name), name in letter) for name in self._module.labels):
                self._known[letter] = self.solver.is_satisfiable()
        return self._known.get(letter, True)

    def letters(self, names: Sequence[str]) -> Iterator[Letter]:
        """A feasible label set for each way that these labels can come out."""
        if (key := tuple(names)) not in self._listed:
            self._listed[key] = []
            while (letter := self.example(conjunction(_differs(own, names) for own in self._listed[key]))) is not None:
                self._listed[key].append(letter)
        return iter(self._listed[key])

    def example(self, formula: Node) -> Letter | None:
        """A feasible label set that satisfies `formula`."""
        with self.solver.assuming([formula]):
            model = self.solver.preferred_model((label(name), False) for name in self._module.labels)
        return None if model is None else frozenset(node.value for node, holds in model.items() if holds)


class Progression:
    def __init__(self, formula: Node, feasibility: Feasibility) -> None:
        self._formula, self._feasibility = formula, feasibility
        self._pasts = [node for node in postorder([formula]) if node.op is Op.SINCE]
        self._past_operands = [operand for node in self._pasts for operand in node.args]
        self._start = Residual(formula, ((),) * len(self._pasts))
        self._satisfiable: dict[Residual, bool] = {}

    def after(self, episode: Sequence[Letter]) -> Residual:
        state = self._start
        for letter in episode:
            state = self._step(state, letter)
        return state

    def violations(self, episode: Sequence[Letter]) -> tuple[list[bool], Residual]:
        """Where a recovering rule is violated, and so starts anew; and what it owes at the end."""
        state, found = self._start, []
        for letter in episode:
            state = self._step(state, letter)
            found.append(not self.can_be_satisfied(state, letter))
            if found[-1]:
                state = state._replace(owed=self._formula)
        return found, state

    def survives(self, state: Residual, letter: Letter) -> bool:
        """Whether reading `letter` for ever satisfies what is owed."""
        while state.owed.temporal and (following := self._step(state, letter)).memory != state.memory:
            state = following
        return self._unfold(state, letter, for_ever=True)[state.owed] is TRUE

    def can_be_violated(self, state: Residual) -> bool:
        """By some continuation: one label set for ever, if that does it, and otherwise any that a search finds."""
        steady = self._feasibility.example(negation(self._unfold(state, None, for_ever=True)[state.owed]))
        if steady is not None and not self.survives(state, steady):
            return True
        states, seen = [state], {state}
        for own in states:
            for letter in self._feasibility.letters(labels_in(self._formula)):
                following = self._step(own, letter)
                if not self.can_be_satisfied(following, letter):
                    return True
                if following not in seen:
                    seen.add(following)
                    states.append(following)
            if len(seen) > _MOST_STATES:
                raise _too_far()
        return False

    def can_be_satisfied(self, state: Residual, likely: Letter) -> bool:
        """By some infinite continuation. `likely` is a feasible label set to try first."""
        if state not in self._satisfiable:
            self._satisfiable[state] = state.owed is not FALSE and (self.survives(state, likely) or self._search(state))
        return self._satisfiable[state]

    def _search(self, start: Residual) -> bool:
        """No obligation of a safety formula can be put off for ever, so any cycle satisfies it."""
        path = {start: self._successors(start)}
        found = self._has_steady_letter(start)
        while path and not found:
            if len(self._satisfiable) + len(path) > _MOST_STATES:
                raise _too_far()
            last = next(reversed(path))
            state = next(path[last], None)
            if state is None:
                del path[last]
                self._satisfiable[last] = False
            elif state in path or state in self._satisfiable:
                found = state in path or self._satisfiable[state]
            else:
                path[state] = self._successors(state)
                found = self._has_steady_letter(state)
        self._satisfiable |= dict.fromkeys(path, True)
        return found

    def _has_steady_letter(self, state: Residual) -> bool:
        letter = self._feasibility.example(self._unfold(state, None, for_ever=True)[state.owed])
        return letter is not None and self.survives(state, letter)

    def _successors(self, state: Residual) -> Iterator[Residual]:
        """For each way that the past can go on, the least sets of obligations that a feasible label set leaves."""
        now, solver = self._unfold(state, None), self._feasibility.solver
        demands, operands = [now[state.owed]], [now[operand] for operand in self._past_operands]
        obligations = _obligations(demands[0])
        preferences = [(obligation, False) for obligation in obligations] + [(operand, False) for operand in operands]
        while True:
            with solver.assuming(demands):
                model = solver.preferred_model(preferences)
            if model is None:
                return
            owed = [obligation for obligation in obligations if model[obligation]]
            yield Residual(_all(owed), self._remember(state.memory, [model[operand] for operand in operands]))
            demands.append(negation(conjunction([*owed, *(_literal(operand, model[operand]) for operand in operands)])))

    def _step(self, state: Residual, letter: Letter) -> Residual:
        now = self._unfold(state, letter)
        operands = [now[operand] is TRUE for operand in self._past_operands]
        return Residual(now[state.owed], self._remember(state.memory, operands))

    def _remember(self, memory: tuple[Ages, ...], operands: list[bool]) -> tuple[Ages, ...]:
        """Of the ages that are past the lower bound, only the youngest matters."""
        remembered = []
        for past, ages, left, right in zip(self._pasts, memory, operands[::2], operands[1::2], strict=True):
            low, high, _ = past.value
            now = [0] if right else []
            if left:
                now += [age + 1 for age in ages]
            ripe = [low if high is None else age for age in now if age >= low and (high is None or age < high)]
            remembered.append((*(age for age in now if age < low), *ripe[:1]))
        return tuple(remembered)

    def _unfold(self, state: Residual, letter: Letter | None, for_ever: bool = False) -> dict[Node, Node]:
        """What each subformula says of this position, and in the `U` that are left, of the next.

        With no `letter`, labels stay as they are. `for_ever` takes every later position to be like this one.
        """
        now: dict[Node, Node] = {}
        memory = dict(zip(self._pasts, state.memory, strict=True))
        for node in postorder([state.owed, *self._past_operands]):
            operands = [now[arg] for arg in node.args]
            if node.op is Op.LABEL:
                now[node] = node if letter is None else _literal(TRUE, node.value in letter)
            elif node.op is Op.UNTIL or node.op is Op.SINCE:
                (left, right), (low, high, _) = operands, node.value
                if node.op is Op.SINCE:
                    rest = _literal(TRUE, any(age + 1 >= low for age in memory[node]))
                elif for_ever:
                    rest = right
                else:
                    rest = FALSE if high == 0 else until(node.args[0], node.args[1], max(low - 1, 0), high and high - 1)
                now[node] = _any([FALSE if low else right, _all([left, rest])])
            else:
                now[node] = _connective(node, operands)
        return now


def _too_far() -> UsageError:
    return UsageError(f"the reference looks ahead over at most {_MOST_STATES:,} states: use smaller bounds")


def _literal(formula: Node, holds: bool) -> Node:
    return formula if holds else negation(formula)


def _differs(letter: Letter, names: Sequence[str]) -> Node:
    return negation(conjunction(_literal(label(name), name in letter) for name in names))


def _all(formulas: Sequence[Node]) -> Node:
    """Flat, and with only the strongest of the obligations that differ just in their upper bound."""
    strongest: dict[object, tuple[float, Node]] = {}
    for formula in formulas:
        for conjunct in formula.args if formula.op is Op.AND else [formula]:
            inner = conjunct.args[0] if conjunct.op is Op.NOT else conjunct
            kind: object = conjunct
            weakness = 0.0
            if inner.op is Op.UNTIL and inner.value[1] is not None:
                kind = conjunct.op, inner.args, inner.value[0]
                weakness = inner.value[1] if inner is conjunct else -inner.value[1]
            if kind not in strongest or weakness < strongest[kind][0]:
                strongest[kind] = weakness, conjunct
    return conjunction(conjunct for _, conjunct in strongest.values())


def _any(formulas: Sequence[Node]) -> Node:
    return negation(_all([negation(formula) for formula in formulas]))


def _connective(node: Node, operands: list[Node]) -> Node:
    if node.op is Op.NOT:
        return negation(operands[0])
    if node.op is Op.IFF:
        return _any([_all(operands), negation(_any(operands))])
    if node.op is not Op.AT_MOST:
        return _all(operands)
    terms = list(zip(operands, node.value[0], strict=True))
    room = node.value[1] - sum(weight for operand, weight in terms if operand is TRUE)
    open_terms = [(operand, weight) for operand, weight in terms if operand is not TRUE and operand is not FALSE]
    if not open_terms:
        return _literal(TRUE, room >= 0)
    formulas, weights = zip(*open_terms, strict=True)
    return make(Op.AT_MOST, formulas, (weights, room))


def _obligations(formula: Node) -> list[Node]:
    """Each `U` under the connectives, as it or its negation would help `formula` to hold."""
    wanted, seen, found = [(formula, True)], {(formula, True)}, []
    for node, holds in wanted:
        if node.op is Op.UNTIL:
            found.append(_literal(node, holds))
        for i, operand in enumerate(nodes.connected_by(node)):
            flips = node.op is Op.NOT or (node.op is Op.AT_MOST and node.value[0][i] > 0)
            if (operand, holds != flips) not in seen:
                seen.add((operand, holds != flips))
                wanted.append((operand, holds != flips))
    return found
