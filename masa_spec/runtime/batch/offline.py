"""`run_batch` and `observe_batch`: whole episodes, padded to one length."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.functional import map_state
from masa_spec.runtime.batch.in_place import InPlaceBatch, KernelArguments
from masa_spec.runtime.batch.padded import (
    READINGS_AT_ONCE,
    PaddedEpisodes,
    checked_lengths,
    checked_terminations,
    chunks,
)
from masa_spec.runtime.predicates.agreement import contradiction
from masa_spec.runtime.predicates.array_reader import Columns, Position, Where
from masa_spec.runtime.predicates.fetching import is_outside, out_of_range
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.runtime.status import BatchStatus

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

    return _in_chunks(args, read, positions, lengths, checked_terminations(terminated, episodes), _ROWS_AT_ONCE)


def observe_batch(args: KernelArguments, readings: Position, lengths: Any) -> BatchStatus:
    vocabulary = args.program.vocabulary
    episodes, reader = PaddedEpisodes(vocabulary, readings, lengths), vocabulary.predicates.for_arrays(NUMPY)

    def read(chunk: slice, where: Where) -> tuple[np.ndarray, Columns]:
        position, first, active = episodes.rows(chunk)
        labels = np.empty((len(first), len(vocabulary.alphabet.labels)), bool)
        for name in vocabulary.declared:
            labels[:, vocabulary.alphabet.column[name]] = position.labels[name]
        return labels, reader.fill(labels, position, first, active, where, Consecutive(NUMPY), nan_is_absent=True)

    return _in_chunks(args, read, episodes.positions, episodes.lengths, episodes.terminated, READINGS_AT_ONCE)


def violations(
    args: KernelArguments, labels: np.ndarray, lengths: np.ndarray, terminated: np.ndarray, where: Where
) -> np.ndarray:
    """bool[rule, episode, position]: where each rule that a budget counts is violated. `labels` has the hidden ones."""
    episodes, positions, width = labels.shape
    batch, starts = InPlaceBatch(args, episodes, consecutive=True), np.arange(episodes) * positions
    rows, every = (
        np.require(labels.reshape(episodes * positions, width), requirements=["C", "W"]),
        np.ones(episodes, bool),
    )
    spans = np.stack([starts, starts + lengths])
    broken, _ = batch.advance_rules(rows, spans, every, every, terminated)
    batch.check_feasible(rows, spans, where)
    return broken.reshape(-1, episodes, positions)


def _in_chunks(
    args: KernelArguments, read: Callable[[slice, Where], tuple[np.ndarray, Columns]],
    positions: int, lengths: np.ndarray, terminated: np.ndarray, rows: int,
) -> BatchStatus:  # fmt: skip
    """`read` gives the labels and signals of some episodes, with a row for each position."""
    program, episodes, pieces = args.program, len(lengths), []
    for chunk, where in chunks(episodes, positions, rows):
        counts = lengths[chunk]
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
    lengths = checked_lengths(lengths, episodes, positions)
    if labels.dtype != bool:
        odd = (labels != 0) & (labels != 1) & (np.arange(positions) < lengths[:, None])[..., None]
        if odd.any():
            episode, position, column = np.argwhere(odd)[0]
            value = labels[episode, position, column]
            place = f"at position {position} of episode {episode}"
            raise LabelError(f"label `{names[column]}` is {value} {place}, not 0 or 1")
        labels = labels == 1
    return labels, lengths
