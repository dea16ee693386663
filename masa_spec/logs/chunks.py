"""What every log reader gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError, fold, shorten

# As `key` gives them, best first.
EPISODE_KEYS = ("episode", "episodeid", "episodeindex", "episodeidx", "episodenumber", "episodenum", "episodeno", "ep")


class LogError(LabelError):
    """A log cannot be read, or does not fit the spec."""


class Chunk(NamedTuple):
    """Consecutive positions. The rows in `opens` begin the episodes named `episodes`; `where` places a row."""

    labels: np.ndarray
    signals: dict[str, np.ndarray]
    opens: np.ndarray
    episodes: list[str]
    where: Callable[[int], str]


def key(name: str) -> str:
    """The same for `obs[2]`, `Obs 2` and `obs_2`."""
    return fold(name).translate(dict.fromkeys(map(ord, '[]."#')))


class EpisodeOrder:
    """Checks that each episode's rows stand together. Episodes that count up take no memory."""

    def __init__(self) -> None:
        self.current: str | None = None
        self._counted = range(0)
        self._others: set[str] = set()

    def begin(self, name: str, where: Callable[[int], str], row: int) -> None:
        if not name:
            raise LogError(f"the episode is blank{where(row)}")
        number = int(name) if name.isdecimal() and len(name) < 19 else None
        if name in self._others or (number is not None and number in self._counted):
            raise LogError(
                f"episode {shorten(name)} comes back{where(row)}: sort the log, so that an episode's rows are together"
            )
        if number is not None and (not self._counted or number == self._counted.stop):
            self._counted = range(self._counted.start if self._counted else number, number + 1)
        else:
            self._others.add(name)
        self.current = name
