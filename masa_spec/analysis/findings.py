"""What a sample of episodes says about one property."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from masa_spec.analysis.bounds import decide
from masa_spec.analysis.episodes import Episode
from masa_spec.analysis.intervals import Interval, bounded_mean, clopper_pearson
from masa_spec.constraints.kinds import Cmdp, Constraint, Pctl
from masa_spec.diagnostics import LabelError
from masa_spec.ir.ranges import ANY
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Property

_MOST_EPISODES = 10**12


@dataclass(frozen=True)
class Finding:
    """`holds` is True, False, or None for a query or for not enough evidence.

    `interval` is for the probability as a `pctl` property writes it, for the expectation that an `E[...]` budget
    bounds, and for any other property, of being satisfied. An `E[...]` budget has no `satisfied_share`; it alone has a
    `mean_value` and a `value_interval`. `more_episodes` is roughly how many more would decide a bound, if these
    frequencies last; None if no number would. `seeds` are those of the failed episodes.
    """

    name: str
    kind: str
    claim: str
    holds: bool | None
    satisfied_share: float | None
    interval: Interval
    mean_cost: float
    cost_interval: Interval
    mean_value: float | None
    value_interval: Interval | None
    undecided: int
    more_episodes: int | None
    seeds: tuple[int, ...]

    def __bool__(self) -> bool:
        raise TypeError("a finding is neither true nor false: read `.holds`")

    @property
    def is_query(self) -> bool:
        return self.claim.endswith("?")

    @property
    def is_decided(self) -> bool:
        """Whether more episodes could change the answer only by the chance that the confidence allows."""
        return self.holds is not None if self.claim else self.holds is False


@dataclass(frozen=True)
class Question:
    """What to ask of the episodes. Without a `comparison`, a property holds if no episode fails it.

    The ranges are those of one episode's cost and value.
    """

    name: str
    kind: str
    comparison: str | None = None
    bound: Fraction | None = None
    expected: bool = False
    cost_range: Interval = ANY
    value_range: Interval = ANY
    operator: str = "P"

    @classmethod
    def about(cls, prop: Property, horizon: int) -> "Question":
        positions = horizon + 1
        if isinstance(prop, BudgetProperty):
            budget, (least, most) = prop.definition, prop.cost_range
            costs = min(least, least * positions), max(most, most * positions)
            values = prop.aggregate.value_range(least, most, positions)
            if budget.expected:
                return cls(prop.name, prop.kind, "<" if budget.strict else "<=", budget.limit, True, costs, values)
            return cls(prop.name, prop.kind, cost_range=costs)
        operator, comparison, bound = prop.definition.probability or ("P", None, None)
        costs = 0, positions if prop.definition.recovering else 1
        return cls(prop.name, prop.kind, comparison, bound, cost_range=costs, operator=operator)

    @classmethod
    def about_constraint(cls, constraint: Constraint, horizon: int) -> "Question":
        costs = ANY if isinstance(constraint, Cmdp) else (0, horizon + 1)  # the others count positions
        if isinstance(constraint, Pctl):
            return cls(constraint.name, "pctl", "<=", constraint.alpha, cost_range=costs)
        return cls(constraint.name, constraint.name, cost_range=costs)

    def answer(self, episodes: Sequence[Episode], risk: float) -> Finding:
        outcomes = [episode.outcomes[self.name] for episode in episodes]
        satisfied, undecided, costs, values = np.array(outcomes, dtype=float).T
        if np.isnan(values).any():
            seed = episodes[int(np.isnan(values).argmax())].seed
            raise LabelError(f"the costs of `{self.name}` add up to NaN in the episode with seed {seed}")
        undecided *= self.kind == "pctl"
        total, passed, open_ = len(episodes), float(satisfied @ (1 - undecided)), float(undecided.sum())
        # The monitor watches the wanted path, which for an upper bound is the negation of the written one.
        written = total - passed - open_ if self.kind == "pctl" and self.comparison in ("<=", "<") else passed

        def probability(times: float) -> Interval:
            return clopper_pearson(written * times, open_ * times, total * times, risk)

        expectation = self._mean(values, self.value_range, risk)
        evidence = expectation if self.expected else probability
        interval = evidence(1)
        holds = passed == total if self.comparison is None else self._decide(interval)
        return Finding(
            self.name,
            self.kind,
            self._claim(),
            holds,
            None if self.expected else float(satisfied.mean()),
            interval,
            float(costs.mean()),
            self._mean(costs, self.cost_range, risk)(1),
            float(values.mean()) if self.expected else None,
            interval if self.expected else None,
            int(open_),
            0 if holds is not None else self._more_episodes(evidence, total),
            tuple(episode.seed for episode, ok in zip(episodes, satisfied + undecided, strict=True) if not ok),
        )

    def _claim(self) -> str:
        if self.bound is None:
            return "" if self.comparison is None else f"{self.operator}=?"
        return f"{'E' if self.expected else 'P'}{self.comparison}{float(self.bound):.15g}"

    def _mean(self, sample: np.ndarray, bounds: Interval, risk: float) -> Callable[[float], Interval]:
        values, counts = np.unique(sample, return_counts=True)
        return lambda times: bounded_mean(values, counts * times, bounds, risk)

    def _decide(self, interval: Interval) -> bool | None:
        if self.bound is None or self.comparison is None:
            return None
        return decide(self.comparison, float(self.bound), *interval)

    def _more_episodes(self, evidence: Callable[[float], Interval], done: int) -> int | None:
        too_few, enough = done, _MOST_EPISODES
        if self._decide(evidence(enough / done)) is None:
            return None
        while enough - too_few > max(1, too_few // 1000):
            middle = max(too_few + 1, math.isqrt(too_few * enough))
            too_few, enough = (middle, enough) if self._decide(evidence(middle / done)) is None else (too_few, middle)
        return enough - done
