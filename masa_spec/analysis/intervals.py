"""Confidence intervals that keep their promise at every sample size."""

import math

import numpy as np
from scipy.special import betaincinv

Interval = tuple[float, float]

_STAKES = 0.5 ** np.arange(12)[:, None]


def clopper_pearson(successes: float, undecided: float, trials: float, risk: float) -> Interval:
    """Two-sided, and wrong with probability at most `risk`. An undecided trial widens both ends."""
    most = successes + undecided
    low = betaincinv(successes, trials - successes + 1, risk / 2) if successes > 0 else 0.0
    high = betaincinv(most + 1, trials - most, 1 - risk / 2) if most < trials else 1.0
    return float(low), float(high)


def bounded_mean(values: np.ndarray, counts: np.ndarray, bounds: Interval, risk: float) -> Interval:
    """For the mean of a quantity within `bounds`, of which `values` were seen `counts` times each.

    Student's interval would be empty after a run of zeros, and call a rare, large cost safe. This one rejects a mean
    when betting against it, at a mixture of stakes, multiplies the capital by 2 / risk, which Markov's inequality
    makes that unlikely for the true mean.
    """
    least, most = bounds
    if least == most:
        return bounds
    if not math.isfinite(most - least):
        return -math.inf, math.inf
    shares, counts = np.clip((values[counts > 0] - least) / (most - least), 0, 1), counts[counts > 0]
    low, high = _lowest_mean(shares, counts, risk / 2), 1 - _lowest_mean(1 - shares, counts, risk / 2)
    return least + low * (most - least), least + high * (most - least)


def _lowest_mean(shares: np.ndarray, counts: np.ndarray, risk: float) -> float:
    rejected, kept = 0.0, float(np.average(shares, weights=counts))
    for _ in range(40 if kept else 0):
        mean = (rejected + kept) / 2
        with np.errstate(divide="ignore"):
            capitals = (np.log1p(_STAKES * (shares / mean - 1)) * counts).sum(axis=1)
        if np.logaddexp.reduce(capitals) >= math.log(len(_STAKES) / risk):
            rejected = mean
        else:
            kept = mean
    return rejected
