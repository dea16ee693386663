"""What every log reader gives."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.runtime.predicates.array_reader import Where
from masa_spec.util.text import fold

# As `key` gives them, best first.
EPISODE_KEYS = (
    *("episode", "episodeid", "episodeindex", "episodeidx", "episodenumber", "episodenum", "episodes", "ep"),
    *("episodeno", "episodenr", "épisode", "episodio"),
)
STEP_KEYS = ("step", "timestep")
_END_KEYS = ("terminated", "truncated", "done")
# What datasets call them. They are read only where deadlines make the way that an episode ends matter.
_OTHER_END_KEYS = {
    **dict.fromkeys(
        ("terminal", "terminals", "isterminal", "termination", "terminations", "terminateds"), "terminated"
    ),
    **dict.fromkeys(("truncation", "truncations", "truncateds", "timeouts", "timelimittruncated"), "truncated"),
    "dones": "done",
}
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BLANKS = ("", "na", "n/a", "none", "null")


class LogError(LabelError):
    """A log cannot be read, or does not fit the spec."""


class Chunk(NamedTuple):
    """Consecutive positions. The rows in `opens` begin the episodes named `episodes`; `where` places a row."""

    labels: np.ndarray
    signals: dict[str, np.ndarray]
    terminated: np.ndarray  # whether each row ends its episode so
    opens: np.ndarray
    episodes: list[str]
    where: Where


def end_keys(has_deadlines: bool) -> tuple[str, ...]:
    return (*_END_KEYS, *_OTHER_END_KEYS) if has_deadlines else _END_KEYS


def unreadable_mark(problem: object, decides_deadlines: bool) -> LogError:
    if decides_deadlines:
        return LogError(f"{problem}: write true or false, since an episode that terminates owes its deadlines")
    return LogError(f"{problem}: mend it, or add an `episode` that shows where episodes end")


def terminations(marks: Iterable[tuple[str, np.ndarray]], rows: int) -> np.ndarray:
    """From where each of the `end_keys` is true. `done` is a termination, unless `truncated` says otherwise."""
    true = dict.fromkeys(_END_KEYS, np.zeros(rows, bool))
    for name, column in marks:
        meant = _OTHER_END_KEYS.get(key(name), key(name))
        true[meant] = true[meant] | column
    return true["terminated"] | (true["done"] & ~true["truncated"])


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """The same for `obs[2]`, `Obs 2` and `obs_2`."""
    return fold(re.sub(r"(?<=\d)\D+(?=\d)|-(?=\d+\])", "/", name)).translate(dict.fromkeys(map(ord, '[]."#')))


def number_in(text: str) -> float | None:
    """Truth values are 0 and 1, and a blank is NaN."""
    text = text.lower().strip('"').replace("−", "-").replace(",", ".")
    try:
        return math.nan if text in _BLANKS else _WORDS[text] if text in _WORDS else float(text)
    except ValueError:
        return None
