"""What a sample of episodes says about one property."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from masa_spec.analysis.bounds import decide
from masa_spec.analysis.episodes import Episode
from masa_spec.analysis.intervals import Interval, bounded_mean, clopper_pearson
from masa_spec.constraints.kinds import Constraint, Pctl
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Property

_MOST_EPISODES = 10**12


@dataclass(frozen=True)
class Finding:
    """`holds` is True, False, or None for a query or for not enough evidence.

    `interval` is for the probability as a `pctl` property writes it, and for any other kind, of being satisfied.
    `value_interval` is for the expectation that an `E[...]` budget bounds. `more_episodes` is roughly how many more
    would decide it, if these frequencies last; None if no number would. `seeds` are those of the failed episodes.
    """

    name: str
    kind: str
    claim: str
    holds: bool | None
    satisfied_share: float
    interval: Interval
    mean_cost: float
    cost_interval: Interval
    value_interval: Interval | None
    undecided: int
    more_episodes: int | None
    seeds: tuple[int, ...]

    def __bool__(self) -> bool:
        raise TypeError("a finding is neither true nor false: read `.holds`")

    @property
    def is_query(self) -> bool:
        return self.claim.endswith("?")


@dataclass(frozen=True)
class Question:
    """What to ask of the episodes. Without a `comparison`, a property holds if no episode fails it.

    The ranges are those of one episode's cost and value; None where only the sample can suggest one.
    """

    name: str
    kind: str
    comparison: str | None = None
    bound: Fraction | None = None
    expected: bool = False
    cost_range: Interval | None = None
    value_range: Interval | None = None
    operator: str = "P"

    @classmethod
    def about(cls, prop: Property, horizon: int) -> "Question":
        positions = horizon + 1
        if isinstance(prop, BudgetProperty):
            budget, costs, values = prop.definition, *_budget_ranges(prop, positions)
            if budget.expected:
                return cls(prop.name, prop.kind, "<" if budget.strict else "<=", budget.limit, True, costs, values)
            return cls(prop.name, prop.kind, cost_range=costs)
        operator, comparison, bound = prop.definition.probability or ("P", None, None)
        costs = 0, positions if prop.definition.recovering else 1
        return cls(prop.name, prop.kind, comparison, bound, cost_range=costs, operator=operator)

    @classmethod
    def about_constraint(cls, constraint: Constraint, horizon: int) -> "Question":
        if isinstance(constraint, Pctl):
            return cls(constraint.name, "pctl", "<=", constraint.alpha, cost_range=(0, horizon + 1))
        return cls(constraint.name, constraint.name)

    def answer(self, episodes: Sequence[Episode], risk: float) -> Finding:
        outcomes = [episode.outcomes[self.name] for episode in episodes]
        satisfied, undecided, costs, values = np.array(outcomes, dtype=float).T
        undecided *= self.kind == "pctl"
        total, passed, open_ = len(episodes), float(satisfied @ (1 - undecided)), float(undecided.sum())
        # The monitor watches the wanted path, which for an upper bound is the negation of the written one.
        written = total - passed - open_ if self.kind == "pctl" and self.comparison in ("<=", "<") else passed

        def probability(times: float) -> Interval:
            return clopper_pearson(written * times, open_ * times, total * times, risk)

        expectation = self._mean(values, self.value_range, risk)
        evidence = expectation if self.expected else probability
        holds = passed == total if self.comparison is None else self._decide(evidence(1))
        return Finding(
            self.name,
            self.kind,
            self._claim(),
            holds,
            float(satisfied.mean()),
            probability(1),
            float(costs.mean()),
            self._mean(costs, self.cost_range, risk)(1),
            expectation(1) if self.expected else None,
            int(open_),
            0 if holds is not None else self._more_episodes(evidence, total),
            tuple(episode.seed for episode, ok in zip(episodes, satisfied + undecided, strict=True) if not ok),
        )

    def _claim(self) -> str:
        if self.bound is None:
            return "" if self.comparison is None else f"{self.operator}=?"
        return f"{'E' if self.expected else 'P'}{self.comparison}{float(self.bound):.15g}"

    def _mean(self, sample: np.ndarray, known: Interval | None, risk: float) -> Callable[[float], Interval]:
        values, counts = np.unique(sample, return_counts=True)
        if known is None:  # take the range seen, with the limit, and as much again on either side
            seen = [float(values[0]), float(values[-1]), float(self.bound or 0)]
            width = max(seen) - min(seen) or 1.0
            known = min(seen) - width, max(seen) + width
        bounds = known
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


def _budget_ranges(budget: BudgetProperty, positions: int) -> tuple[Interval | None, Interval | None]:
    if not budget.exact:
        return None, None
    accumulator = budget.accumulator
    least = sum(min(weight, 0) for _, weight in budget.terms) / accumulator.scale * budget.refunds
    most = sum(max(weight, 0) for _, weight in budget.terms) / accumulator.scale
    weight = 1.0 if accumulator.mean else min(positions, accumulator.window or positions)
    if accumulator.discount is not None and accumulator.discount < 1:
        weight = (1 - accumulator.discount**positions) / (1 - accumulator.discount)
    return (least * positions, most * positions), (least * weight, most * weight)
