"""What the episodes of a log add up to, for one property."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.results import Result
from masa_spec.robustness.summary import MarginSummary
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.interface import Property
from masa_spec.spec import Spec


class Failure(NamedTuple):
    episode: str
    position: int


@dataclass(frozen=True)
class LogResult(Result):
    """`holds` is whether no episode failed. For a bound, it is whether all of `interval` meets it; None if part does.

    Only a budget has a `mean_value`. `undecided` episodes were truncated before they decided a `pctl` path.
    """

    failed: int
    first_failure: Failure | None
    mean_cost: float
    mean_value: float | None
    interval: tuple[float, float] | None
    undecided: int
    robustness: MarginSummary | None


class Totals:
    """A budget's total value is exact where its cost is."""

    def __init__(self, spec: Spec, prop: Property) -> None:
        self._prop, self._budget = prop, next((budget for budget in spec.budgets if budget is prop), None)
        self._episodes = self._failed = self._passed = self._undecided = 0
        self._first: Failure | None = None
        self._cost, self._values = 0.0, Counter[float]()
        self._value: Fraction | float = Fraction(0)

    def add(self, names: list[str], batch: InPlaceBatch, terminated: np.ndarray) -> None:
        """For episodes that have ended."""
        name, row = self._prop.name, batch.row[self._prop.name]
        failed, undecided = batch.violated_at[row] >= 0, np.zeros(len(names), bool)
        if failed.any() and self._first is None:
            self._first = Failure(names[failed.argmax()], int(batch.violated_at[row, failed.argmax()]))
        if self._budget is not None:
            self._value += batch.total_value(self._budget)
        elif self._prop.bound is not None:  # only a path goes on past the end of an episode
            undecided = ~(terminated | batch.assured(name) | batch.violated_for_good(name))
        if self._budget is not None and self._prop.is_expectation:
            if np.isnan(values := batch.value(self._budget)).any():
                raise LabelError(f"the costs of `{name}` add up to NaN in episode {names[np.isnan(values).argmax()]}")
            self._values.update(values.tolist())
        self._episodes, self._failed = self._episodes + len(names), self._failed + int(failed.sum())
        self._passed += int((~failed & ~undecided).sum())
        self._undecided += int(undecided.sum())
        self._cost += float(batch.cum_costs[row].sum())

    def result(self, longest: int, alpha: float, margins: MarginSummary | None) -> LogResult:
        """No episode has more positions than the `longest`. An interval is wrong with probability at most `alpha`."""
        prop, count, interval = self._prop, self._episodes, None
        holds: bool | None = not self._failed
        if prop.bound is not None:
            from masa_spec.util.intervals import bounded_mean, clopper_pearson  # which loads scipy

            if prop.is_expectation:
                values, counts = np.array(list(self._values)), np.array(list(self._values.values()))
                interval = bounded_mean(values, counts, prop.value_range(longest), alpha)
            else:  # the monitor watches the wanted path, which may be the negation of the written one
                written = count - self._passed - self._undecided if prop.watches_negation else self._passed
                interval = clopper_pearson(written, self._undecided, count, alpha)
            holds = prop.bound.decide(*interval)
        mean = None if self._budget is None else float(self._value / count)
        found = self._failed, self._first, self._cost / count, mean, interval, self._undecided
        return LogResult(prop.kind, holds, prop.is_query, *found, margins)
