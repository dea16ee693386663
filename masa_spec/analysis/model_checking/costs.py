"""Expected costs and returns, at best and at worst."""

from typing import NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.mdp import MDP, Graph
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.objectives import Letters, distinct_letters, joined
from masa_spec.analysis.model_checking.policy_iteration import PolicyIteration, step_back
from masa_spec.analysis.model_checking.product_model import product
from masa_spec.analysis.model_checking.progress import Progress
from masa_spec.diagnostics import LabelError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.spec import Spec


class Expected(NamedTuple):
    """For each state, a total and how far it may be out. It is NaN where gains and losses may both go on for ever."""

    values: np.ndarray
    errors: np.ndarray


def cost_automaton(budget: BudgetProperty, spec: Spec, letters: Letters) -> tuple[np.ndarray, np.ndarray]:
    """The moves and the costs [state, letter], where a state is that of the rules that the budget counts."""
    rules = [spec.all_rules[spec.index[name]] for name in budget.counted_rules]
    tables = [
        (rule.owing_automaton if letters.terminal.any() else rule.automaton).table(letters.codes) for rule in rules
    ]
    moves, states = joined([table.targets for table in tables], letters)
    broken = [
        (table.verdicts_at(letters.terminal) == Verdict.VIOLATED)[own]
        for table, own in zip(tables, states, strict=True)
    ]
    costs = np.empty(moves.shape)
    for at in np.ndindex(moves.shape):
        names = tuple(name for name, own in zip(budget.counted_rules, broken, strict=True) if own[at])
        costs[at] = budget.amount(letters.codes[at[1]], names, letters.signals[at[1]]) / budget.accumulator.scale
    for _, letter in np.argwhere(~np.isfinite(costs))[:1]:
        raise LabelError(
            f"the cost of budget `{budget.name}` is not finite, with the signals {letters.signals[letter]}"
        )
    return moves, costs


def expected_costs(
    budget: BudgetProperty, spec: Spec, model: Model, horizon: int | None, progress: Progress
) -> tuple[Expected, Expected]:
    """For each first state, the least and the most that any policy expects, with any discount of the budget."""
    labels, bit = spec.select(budget.name).labels_read, spec.vocabulary.alphabet.bit
    letters = distinct_letters(labels, model, bit, model.terminal, budget.signals)
    (moves, costs), discount = cost_automaton(budget, spec, letters), budget.aggregate.discount or 1.0
    pairs = product(
        model, letters.of_state, moves, moves[0, letters.of_state], np.arange(model.num_states), merged=True
    )
    amounts = discount * pairs.mdp.means(pairs.charged(model, letters.of_state, costs))

    def extreme(sign: int) -> Expected:
        values, errors = greatest_totals(pairs.mdp, sign * amounts, discount, horizon, progress)
        first = costs[0, letters.of_state]
        return Expected(first + sign * values[pairs.firsts], errors[pairs.firsts] + np.abs(first) * model.rounding)

    most = extreme(1)
    return extreme(-1) if model.has_choices else most, most


def greatest_totals(mdp: MDP, gains: np.ndarray, discount: float, horizon: int | None, progress: Progress) -> Expected:
    """Of a gain for each row."""
    one, allowed = np.ones(1), np.ones(len(gains), bool)
    if horizon is not None:
        states, values, later = np.arange(mdp.size, dtype=np.int32), np.zeros(mdp.size), np.zeros(mdp.size)
        largest = 0.0
        for step in range(horizon):
            progress(f"step {step + 1:,} of {horizon:,}")
            values, later = later, values if discount == 1 else values * discount
            step_back(tuple(mdp), gains[:, None], one, allowed, states, later, values)
            largest = max(largest, values.max(), -values.min())
        sizes = np.full(mdp.size, largest + np.abs(gains).max()) if gains.min() < 0 < gains.max() else np.abs(values)
        return Expected(values, sizes * (horizon + 1) * mdp.rounding)
    growing, unbounded = np.zeros(mdp.size + 2, bool), np.inf
    if discount == 1 and gains.max() > 0:
        graph = Graph(mdp)
        endless = graph.end_components(np.arange(mdp.size + 2) < mdp.size)[1]
        growing[graph.owners[endless & (gains > 0)]] = True
        growing[graph.reaching(growing)[0]] = True
        allowed, unbounded = ~growing[graph.owners], np.nan if (gains[endless] < 0).any() else np.inf
    totals = PolicyIteration(mdp, gains[:, None], discount, allowed, np.zeros((mdp.size, 1)))
    best = totals.best(one)
    values = np.where(growing[:-2], unbounded, np.where(totals.live, best.totals[:, 0], -np.inf))
    return Expected(values, totals.errors(best)[:, 0])
