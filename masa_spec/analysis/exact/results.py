"""What `verify` gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from masa_spec.runtime.status import ByName
from masa_spec.util.threads import cached_property


@dataclass(frozen=True)
class Result:
    """`holds` is about every policy: True, False, or None for a query or when it cannot be told.

    `values` has a number for each first state, and `lower` and `upper` bound that number for the model's own start. For
    `pctl` it is the `probability` as written. For another rule it is the least `probability` of violation, and for a
    budget the least `expected_cost`, that any policy has; then `worst` is the greatest.
    """

    kind: str
    holds: bool | None
    lower: float
    upper: float
    values: np.ndarray = field(repr=False)
    worst: float | None = None
    is_query: bool = False
    note: str = ""
    _find_policy: Callable[[], np.ndarray | None] = field(default=lambda: None, repr=False)

    def __bool__(self) -> bool:
        raise TypeError("a result is neither true nor false: read `.holds`")

    @property
    def probability(self) -> float | None:
        return None if self.kind == "budget" else (self.lower + self.upper) / 2

    @property
    def expected_cost(self) -> float | None:
        return (self.lower + self.upper) / 2 if self.kind == "budget" and self.lower > -np.inf else None

    @cached_property
    def policy(self) -> np.ndarray | None:
        """A policy that attains `probability`, worked out on first use.

        It is int[S] if it needs no memory. Otherwise it is int[Q, S], by the automaton's state once it has read the
        model's, and with a horizon int[horizon + 1, Q, S], by the position too. None for a budget, and
        when a policy was given.
        """
        return self._find_policy()


class Results(ByName[Result]):
    @property
    def holds(self) -> bool:
        """Whether every property but the queries is established."""
        return all(result.holds or result.is_query for result in self.values())
