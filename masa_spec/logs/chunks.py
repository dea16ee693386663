"""What every log reader gives."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.runtime.batch.readings import Where
from masa_spec.wording import fold

# As `key` gives them, best first.
EPISODE_KEYS = (
    *(f"episode{ending}" for ending in ("", "id", "index", "idx", "number", "num", "no", "nr", "s")),
    *("ep", "épisode", "episodio"),
)
STEP_KEYS = ("step", "timestep")
END_KEYS = ("terminated", "truncated", "done")


class LogError(LabelError):
    """A log cannot be read, or does not fit the spec."""


class Chunk(NamedTuple):
    """Consecutive positions. The rows in `opens` begin the episodes named `episodes`; `where` places a row."""

    labels: np.ndarray
    signals: dict[str, np.ndarray]
    opens: np.ndarray
    episodes: list[str]
    where: Where


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """The same for `obs[2]`, `Obs 2` and `obs_2`."""
    return fold(re.sub(r"(?<=\d)\D+(?=\d)|-(?=\d+\])", "/", name)).translate(dict.fromkeys(map(ord, '[]."#')))
