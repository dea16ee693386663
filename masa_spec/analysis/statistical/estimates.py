"""What a sample of episodes says about one property."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from masa_spec.analysis.statistical.samples import Episode
from masa_spec.analysis.statistical.task_outcomes import TaskSuccess
from masa_spec.compat.masa_constraints import Constraint
from masa_spec.diagnostics import LabelError
from masa_spec.ir.properties import Bound
from masa_spec.results import Result
from masa_spec.robustness.summary import MarginSummary, median_margin
from masa_spec.runtime.interface import Property
from masa_spec.util.intervals import Interval, bounded_mean, clopper_pearson

_MOST_EPISODES = 10**12


@dataclass(frozen=True)
class Estimate(Result):
    """`interval` is for the probability as a `pctl` property writes it, for the expectation that an `E[...]` budget
    bounds, and for any other property, of being satisfied.

    An `E[...]` budget has no `satisfied_share`; it alone has a `mean_value` and a `value_interval`. `more_episodes` is
    roughly how many more would decide a bound, if these frequencies last; None if no number would. `seeds` are those
    of the failed episodes.
    """

    name: str
    claim: str
    satisfied_share: float | None
    interval: Interval
    mean_cost: float
    cost_interval: Interval
    mean_value: float | None
    value_interval: Interval | None
    undecided: int
    more_episodes: int | None
    seeds: tuple[int, ...]
    robustness: MarginSummary | None

    @property
    def observed(self) -> str:
        """The satisfied share or the mean, as text. A share with failures is never rounded to 100%."""
        if self.satisfied_share is None:
            return f"mean {self.mean_value:.4g}"
        return ">99.9%" if 0.999 < self.satisfied_share < 1 else f"{self.satisfied_share:.1%}"

    @property
    def is_decided(self) -> bool:
        """Whether more episodes could change the answer only by the chance that the confidence allows."""
        return self.holds is not None if self.claim else self.holds is False


def estimate(
    prop: Property | Constraint | TaskSuccess, episodes: Sequence[Episode], horizon: int, alpha: float
) -> Estimate:
    """Each interval is wrong with probability at most `alpha`. No episode has more than `horizon` steps."""
    bound, total = prop.bound, len(episodes)
    satisfied, undecided, costs, values = np.array([e.outcomes[prop.name][:4] for e in episodes], dtype=float).T
    if np.isnan(values).any():
        seed = episodes[int(np.isnan(values).argmax())].seed
        raise LabelError(f"the costs of `{prop.name}` add up to NaN in the episode with seed {seed}")
    expected = prop.is_expectation
    if bound is None or expected:  # only a path goes on past the end of an episode
        undecided[:] = 0
    passed, open_ = float(satisfied @ (1 - undecided)), float(undecided.sum())
    # The monitor watches the wanted path, which may be the negation of the written one.
    written = total - passed - open_ if prop.watches_negation else passed

    def probability(times: float) -> Interval:
        return clopper_pearson(written * times, open_ * times, total * times, alpha)

    evidence = _mean(values, prop.value_range(horizon + 1), alpha) if expected else probability
    interval = evidence(1)
    holds = passed == total if bound is None else bound.decide(*interval)
    return Estimate(
        prop.kind,
        holds,
        is_query=prop.is_query,
        name=prop.name,
        claim="" if bound is None else str(bound),
        satisfied_share=None if expected else float(satisfied.mean()),
        interval=interval,
        mean_cost=float(costs.mean()),
        cost_interval=_mean(costs, prop.cost_range(horizon + 1), alpha)(1),
        mean_value=float(values.mean()) if expected else None,
        value_interval=interval if expected else None,
        undecided=int(open_),
        more_episodes=_more_episodes(bound, evidence, total) if bound is not None and holds is None else 0,
        seeds=tuple(episode.seed for episode, ok in zip(episodes, satisfied + undecided, strict=True) if not ok),
        robustness=_margins(prop.name, episodes),
    )


def _margins(name: str, episodes: Sequence[Episode]) -> MarginSummary | None:
    margins = np.array([episode.outcomes[name].robustness for episode in episodes], float)
    if np.isnan(margins).any():  # the property has none
        return None
    closest = episodes[int(margins.argmin())]
    position = closest.outcomes[name].robustness_at
    return MarginSummary(float(margins.min()), median_margin(margins), closest.seed, position)


def _mean(sample: np.ndarray, bounds: Interval, alpha: float) -> Callable[[float], Interval]:
    """A function that gives the interval, had each value been seen some number of times as often."""
    values, counts = np.unique(sample, return_counts=True)
    return lambda times: bounded_mean(values, counts * times, bounds, alpha)


def _more_episodes(bound: Bound, evidence: Callable[[float], Interval], done: int) -> int | None:
    too_few, enough = done, _MOST_EPISODES
    if bound.decide(*evidence(enough / done)) is None:
        return None
    while enough - too_few > max(1, too_few // 1000):
        middle = max(too_few + 1, math.isqrt(too_few * enough))
        if bound.decide(*evidence(middle / done)) is None:
            too_few = middle
        else:
            enough = middle
    return enough - done
