"""Checks whole episodes of readings, padded to one length, and lays them out with a row for each position."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.runtime.arrays import NUMPY, Array, Arrays
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.predicates.array_reader import Position, Where
from masa_spec.runtime.vocabulary import Vocabulary

READINGS_AT_ONCE = 1 << 14  # rows, so that the arrays between one operation and the next stay in the cache


class FlatRows(NamedTuple):
    """`first` marks the rows at position 0, and `active` those that are no padding."""

    position: Position
    first: Array
    active: Array


class PaddedEpisodes:
    """Every array of `readings` has the axes [episodes, positions, ...], but for `terminated`."""

    def __init__(self, vocabulary: Vocabulary, readings: Position, lengths: Any, arrays: Arrays = NUMPY) -> None:
        self._vocabulary, self._arrays = vocabulary, arrays
        self._readings = map_readings(self._as_array, readings._replace(terminated=None, truncated=None))
        leaves = (leaf for leaf in inputs.leaves(self._readings) if leaf is not None)
        shape: tuple[int, ...] = next((tuple(leaf.shape[:2]) for leaf in leaves), ())
        if len(shape) < 2 or 0 in shape:
            wanted = "[episodes, positions, ...], with at least one of each"
            raise LabelError(f"obs has the shape {shape}, and must be {wanted}")
        self.count, self.positions = shape
        for name in ("obs", "action", "reward", SUPPLIED):
            if name in vocabulary.predicates.sources or name == SUPPLIED:
                self._check_shapes(name)
        self._are_full = lengths is None
        self.lengths = checked_lengths(lengths, self.count, self.positions, arrays)
        self.terminated = checked_terminations(readings.terminated, self.count, arrays)

    def rows(self, chunk: slice) -> FlatRows:
        """Of some of the episodes."""
        arrays, xp, shape, lengths = self._arrays, self._arrays.xp, (self.count, self.positions), self.lengths[chunk]
        rows, sources = len(lengths) * self.positions, self._vocabulary.predicates.sources

        def flat(array: Array) -> Array | None:
            return xp.reshape(array[chunk], (rows, *array.shape[2:])) if array.shape[:2] == shape else None

        position = map_readings(flat, self._readings)
        position = position._replace(labels=inputs.supplied_columns(self._vocabulary, position.labels, (rows,), arrays))
        first = arrays.array(np.tile(np.eye(1, self.positions, dtype=bool)[0], len(lengths)))
        reads_ends = not sources.isdisjoint(("terminated", "truncated"))
        if self._are_full and not reads_ends:
            return FlatRows(position, first, xp.ones_like(first))
        at, last = arrays.array(np.arange(self.positions, dtype=np.int32)), arrays.cast(lengths, xp.int32)[:, None] - 1
        if reads_ends:
            stops = self.terminated[chunk][:, None]
            terminated, truncated = (xp.reshape((at == last) & own, (rows,)) for own in (stops, ~stops))
            position = position._replace(terminated=terminated, truncated=truncated)
        return FlatRows(position, first, xp.reshape(at <= last, (rows,)))

    def _as_array(self, value: Any) -> Array:
        try:
            return self._arrays.array(value)
        except ValueError:
            raise LabelError("the episodes differ in length: pad them to one, and give `lengths`") from None

    def _check_shapes(self, source: str) -> None:
        for leaf in inputs.leaves(getattr(self._readings, source)):
            if leaf is not None and leaf.shape[:2] != (wanted := (self.count, self.positions)):
                problem = f"{source} has the shape {tuple(leaf.shape)}, and must start with {wanted}"
                if leaf.shape[:2] == (self.count, self.positions - 1):
                    problem += ": position 0 is the reset, so add a first row, which is ignored"
                raise LabelError(problem)


def chunks(episodes: int, positions: int, rows: int) -> Iterator[tuple[slice, Where]]:
    """Runs of episodes with about so many `rows`, and what names the place of a row in each."""
    size = max(1, rows // positions)
    for first in range(0, episodes, size):

        def where(row: int, first: int = first) -> str:
            return f" at position {row % positions} of episode {first + row // positions}"

        yield slice(first, first + size), where


def checked_lengths(lengths: Any, episodes: int, positions: int, arrays: Arrays = NUMPY) -> Array:
    if lengths is None:
        return arrays.array(np.full(episodes, positions), arrays.index)
    lengths, error = (
        arrays.array(lengths),
        LabelError(f"lengths must be {episodes} whole numbers from 1 to {positions}"),
    )
    if lengths.shape != (episodes,) or not arrays.xp.isdtype(lengths.dtype, "integral"):
        raise error
    lengths = arrays.cast(lengths, arrays.index)
    arrays.refuse((lengths < 1) | (lengths > positions), lambda *_: error, lengths)
    return lengths


def checked_terminations(terminated: Any, episodes: int, arrays: Arrays = NUMPY) -> Array:
    if terminated is None or isinstance(terminated, bool | np.bool_):
        return arrays.array(np.full(episodes, bool(terminated)))
    what = "terminated, which has an item for each episode,"
    return arrays.xp.asarray(inputs.truths(what, terminated, (episodes,), arrays), copy=True)


def map_readings(function: Callable[[Any], Any], value: Any) -> Any:
    """On each array, through the mappings and tuples of a space."""
    if isinstance(value, Mapping):
        return {key: map_readings(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        items = [map_readings(function, item) for item in value]
        return Position(*items) if isinstance(value, Position) else tuple(items)
    return None if value is None else function(value)
