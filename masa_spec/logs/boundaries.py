"""Where a log's episodes begin, and how they end."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from pyarrow import types

from masa_spec.logs.cells import Column
from masa_spec.logs.columns import Columns
from masa_spec.logs.naming import role
from masa_spec.logs.rows import LogError, key
from masa_spec.runtime.predicates.array_reader import Where
from masa_spec.spec import Spec
from masa_spec.util.text import listed, shorten

_REMEMBERED = 100_000  # episodes whose names do not count up
_NO_NAME = re.compile(r"nan|n/?a|none|null|[-+]?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE)
_FLAGS = ("start", "terminated", "truncated", "done")


class Split(NamedTuple):
    """Whether each row begins an episode, or ends one in either way; and the names of those that begin."""

    first: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    names: list[str]


class EpisodeSplitter:
    """Takes one batch of rows after another, in bounded memory. `named_by` and `flagged_by` are the columns used."""

    def __init__(self, spec: Spec, episode_column: str | None) -> None:
        self._episode_column, self._labels = episode_column, set(map(key, spec.vocabulary.declared))
        self._ends_read = spec.vocabulary.predicates.sources & {"terminated", "truncated"}
        self._endings_matter = spec.has_deadlines or bool(self._ends_read)
        self.named_by: list[str] = []
        self.flagged_by: dict[str, str] = {}
        self._name: str | None = None
        self._parts, self._ended, self._ending = 0, False, False
        self._counted, self._recent, self._older = range(0), set[str](), set[str]()

    def with_role(self, columns: Columns, *roles: str) -> list[Column]:
        """A declared label's column has none, and nor has an `info` of an episode that is known to be one."""
        fit = (name for name, cells in columns.all if role(name) in roles and not types.is_struct(cells.type))
        names = {key(name): name for name in fit if columns.rows.episode is None or "." not in name}
        return [found for own, name in names.items() if own not in self._labels and (found := columns.find([name]))]

    def __call__(self, columns: Columns) -> Split:
        rows, size = columns.rows, len(columns.rows.numbers)
        if {"r", "l", "t"} <= set(columns.names) - self._labels:
            raise LogError(
                f"{rows.heading()}: `r`, `l` and `t` are the columns of Stable-Baselines3's "
                "monitor.csv, which has one row for each episode. A log needs a row for each step"
            )
        naming = self._naming(columns)
        true = {flag: np.zeros(size, bool) for flag in (*_FLAGS, "next")}
        for column in self.with_role(columns, *_FLAGS):
            flag, values = str(role(column.name)), self._truths(column)
            true[flag] |= values
            true["next"] |= values & key(column.name).startswith("next")
            self.flagged_by[column.name] = flag
        roles = set(self.flagged_by.values())
        for end in sorted(self._ends_read - roles - ({"terminated"} if "done" in roles else set())):
            raise columns.missing(end, "the spec")
        terminated, truncated = true["terminated"] | (true["done"] & ~true["truncated"]), true["truncated"]
        if rows.episode is not None:
            return Split(np.arange(size) == 0, terminated, truncated, [rows.episode])
        ended = np.append(self._ended, terminated | truncated)
        # LeRobot's `next.done` is true on an episode's last row, and may be on the one before.
        ending = np.append(self._ending, true["next"] & bool(naming))
        self._ended, self._ending = ended[-1], ending[-1]
        first, names = self._begun(naming, (ended[:-1] & ~(ending[:-1] & ending[1:])) | true["start"], rows.where)
        return Split(first, terminated, truncated, names)

    def note(self) -> str:
        starts = [name for name, flag in self.flagged_by.items() if flag == "start"]
        ends = [name for name in self.flagged_by if name not in starts]
        ways = {"where {} changes": self.named_by, "before a true {}": starts, "after a true {}": ends}
        if found := [way.format(listed(names).replace("`, `", "` or `")) for way, names in ways.items() if names]:
            return f"The log was split {' and '.join(found)}."
        return "No column names or ends episodes, so the log was read as one. `--episode-column` names such a column."

    def _naming(self, columns: Columns) -> list[Column]:
        rows, name = columns.rows, self._episode_column
        naming = self.with_role(columns, "episode") if name is None else list(filter(None, [columns.find([name])]))
        if name is not None and not naming:
            raise columns.missing(name, "the episode")
        naming.sort(key=lambda column: key(column.name))
        if self._name is not None and [key(column.name) for column in naming] != list(map(key, self.named_by)):
            raise _unnamed(rows.where(0))
        self.named_by = [column.name for column in naming]
        return naming

    def _truths(self, column: Column) -> np.ndarray:
        """A column of other values is ignored, if nothing depends on it."""
        try:
            return column.truths()
        except LogError as error:
            if self._endings_matter:
                raise LogError(f"{error}: mend it, since an episode that terminates owes its deadlines") from None
            if not self.named_by:
                raise LogError(f"{error}: mend it, or add an `episode` that shows where episodes end") from None
            return np.zeros(len(column.cells), bool)

    def _begun(self, naming: list[Column], flagged: np.ndarray, where: Where) -> tuple[np.ndarray, list[str]]:
        """Python looks only at the rows that may begin an episode."""
        first, names = flagged | (np.arange(len(flagged)) == 0), []
        for column in naming:
            if types.is_nested(column.cells.type):
                raise column.error(0, "no name: rename the column, or give `--episode-column`")
            changes = pc.not_equal(column.cells[1:], column.cells[:-1]) if not column.blank.all() else column.cells[1:]
            first[1:] |= changes.cast("bool").fill_null(True).to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(first)
        parts = [_names(column, rows) for column in naming] or [[""] * len(rows)]
        for row, name in zip(rows.tolist(), map("/".join, zip(*parts, strict=True)), strict=True):
            if name != self._name:
                self._begin(name, where, row)
            elif not flagged[row]:
                first[row] = False
                continue
            self._parts += 1
            names.append(str(self._parts - 1) if not name else f"{name}#{self._parts}" if self._parts > 1 else name)
        return first, names

    def _begin(self, name: str, where: Where, row: int) -> None:
        """A damaged name would split an episode."""
        number = int(name) if name.isdecimal() and len(name) < 19 else None
        if self._name is not None and " " in name + self._name and name.isdecimal() != self._name.isdecimal():
            raise LogError(f"episode `{shorten(name)}`{where(row)} follows `{shorten(self._name)}`: one is no number")
        if name in self._recent or name in self._older or (number is not None and number in self._counted):
            raise LogError(f"episode {shorten(name)} comes back{where(row)}: sort the log by episode")
        if number is not None and (not self._counted or number == self._counted.stop):
            self._counted = range(self._counted.start if self._counted else number, number + 1)
        elif len(self._recent) < _REMEMBERED:
            self._recent.add(name)
        else:
            self._older, self._recent = self._recent, {name}
        self._name, self._parts = name, 0


def _names(column: Column, rows: np.ndarray) -> list[str]:
    cells = column.cells.take(rows).to_pylist()
    names = [str(cell).removesuffix(".0") for cell in cells]
    for i in (i for i, name in enumerate(names) if not name.isdecimal()):
        if cells[i] is None:
            raise _unnamed(column.where(rows[i]))
        if _NO_NAME.fullmatch(names[i]) or (isinstance(cells[i], float) and abs(cells[i]) > 2**53):
            raise LogError(f"the episode is {names[i]}{column.where(rows[i])}, which tells it from no other")
    return names


def _unnamed(place: str) -> LogError:
    return LogError(f"the episode is blank{place}: some rows may name theirs, and some do not")
