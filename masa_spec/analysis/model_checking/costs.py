"""A budget's expected cost over a number of steps."""

from itertools import product

import numpy as np

from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.objectives import Columns, distinct_letters
from masa_spec.analysis.model_checking.progress import Progress
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.spec import Spec


def expected_costs(
    budget: BudgetProperty, spec: Spec, model: Model, columns: Columns, horizon: int, maximise: bool, progress: Progress
) -> np.ndarray:
    """For each first state, the least or most that any policy expects, with the budget's discount if it has one."""
    rules = [spec.all_rules[spec.index[name]] for name in budget.counted_rules]
    names = list(dict.fromkeys([*budget.labels, *(label for rule in rules for label in rule.labels)]))
    letters = distinct_letters(names, columns, spec.vocabulary.alphabet.bit, model.terminal)
    tables = [rule.owing_automaton.table(letters.codes) for rule in rules]
    tables = [table._replace(verdicts=table.verdicts_at(letters.terminal)) for table in tables]
    # The states of the rules that the budget counts, taken together. With no rule there is one.
    joint = {states: i for i, states in enumerate(product(*(range(len(table.targets)) for table in tables)))}
    targets, costs = np.empty((len(joint), len(letters.codes)), int), np.empty((len(joint), len(letters.codes)))
    for (states, i), (letter, code) in product(joint.items(), enumerate(letters.codes)):
        steps = [(table.targets[q, letter], table.verdicts[q, letter]) for table, q in zip(tables, states, strict=True)]
        broken = tuple(
            name for name, (_, verdict) in zip(budget.counted_rules, steps, strict=True) if verdict == Verdict.VIOLATED
        )
        targets[i, letter] = joint[tuple(target for target, _ in steps)]
        costs[i, letter] = budget.amount(code, broken, None) / budget.accumulator.scale
    targets, costs = targets[:, letters.of_state].T, costs[:, letters.of_state].T
    size, matrix = model.num_states, model.stacked()
    going_on, arrival = (budget.aggregate.discount or 1.0) * ~model.terminal[:, None], costs
    for step in range(horizon):
        progress(f"step {step + 1:,} of {horizon:,}")
        choices = (matrix @ arrival).reshape(size, model.num_actions, -1)
        later = choices.max(axis=1) if maximise else choices.min(axis=1)
        arrival = costs + going_on * np.take_along_axis(later, targets, axis=1)
    return arrival[:, 0]
