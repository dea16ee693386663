"""One property's robustness over many episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class MarginSummary:
    """The closest call, with the `least` margin, is in this `episode`: a seed, or a log's name for it.

    `position` is where that margin was reached. A budget has none.
    """

    least: float
    median: float
    episode: Any
    position: int | None

    def described(self, episode: str) -> str:
        """`episode` is the word for what names one."""
        place = f"{episode} {self.episode}" + ("" if self.position is None else f", position {self.position}")
        return f"the least margin is {self.least:.4g} ({place}), and the median {self.median:.4g}"


def median_margin(margins: Sequence[float] | np.ndarray) -> float:
    """Between -inf and +inf, it is the lower."""
    lower, upper = np.sort(margins)[[(len(margins) - 1) // 2, len(margins) // 2]].tolist()
    return lower if lower == -np.inf else (lower + upper) / 2
