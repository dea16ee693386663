"""`run_batch` and `observe_batch`: whole episodes, padded to one length."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.functional import map_state
from masa_spec.runtime.batch.in_place import InPlaceBatch, KernelArguments
from masa_spec.runtime.predicates.agreement import contradiction
from masa_spec.runtime.predicates.array_reader import Columns, Position, Where
from masa_spec.runtime.predicates.fetching import is_outside, out_of_range
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.runtime.status import BatchStatus

_READINGS_AT_ONCE = 1 << 14  # rows, so that the arrays between one operation and the next stay in the cache
_ROWS_AT_ONCE = 1 << 18  # so that each rule finds the labels in the cache, and a budget's amounts take little memory


def run_batch(args: KernelArguments, labels: Any, lengths: Any, signals: Any, terminated: Any) -> BatchStatus:
    program = args.program
    labels, lengths = _checked(args, labels, lengths)
    episodes, positions, width = labels.shape
    if (supplied := inputs.with_declared_signals(program, labels, signals, NUMPY)) is not None:
        return observe_batch(args, Position(labels, terminated=terminated, labels=supplied), lengths)
    signals = inputs.signal_columns(program, signals, (episodes, positions), NUMPY)
    for name, column in signals.items():
        if name in program.module.ranges:
            at = np.arange(positions)
            outside = is_outside(program.module, name, column, at) & (at < lengths[:, None])
            if outside.any():
                episode, position = np.argwhere(outside)[0]
                place = f" at position {position} of episode {episode}"
                raise out_of_range(name, column[episode, position], program.module.ranges[name], place)

    for name, wrong in inputs.contradicted(program.vocabulary, labels, signals, np.arange(positions), NUMPY).items():
        if len(found := np.argwhere(wrong & (np.arange(positions) < lengths[:, None]))):
            raise contradiction(name, f" at position {found[0, 1]} of episode {found[0, 0]}")

    def read(chunk: slice, _: Where) -> tuple[np.ndarray, Columns]:
        rows = labels[chunk].reshape(len(lengths[chunk]) * positions, width)
        own = {name: column[chunk].ravel() for name, column in signals.items()}
        return np.require(inputs.with_hidden(program.vocabulary, rows, NUMPY), requirements=["C", "W"]), own

    return _in_chunks(args, read, positions, lengths, _terminations(terminated, episodes), _ROWS_AT_ONCE)


def observe_batch(args: KernelArguments, readings: Position, lengths: Any) -> BatchStatus:
    """Every array of `readings` has the axes [episodes, positions, ...], but for `terminated`."""
    vocabulary, arrays = args.program.vocabulary, _mapped(_as_array, readings._replace(terminated=None, truncated=None))
    shape: tuple[int, ...] = next((leaf.shape[:2] for leaf in inputs.leaves(arrays) if leaf is not None), ())
    if len(shape) < 2 or 0 in shape:
        raise LabelError(
            f"obs has the shape {shape}, and must be [episodes, positions, ...], with at least one of each"
        )
    for name, source in arrays._asdict().items():
        for leaf in inputs.leaves(source) if name in vocabulary.predicates.sources or name == SUPPLIED else ():
            if leaf is not None and leaf.shape[:2] != shape and name != "info":
                advice = (
                    ": position 0 is the reset, so add a first row, which is ignored"
                    if leaf.shape[:2] == (shape[0], shape[1] - 1)
                    else ""
                )
                raise LabelError(f"{name} has the shape {leaf.shape}, and must start with {shape}{advice}")
    (episodes, positions), reader = shape, vocabulary.predicates.for_arrays(NUMPY)
    lengths, terminated = _lengths(lengths, episodes, positions), _terminations(readings.terminated, episodes)

    def read(chunk: slice, where: Where) -> tuple[np.ndarray, Columns]:
        at, rows = np.tile(np.arange(positions), len(lengths[chunk])), len(lengths[chunk]) * positions
        ends, stops = np.repeat(lengths[chunk] - 1, positions), np.repeat(terminated[chunk], positions)
        flat = _mapped(lambda x: x[chunk].reshape(rows, *x.shape[2:]) if x.shape[:2] == shape else None, arrays)
        supplied = inputs.supplied_columns(vocabulary, flat.labels, (rows,), NUMPY)
        position = flat._replace(terminated=(at == ends) & stops, truncated=(at == ends) & ~stops, labels=supplied)
        labels = np.empty((rows, len(vocabulary.alphabet.labels)), bool)
        for name in vocabulary.declared:
            labels[:, vocabulary.alphabet.column[name]] = supplied[name]
        return labels, reader.fill(labels, position, at == 0, at <= ends, where, Consecutive(NUMPY), nan_is_absent=True)

    return _in_chunks(args, read, positions, lengths, terminated, _READINGS_AT_ONCE)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """On each array, through the mappings and tuples of a space."""
    if isinstance(value, Mapping):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        items = [_mapped(function, item) for item in value]
        return Position(*items) if isinstance(value, Position) else tuple(items)
    return None if value is None else function(value)


def _as_array(value: Any) -> np.ndarray:
    try:
        return NUMPY.array(value)
    except ValueError:
        raise LabelError("the episodes differ in length: pad them to one, and give `lengths`") from None


def _in_chunks(
    args: KernelArguments, read: Callable[[slice, Where], tuple[np.ndarray, Columns]],
    positions: int, lengths: np.ndarray, terminated: np.ndarray, rows: int,
) -> BatchStatus:  # fmt: skip
    """`read` gives the labels and signals of some episodes, with a row for each position."""
    program, episodes, pieces, size = args.program, len(lengths), [], max(1, rows // positions)
    for first in range(0, episodes, size):

        def where(row: int, first: int = first) -> str:
            return f" at position {row % positions} of episode {first + row // positions}"

        chunk, counts = slice(first, first + size), lengths[first : first + size]
        starts, every = np.arange(0, len(counts) * positions, positions), np.ones(len(counts), bool)
        batch, spans = InPlaceBatch(args, len(counts), consecutive=True), np.stack([starts, starts + counts])
        batch.advance(*read(chunk, where), spans, every, every, terminated[chunk], where)
        pieces.append(batch.status())
    if len(pieces) == 1:
        return pieces[0]
    joined = {name: map_state(_concatenated, *(piece[name] for piece in pieces)) for name in program.names}
    return BatchStatus(joined, np.zeros(episodes, bool))


def _concatenated(*pieces: Any) -> Any:
    return None if pieces[0] is None else np.concat(pieces)


def _checked(args: KernelArguments, labels: Any, lengths: Any) -> tuple[np.ndarray, np.ndarray]:
    names, vocabulary = args.program.module.labels, args.program.vocabulary
    if isinstance(labels, Mapping) and labels:
        labels = inputs.stacked_labels(vocabulary, labels, np.shape(next(iter(labels.values()))), NUMPY)
    expected = f"labels must be a bool array of shape (episodes, positions, {len(names)})"
    try:
        labels = NUMPY.array(labels)
    except ValueError:
        raise LabelError(f"{expected}: pad the episodes to one length, and give `lengths`") from None
    if labels.ndim != 3 or labels.shape[2] != len(names) or labels.dtype.kind not in "biuf":
        raise LabelError(f"{expected}, not {labels.dtype} of shape {labels.shape}")
    episodes, positions, _ = labels.shape
    if not episodes or not positions:
        raise LabelError(f"labels of shape {labels.shape} are empty: an episode has at least position 0")
    lengths = _lengths(lengths, episodes, positions)
    if labels.dtype != bool:
        odd = (labels != 0) & (labels != 1) & (np.arange(positions) < lengths[:, None])[..., None]
        if odd.any():
            episode, position, column = np.argwhere(odd)[0]
            value = labels[episode, position, column]
            place = f"at position {position} of episode {episode}"
            raise LabelError(f"label `{names[column]}` is {value} {place}, not 0 or 1")
        labels = labels == 1
    return labels, lengths


def _lengths(lengths: Any, episodes: int, positions: int) -> np.ndarray:
    lengths = np.full(episodes, positions) if lengths is None else np.asarray(lengths)
    if lengths.shape != (episodes,) or lengths.dtype.kind not in "iu" or lengths.min() < 1 or lengths.max() > positions:
        raise LabelError(f"lengths must be {episodes} whole numbers from 1 to {positions}")
    return lengths.astype(np.int64, copy=False)


def _terminations(terminated: Any, episodes: int) -> np.ndarray:
    if terminated is None or isinstance(terminated, bool | np.bool_):
        return np.full(episodes, bool(terminated))
    return np.array(inputs.truths("terminated, which has an item for each episode,", terminated, (episodes,), NUMPY))
