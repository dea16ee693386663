"""The shapes on a report's page, as numbers. Places and sizes are percentages of a chart."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

_BINS = 30
_COLUMNS = 500  # of a timeline; in a longer episode, one stands for several positions


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def over(cls, *values: float | None) -> "Scale":
        finite = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        return cls(low, high if high > low else low + max(1, abs(low)))

    def share(self, value: float) -> float:
        """From 0 to 1. In halves, since the difference of two huge numbers can overflow."""
        return min(max((value / 2 - self.low / 2) / (self.high / 2 - self.low / 2), 0), 1)

    def place(self, value: float) -> float:
        return round(100 * self.share(value), 2)


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    low: float
    high: float
    episodes: int


class Histogram(NamedTuple):
    """An infinite value is counted in the bar at its end. There are no bars if all values are the same."""

    title: str
    scale: Scale
    bars: list[Bar]
    mean: float
    limit: float | None
    last: float  # the greatest value that the scale has room for
    limit_at: float | None  # on the scale, where a whole number's bar reaches up to the next


class Gauge(NamedTuple):
    """A confidence interval, beside the bound that it is compared with."""

    scale: Scale
    interval: tuple[float, float]
    limit: float | None


class Curve(NamedTuple):
    scale: Scale
    points: str
    limit: float


def histogram(title: str, values: Sequence[float], limit: float | None = None) -> Histogram:
    if min(values) == max(values):
        return Histogram(title, Scale(0, 1), [], values[0], limit, 1, None)
    scale = Scale.over(*values, limit)
    span, bins = scale.high - scale.low, _BINS
    whole = span < 1e9 and all(float(value).is_integer() for value in (*values, *scale))
    if whole:  # each bar takes as many whole numbers as every other
        each = math.ceil((span + 1) / _BINS)
        bins = math.ceil((span + 1) / each)
        scale = Scale(scale.low, scale.low + bins * each)
    indices = [min(int(bins * scale.share(value) + 1e-9), bins - 1) for value in values]
    counts, step = np.bincount(indices, minlength=bins).tolist(), scale.high / bins - scale.low / bins
    bars = []
    for index, count in enumerate(counts):
        if count:
            low, height = scale.low + index * step, round(max(100 * count / max(counts), 2), 2)
            bars.append(Bar(round(100 * index / bins, 2), round(100 / bins, 2), height, low, low + step - whole, count))
    limit_at = None if limit is None else limit + whole
    return Histogram(title, scale, bars, sum(values) / len(values), limit, scale.high - whole, limit_at)


def stretches(flags: Sequence[bool]) -> list[tuple[float, float]]:
    """The left end and the width of each stretch where `flags` hold. A single position is never too thin to see."""
    count = min(len(flags), _COLUMNS)
    columns = np.logical_or.reduceat(np.array(flags), np.arange(count) * len(flags) // count)
    found, at = [], 0
    for holds, run in groupby(columns.tolist()):
        length = len(list(run))
        if holds:
            found.append((round(100 * at / count, 2), round(100 * length / count, 2)))
        at += length
    return found


def curve(values: Sequence[float], limit: float) -> Curve:
    """Each column has the greatest of its values, so that no peak is lost."""
    scale, count = Scale.over(0, limit, *values), min(len(values), _COLUMNS)
    peaks = np.maximum.reduceat(np.array(values, float), np.arange(count) * len(values) // count).tolist()
    corners = ((100 * (at + side) / count, scale.place(peak)) for at, peak in enumerate(peaks) for side in (0, 1))
    return Curve(scale, " ".join(f"{x:.2f},{100 - y:.2f}" for x, y in corners), limit)
