"""Maps the rows of any format to episodes, positions and readings."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from masa_spec.ir.nodes import Reading
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.logs.boundaries import EpisodeSplitter
from masa_spec.logs.cells import RaggedError
from masa_spec.logs.clocks import Clocks, seconds
from masa_spec.logs.columns import Cells, Columns
from masa_spec.logs.naming import NEXT, NOW, Wanted, default_of, linking_sources, spellings
from masa_spec.logs.rows import LogError, LogRows, key
from masa_spec.runtime.arrays import first_true
from masa_spec.spec import Spec
from masa_spec.util.text import listed


class Positions(NamedTuple):
    """Consecutive positions. Every array has a row for each."""

    readings: dict[Reading, Cells]
    first: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    episodes: np.ndarray  # their names
    numbers: np.ndarray  # of the lines or rows that they come from
    times: np.ndarray  # in seconds, if the log is resampled
    place: str
    has_reset: bool = True  # whether the log has a row for position 0, and so its labels

    def where(self, row: int) -> str:
        return f" ({self.place} {self.numbers[row]})"

    def mapped(self, function: Callable[..., np.ndarray], *others: "Positions") -> "Positions":
        """With `function` of each array, and of the same array of the `others`."""
        every = (self, *others)
        readings = {path: Cells(*map(function, *(own.readings[path] for own in every))) for path in self.readings}
        arrays: dict[str, Any] = {name: function(*(getattr(own, name) for own in every)) for name in self._fields[1:-2]}
        return self._replace(readings=readings, **arrays)

    def taken(self, rows: Any) -> "Positions":
        return self.mapped(lambda array: array[rows])


class PositionReader:
    """`seen` are the names that were in the log's label sets."""

    def __init__(self, spec: Spec, episode_column: str | None, time_column: str | None, time_unit: str | None) -> None:
        self.wanted, self.seen = Wanted(spec.vocabulary, episode_column, time_column), set[str]()
        self._vocabulary, self._time_column, self._time_unit = spec.vocabulary, time_column, time_unit
        self._splitter, self._clocks = EpisodeSplitter(spec, episode_column), Clocks(spec, time_column is not None)
        self._transitions: bool | None = None
        self._episode, self._is_dataset, self._found = "", False, set[Reading]()
        self._shapes, self._latest = dict[Reading, tuple[int, ...]](), dict[Reading, np.ndarray]()

    def read(self, batches: Iterable[LogRows]) -> Iterator[Positions]:
        for rows in batches:
            columns = Columns(rows, self.wanted)
            if self._transitions is None:
                self._linking = linking_sources(columns.names, self.wanted)
                self._transitions, self._is_dataset = bool(self._linking), rows.episode is not None
            try:
                now, after = self._readings(columns, NOW), self._readings(columns, NEXT) if self._transitions else {}
            except RaggedError as error:
                if self._needs_one_shape() or self._is_dataset:
                    raise
                parts = (slice(*ends) for ends in pairwise([0, *error.changes, None]))
                yield from self.read(rows._replace(table=rows.table[at], numbers=rows.numbers[at]) for at in parts)
            else:
                yield self._positions(columns, now, after)

    def notes(self) -> Iterator[str]:
        if not self._is_dataset:
            yield self._splitter.note()
        if self._transitions:
            yield "Its rows are transitions, so each episode has one position more than it has rows."
        if self._clocks.unread:
            yield f"No numbers or ISO times were in {listed(sorted(self._clocks.unread))}, so gaps would go unseen."
        for path, inputs in self.wanted.inputs.items():
            if path not in self._found:
                yield f"The log never has `{path}`{'' if default_of(inputs) is None else ', so its default was used'}."

    def _positions(self, columns: Columns, now: dict[Reading, Cells], after: dict[Reading, Cells]) -> Positions:
        rows, split = columns.rows, self._splitter(columns)
        is_named, is_split = bool(self._splitter.named_by), bool(self._splitter.named_by or self._splitter.flagged_by)
        clocks = self._splitter.with_role(columns, "step", "counter", "clock")
        indices = self._splitter.with_role(columns, "index")
        clocks += [own for own in indices if not is_split or own.seconds() is not None]
        # A `t` that the spec reads may be a temperature.
        clocks = [own for own in clocks if key(own.name) != "t" or "t" not in self.wanted.keys]
        times = rows.numbers
        if (name := self._time_column) is not None:
            if (clock := columns.find([name])) is None:
                raise columns.missing(name, "the time")
            if self._transitions:
                raise LogError("a table of transitions has no time for its last states, so it cannot be resampled")
            times, clocks = seconds(clock, self._time_unit), [clock]
        self._clocks.check(clocks, split.first, is_named)
        names = np.array([self._episode, *split.names], object)
        self._episode, lengths = names[-1], np.diff(np.flatnonzero(split.first), prepend=0, append=len(split.first))
        paths = (*self.wanted.labels, *self.wanted.inputs)
        readings = {path: self._cells(columns, path, now, after, split.first) for path in paths}
        positions = Positions(readings, *split[:3], np.repeat(names, lengths), rows.numbers, times, rows.place)
        if self._transitions:
            return self._with_resets(positions, {path: now[path] for path in after if path in now})
        return positions._replace(has_reset=not self._is_dataset)

    def _readings(self, columns: Columns, forms: tuple[str, ...]) -> dict[Reading, Cells]:
        found = {path: cells for path in self.wanted.inputs if (cells := columns.numbers(path, forms)) is not None}
        return found | columns.labels(self._vocabulary, self.seen, forms)

    def _needs_one_shape(self) -> bool:
        """Whether an array meets that of another row."""
        return self._vocabulary.predicates.has_prev or self._transitions or self._time_column is not None

    def _cells(
        self, columns: Columns, path: Reading, now: dict[Reading, Cells], after: dict[Reading, Cells], first: np.ndarray
    ) -> Cells:
        """In transitions, those of the position that each row leads to. A column that may be absent is blank."""
        cells, inputs = after.get(path) or now.get(path), self.wanted.inputs.get(path)
        if self._transitions and path.source == "obs" and (path in now) != (path in after):
            raise columns.missing(spellings(path, NEXT if path in now else NOW)[0], "the transitions")
        if cells is None:
            name = spellings(path)[{"info": -1, SUPPLIED: 2}.get(path.source, 0)]
            is_optional = inputs is not None and default_of(inputs) is not None and not columns.lookalike(name)
            may_wait = columns.rows.header is None and (first.all() or path in self._found or not columns.twin(name))
            if not is_optional and (not may_wait or columns.lookalike(name)):
                purpose = inputs[0].owner if inputs else f"the label `{name}`"
                raise columns.missing(name, purpose, int(first.argmin()) if inputs else 0)
        if cells is None or (inputs and cells.blank.all()):
            shape = (len(first), *self._shapes.get(path, ()))
            return Cells(np.full(shape, np.nan if inputs else False), np.ones(len(first), bool))
        self._found.add(path)
        if self._shapes.setdefault(path, cells.values.shape[1:]) != cells.values.shape[1:] and self._needs_one_shape():
            raise LogError(f"`{path}` changes its shape{columns.rows.where(int(cells.blank.argmin()))}")
        return cells

    def _with_resets(self, steps: Positions, before: dict[Reading, Cells]) -> Positions:
        """Adds each episode's position 0, which has only the readings that are given both `before` a step and after."""
        for path, cells in before.items():
            arrived = steps.readings[path].values
            if arrived.shape != cells.values.shape:
                raise LogError(f"`{path}` and the next one differ in shape{steps.where(0)}")
            previous = np.concatenate([self._latest.get(path, cells.values[:1]), arrived[:-1]])
            differs = ~np.isclose(previous, cells.values, atol=1e-6, equal_nan=True).reshape(len(arrived), -1).all(1)
            if path.source in self._linking and (row := first_true(differs & ~steps.first)) is not None:
                raise LogError(
                    f"`{path}`{steps.where(row)} is not what the row above led to, within one episode: "
                    "sort the log, add an `episode` that tells them apart or, if these are no transitions, rename one"
                )
            self._latest[path] = arrived[-1:]
        starts = np.flatnonzero(steps.first)
        positions = steps.taken(np.repeat(np.arange(len(steps.first)), 1 + steps.first))
        resets = starts + np.arange(len(starts))
        positions.first[resets + 1] = positions.terminated[resets] = positions.truncated[resets] = False
        for path, (values, blank) in positions.readings.items():
            values[resets] = before[path].values[starts] if path in before else values.dtype != bool and np.nan
            blank[resets] = before[path].blank[starts] if path in before else True
        return positions._replace(has_reset=False)
