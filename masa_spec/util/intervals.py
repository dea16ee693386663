"""Confidence intervals that keep their promise at every sample size."""

import math

import numpy as np
from scipy.special import betaincinv

Interval = tuple[float, float]

_STAKES = 0.5 ** np.arange(12)[:, None]


def clopper_pearson(successes: float, undecided: float, trials: float, alpha: float) -> Interval:
    """The exact binomial interval (Clopper and Pearson, 1934), at level `alpha`. An undecided trial widens it."""
    most = successes + undecided
    low = betaincinv(successes, trials - successes + 1, alpha / 2) if successes > 0 else 0.0
    high = betaincinv(most + 1, trials - most, 1 - alpha / 2) if most < trials else 1.0
    return float(low), float(high)


def bounded_mean(values: np.ndarray, counts: np.ndarray, bounds: Interval, alpha: float) -> Interval:
    """An interval for the mean of a quantity within `bounds`, of which `values` were seen `counts` times each.

    Student's interval would be empty after a run of zeros, and call a rare, large cost safe. This one rejects a mean
    when betting against it, at a mixture of stakes, multiplies the capital by 2 / alpha, which Markov's inequality
    makes that unlikely for the true mean. Where a bound is infinite, so is that end of the interval: no sample rules
    out a value that is rare enough and large enough. See Waudby-Smith and Ramdas, "Estimating means of bounded random
    variables by betting", 2024.
    """
    least, most = bounds
    if least == most:
        return bounds
    values, counts = np.clip(values[counts > 0], least, most), counts[counts > 0]
    low = least + _lowest_mean(values - least, counts, alpha / 2) if math.isfinite(least) else least
    high = most - _lowest_mean(most - values, counts, alpha / 2) if math.isfinite(most) else most
    return low, high


def _lowest_mean(values: np.ndarray, counts: np.ndarray, alpha: float) -> float:
    """A lower confidence bound on the mean of a quantity that is never negative."""
    rejected, kept = 0.0, float(np.average(values, weights=counts))
    if kept in (0, math.inf):
        return kept
    for _ in range(40):
        mean = (rejected + kept) / 2
        with np.errstate(divide="ignore"):
            capitals = (np.log1p(_STAKES * (values / mean - 1)) * counts).sum(axis=1)
        if np.logaddexp.reduce(capitals) >= math.log(len(_STAKES) / alpha):
            rejected = mean
        else:
            kept = mean
    return rejected
