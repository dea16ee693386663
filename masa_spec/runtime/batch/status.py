"""What a batch reports: the fields of each property, as arrays with one item an episode."""

from typing import Any, NamedTuple

from masa_spec.diagnostics import UnknownNameError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.batch.arrays import Array, Arrays
from masa_spec.runtime.batch.tables import DEAD, OPEN, UNSATISFIED
from masa_spec.wording import did_you_mean


class Fields(NamedTuple):
    """`violated_at` is -1 for none. Only a budget has a `value`."""

    verdict: Array
    satisfied: Array
    cum_cost: Array
    violated_at: Array
    value: Array = None

    def __bool__(self) -> bool:
        raise TypeError("a property's status is neither true nor false: read `.satisfied` or `.verdict`")


class BatchStatus(NamedTuple):
    """`status[name]` is a property's `Fields`. A named tuple, so that it can leave `jax.jit`."""

    properties: dict[str, Fields]
    invalid: Array

    def __getitem__(self, name: Any) -> Any:
        if name not in self.properties:
            raise UnknownNameError(f"there is no property {name!r}; {did_you_mean(name, self.properties)}")
        return self.properties[name]

    def __bool__(self) -> bool:
        raise TypeError("results are neither true nor false: read a property's `.satisfied`")


def is_violated(flags: Array, negated: Any) -> Array:
    """From the flags of all a rule's parts. A negated rule is violated when they are all satisfied for good."""
    return (flags & (DEAD + (OPEN - DEAD) * negated) != 0) ^ negated


def is_unsatisfied(flags: Array, negated: Any) -> Array:
    return (flags & UNSATISFIED != 0) ^ negated


def verdicts(violated: Array, assured: Array, arrays: Arrays) -> Array:
    """`assured` is where it is satisfied for good, unless it is violated."""
    return arrays.xp.where(violated, int(Verdict.VIOLATED), arrays.cast(assured, arrays.index))
