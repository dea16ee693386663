"""What every log reader gives."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError, fold, shorten

# As `key` gives them, best first.
EPISODE_KEYS = ("episode", "episodeid", "episodeindex", "episodeidx", "episodenumber", "episodenum", "episodes", "ep")
STEP_KEYS = ("step", "timestep")
END_KEYS = ("terminated", "truncated", "done")

_REMEMBERED = 100_000  # episodes whose names do not count up
_NO_NAME = re.compile(r"|nan|n/?a|none|null|[-+]?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE)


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
    return fold(re.sub(r"(?<=\d)\D+(?=\d)|-(?=\d+\])", "/", name)).translate(dict.fromkeys(map(ord, '[]."#')))


def runs_on(what: str, place: str) -> LogError:
    return LogError(f"{what}{place}, within one episode: sort the log, or add an `episode` that tells them apart")


def out_of_step(before: float, step: float, place: str) -> LogError:
    if step < before:
        return runs_on("the step goes back", place)
    return LogError(
        f"step {step:.15g} follows step {before:.15g}{place}, so positions are missing or repeated: "
        "restore the log or, if it does have each position once, give the steps another name"
    )


class EpisodeOrder:
    """Checks that each episode's rows stand together, in bounded memory. A damaged name would split an episode."""

    def __init__(self) -> None:
        self.current: str | None = None
        self._counted = range(0)
        self._recent: set[str] = set()
        self._older: set[str] = set()

    def begin(self, name: str, where: Callable[[int], str], row: int) -> None:
        number = int(name) if name.isdecimal() and len(name) < 19 else None
        if number is None and _NO_NAME.fullmatch(name):
            raise LogError(f"the episode is {name or 'blank'}{where(row)}")
        if self.current is not None and name.isdecimal() != self.current.isdecimal() and " " in name + self.current:
            raise LogError(f"episode `{shorten(name)}`{where(row)} follows `{shorten(self.current)}`: one is no number")
        if name in self._recent or name in self._older or (number is not None and number in self._counted):
            raise LogError(f"episode {shorten(name)} comes back{where(row)}: sort the log by episode")
        if number is not None and (not self._counted or number == self._counted.stop):
            self._counted = range(self._counted.start if self._counted else number, number + 1)
        elif len(self._recent) < _REMEMBERED:
            self._recent.add(name)
        else:
            self._older, self._recent = self._recent, {name}
        self.current = name
