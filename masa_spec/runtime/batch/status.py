"""What a batch reports: the fields of each property, as arrays with one item an episode."""

from typing import Any, NamedTuple

from masa_spec.diagnostics import UnknownNameError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.batch.arrays import Array, Arrays
from masa_spec.runtime.batch.tables import DEAD, OPEN, UNSATISFIED, bounded_limit
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.wording import did_you_mean


class Fields(NamedTuple):
    """`violated_at` is -1 for none. Only a budget has a `value`."""

    verdict: Array
    satisfied: Array
    cum_cost: Array
    violated_at: Array
    value: Array = None


class BatchStatus(NamedTuple):
    """`status[name]` is a property's `Fields`. A named tuple, so that it can leave `jax.jit`."""

    properties: dict[str, Fields]
    invalid: Array

    def __getitem__(self, name: Any) -> Any:
        if name not in self.properties:
            raise UnknownNameError(f"there is no property {name!r}; {did_you_mean(name, self.properties)}")
        return self.properties[name]


def is_violated(flags: Array, negated: Any) -> Array:
    """From the flags of all a rule's parts. A negated rule is violated when they are all satisfied for good."""
    return (flags & (DEAD + (OPEN - DEAD) * negated) != 0) ^ negated


def is_unsatisfied(flags: Array, negated: Any) -> Array:
    return (flags & UNSATISFIED != 0) ^ negated


def is_under(value: Array, limit: Array, strict: bool) -> Array:
    return value < limit if strict else value <= limit


def is_within(budget: BudgetProperty, aggregate: Array, read: Array, arrays: Arrays) -> Array:
    """`aggregate` is in the accumulator's units, and `read` counts the positions."""
    accumulator, limit = budget.accumulator, bounded_limit(budget)
    if accumulator.mean and budget.exact:
        limit = limit * arrays.cast(read, arrays.xp.int64)
    elif accumulator.mean:
        aggregate = arrays.divide(aggregate, read)
    return is_under(aggregate, limit, accumulator.strict) | (read == 0) | (not accumulator.enforced)


def value_of(budget: BudgetProperty, aggregate: Array, read: Array, arrays: Arrays) -> Array:
    accumulator = budget.accumulator
    scale = float(accumulator.scale if accumulator.discount is None else 1)
    return arrays.divide(
        aggregate, scale * arrays.array(read + (read == 0), arrays.xp.float64) if accumulator.mean else scale
    )


def verdicts(violated: Array, assured: Array, arrays: Arrays) -> Array:
    """`assured` is where it is satisfied for good, unless it is violated."""
    return arrays.xp.where(violated, int(Verdict.VIOLATED), arrays.cast(assured, arrays.index))
