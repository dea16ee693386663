"""What `verify` gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from masa_spec.results import Result
from masa_spec.util.threads import cached_property


@dataclass(frozen=True)
class Verified(Result):
    """`holds` is about every policy. `values` has a number for each first state, and `lower` and `upper` bound that
    number for the model's own start.

    For `pctl` it is the `probability` as written. For another rule it is the least `probability` of violation, and for
    a budget the least `expected_cost`, that any policy has; then `worst` is the greatest.
    """

    lower: float
    upper: float
    values: np.ndarray = field(repr=False)
    probability: float | None = None
    expected_cost: float | None = None
    worst: float | None = None
    note: str = ""
    find_policy: Callable[[], np.ndarray | None] = field(default=lambda: None, repr=False)

    @cached_property
    def policy(self) -> np.ndarray | None:
        """A policy that attains `probability`, worked out on first use.

        It is int[S] if it needs no memory. Otherwise it is int[Q, S], by the automaton's state once it has read the
        model's, and with a horizon int[horizon + 1, Q, S], by the position too. None for a budget, and
        when a policy was given.
        """
        return self.find_policy()
