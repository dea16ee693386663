"""`run_batch`: whole episodes, padded to one length."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.functional import map_state
from masa_spec.runtime.batch.in_place import InPlaceBatch, KernelArguments
from masa_spec.runtime.predicates.scalar_reader import is_outside, out_of_range
from masa_spec.runtime.status import BatchStatus

_ROWS_AT_ONCE = 1 << 18  # so that each rule finds the labels in the cache, and a budget's amounts take little memory


def run_batch(args: KernelArguments, labels: Any, lengths: Any, signals: Any) -> BatchStatus:
    program = args.program
    labels, lengths = _checked(args, labels, lengths)
    episodes, positions, width = labels.shape
    signals = inputs.signal_columns(program, signals, (episodes, positions), NUMPY)
    for name, column in signals.items():
        if name in program.module.ranges:
            at = np.arange(positions)
            outside = is_outside(program.module, name, column, at == 0) & (at < lengths[:, None])
            if outside.any():
                episode, position = np.argwhere(outside)[0]
                place = f" at position {position} of episode {episode}"
                raise out_of_range(name, column[episode, position], program.module.ranges[name], place)
    pieces, size = [], max(1, _ROWS_AT_ONCE // positions)
    for first in range(0, episodes, size):
        chunk, counts = slice(first, first + size), lengths[first : first + size]
        starts, every = np.arange(0, len(counts) * positions, positions), np.ones(len(counts), bool)
        batch = InPlaceBatch(args, len(counts), consecutive=True)
        batch.advance(
            np.require(labels[chunk].reshape(len(counts) * positions, width), requirements=["C", "W"]),
            {name: column[chunk].ravel() for name, column in signals.items()},
            np.stack([starts, starts + counts]),
            every,
            every,
            lambda row, first=first: f" at position {row % positions} of episode {first + row // positions}",  # type: ignore[misc]
        )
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
    lengths = np.full(episodes, positions) if lengths is None else np.asarray(lengths)
    if lengths.shape != (episodes,) or lengths.dtype.kind not in "iu" or lengths.min() < 1 or lengths.max() > positions:
        raise LabelError(f"lengths must be {episodes} whole numbers from 1 to {positions}")
    if labels.dtype != bool:
        odd = (labels != 0) & (labels != 1) & (np.arange(positions) < lengths[:, None])[..., None]
        if odd.any():
            episode, position, column = np.argwhere(odd)[0]
            value = labels[episode, position, column]
            place = f"at position {position} of episode {episode}"
            raise LabelError(f"label `{names[column]}` is {value} {place}, not 0 or 1")
        labels = labels == 1
    return labels, lengths.astype(np.int64, copy=False)
