"""Where a log's episodes begin, and the checks that none has run into the next or lost a position."""

import re
from collections.abc import Sequence

import numpy as np

from masa_spec.logs.chunks import LogError
from masa_spec.runtime.arrays import first_true
from masa_spec.runtime.predicates.array_reader import Where
from masa_spec.util.text import shorten

_REMEMBERED = 100_000  # episodes whose names do not count up
_NO_NAME = re.compile(r"|nan|n/?a|none|null|[-+]?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE)


class Order:
    """Takes one chunk after another, in bounded memory. `current` is the latest episode's name."""

    def __init__(self) -> None:
        self.current: str | None = None
        self._counted = range(0)
        self._recent: set[str] = set()
        self._older: set[str] = set()
        self._step, self._ended = np.nan, False

    def episodes(self, names: Sequence[str], indices: np.ndarray, where: Where) -> tuple[np.ndarray, list[str]]:
        """Which rows begin an episode, and those episodes' names. `indices` has each row's place in `names`."""
        first, begun = np.zeros(len(indices), bool), []
        changes = np.flatnonzero(np.diff(indices, prepend=-1))
        for row, index in zip(changes.tolist(), indices[changes].tolist(), strict=True):
            if (name := names[index].removesuffix(".0")) != self.current:
                self._begin(name, where, row)
                first[row] = True
                begun.append(name)
        return first, begun

    def check(self, first: np.ndarray, steps: np.ndarray, ends: np.ndarray, where: Where) -> None:
        """What a log says of its steps (NaN for nothing) and of its ends must agree with `first`."""
        steps = np.where(steps == np.floor(steps), steps, np.nan)  # a `timestep` of 0.02 is a duration
        before = np.append(self._step, steps[:-1])
        if (row := first_true((np.abs(steps - before - 1) > 0) & ~first)) is not None:
            if steps[row] < before[row]:
                raise _runs_on("the step goes back", where(row))
            raise LogError(
                f"step {steps[row]:.15g} follows step {before[row]:.15g}{where(row)}, so positions are missing or "
                "repeated: restore the log or, if it does have each position once, give the steps another name"
            )
        if (row := first_true(np.append(self._ended, ends[:-1]) & ~first)) is not None:
            raise _runs_on("a row follows the end", where(row))
        self._step, self._ended = steps[-1], ends[-1]

    def _begin(self, name: str, where: Where, row: int) -> None:
        """A damaged name would split an episode."""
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


def _runs_on(what: str, place: str) -> LogError:
    return LogError(f"{what}{place}, within one episode: sort the log, or add an `episode` that tells them apart")


def no_reset_row(source: str, place: str) -> LogError:
    return LogError(
        f"an episode's first row has `{source}`{place}, which would not be checked: that row is position 0, which "
        "`reset` shows, so its action and reward are blank or 0. Add a row for the reset"
    )
