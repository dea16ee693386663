"""Each property that `solve` must meet, as a limit on the expected total that an automaton charges."""

import math
from typing import NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.costs import cost_automaton
from masa_spec.analysis.model_checking.monitor_table import monitor_table
from masa_spec.analysis.model_checking.objectives import Letters
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.interface import Property
from masa_spec.runtime.rules import RuleProperty
from masa_spec.spec import Spec


class CostLimit(NamedTuple):
    """`moves` and `charges` are by [state, letter]. For all but an expectation, failing is charged 1.

    An episode that is truncated in a state is charged `at_end`, and one that goes on there for ever `by_staying`.
    Nothing more is charged from a state that is not `pending`.
    """

    prop: Property
    limit: float
    moves: np.ndarray
    charges: np.ndarray
    pending: np.ndarray
    at_end: np.ndarray
    by_staying: np.ndarray
    discount: float = 1.0
    is_path: bool = False  # whether it goes on past the time limit

    @property
    def is_strict(self) -> bool:
        return self.prop.bound is not None and self.prop.bound.is_strict

    @property
    def is_sure(self) -> bool:
        """Whether nothing may ever be charged."""
        return self.limit == 0 and not self.is_strict and bool(self.charges.min() >= 0)

    @property
    def scale(self) -> float:
        """What a small change in its total is small beside."""
        if not self.prop.is_expectation:
            return min(self.limit, max(1 - self.limit, 1e-4)) or 1.0  # floats are coarse near 1
        largest = float(np.abs(self.charges).max())
        return (abs(self.limit) if self.charges.min() >= 0 else max(abs(self.limit), largest)) or largest or 1.0

    def lasts(self) -> float:
        """The most steps for which it can be pending."""
        states = np.zeros(1, int)
        for steps in range(len(self.moves) + 1):
            later = np.unique(self.moves[states])
            if not len(later := later[self.pending[later]]):
                return steps
            if np.array_equal(states, later):
                break
            states = later
        return math.inf


def constraints_of(spec: Spec, letters: Letters, horizon: int | None) -> list[CostLimit]:
    """Of all but the queries, and the rules that a budget counts, since it allows for them."""
    rules = [rule for rule in spec.rules if not rule.is_query and rule.name not in spec.budgeted]
    found = [_of_episode(rule, letters) if rule.bound is None else _of_path(rule, letters) for rule in rules]
    for budget in (budget for budget in spec.budgets if not budget.is_query):
        found.append(
            _of_mean(budget, spec, letters) if budget.is_expectation else _of_limit(budget, spec, letters, horizon)
        )
    return found


def _of_path(rule: RuleProperty, letters: Letters) -> CostLimit:
    if rule.nested:
        raise UsageError(f"`{rule.name}` has a nested `P`, which `solve` cannot optimise for: `select` the others")
    table, is_negated = rule.automaton.table(letters.codes), rule.definition.negated
    # A path stays in a terminal state for ever, so its letter is read until nothing more can change.
    targets, verdicts, columns = table.targets, table.verdicts, np.arange(len(letters.codes))
    for _ in range(len(targets).bit_length()):
        targets, verdicts = targets[targets, columns], verdicts[targets, columns]
    broken = np.where(letters.terminal, verdicts, table.verdicts) == Verdict.VIOLATED
    going_on, pending = table.verdicts == Verdict.PENDING, _pending(table.targets, table.verdicts)
    fails = pending[:, None] & (~broken & (letters.terminal | ~going_on) if is_negated else broken)
    limit, never = _allowed(rule), np.zeros(len(pending))
    return CostLimit(
        rule, limit, table.targets, fails * 1.0, pending, never, never + pending * is_negated, is_path=True
    )


def _of_episode(rule: RuleProperty, letters: Letters) -> CostLimit:
    table = (rule.owing_automaton if letters.terminal.any() else rule.automaton).table(letters.codes)
    pending, unsatisfied = (
        _pending(table.targets, table.verdicts),
        (table.verdicts == Verdict.PENDING) & ~table.satisfied,
    )
    fails = (table.verdicts_at(letters.terminal) == Verdict.VIOLATED) | (letters.terminal & unsatisfied)
    at_end = np.zeros(len(pending))
    at_end[table.targets[unsatisfied]] = 1
    return CostLimit(
        rule, 0.0, table.targets, fails * pending[:, None] * 1.0, pending, at_end, pending * float(rule.is_task)
    )


def _allowed(prop: Property) -> float:
    """The probability of the side that a bound limits: its path under `<=`, and the path's negation under `>=`."""
    if prop.bound is None or prop.bound.limit is None:
        return 0.0
    return float(prop.bound.limit if prop.bound.is_upper else 1 - prop.bound.limit)


def _pending(targets: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    pending = np.arange(len(targets)) == 0
    pending[targets[verdicts == Verdict.PENDING]] = True
    return pending


def _of_mean(budget: BudgetProperty, spec: Spec, letters: Letters) -> CostLimit:
    if (discount := budget.aggregate.discount) is None:
        raise UsageError(f"`solve` needs an expectation to be of a `sum` with no window, and `{budget.name}` is not")
    moves, costs = cost_automaton(budget, spec, letters)
    never = np.zeros(len(moves))
    return CostLimit(budget, budget.limit, moves, costs, never == 0, never, never, discount)


def _of_limit(budget: BudgetProperty, spec: Spec, letters: Letters, horizon: int | None) -> CostLimit:
    """A budget on each episode, or a chance constraint."""
    if budget.can_fail_at_end() and horizon is None:
        raise UsageError(f"`{budget.name}` can depend on where an episode ends, so `solve` needs a horizon for it")
    try:
        table = monitor_table(spec.select(budget.name), letters, horizon if budget.can_fail_at_end() else None)
    except TooLarge:
        raise UsageError(
            f"`{budget.name}` can have too many values to follow: limit its expectation, `E[...]`"
        ) from None
    violated, wanted = table.violated[:, 0], budget.asks_for_failures
    pending = ~table.final & ~violated
    fails = pending[:, None] & (~pending & (violated != wanted))[table.moves]
    ending = pending * float(wanted)
    return CostLimit(budget, _allowed(budget), table.moves, fails * 1.0, pending, ending, ending)
