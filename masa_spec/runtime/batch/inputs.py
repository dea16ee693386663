"""Checks the arrays of labels and signals that batches are given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.runtime.batch.arrays import Array, Arrays
from masa_spec.runtime.program import Program
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.wording import listed


def truths(what: str, value: Any, shape: tuple[int, ...], arrays: Arrays) -> Array:
    """A bool array of this shape. Numbers are refused, since 0.2 or NaN would pass for true."""
    try:
        array = arrays.array(value)
    except (TypeError, ValueError, RuntimeError):
        raise LabelError(f"{what} must be a bool array of shape {shape}, not a {type(value).__name__}") from None
    if array.dtype != arrays.xp.bool or array.shape != shape:
        found = f"{array.dtype} of shape {tuple(array.shape)}"
        raise LabelError(f"{what} must be a bool array of shape {tuple(shape)}, not {found}")
    return array


def label_columns(
    vocabulary: Vocabulary, given: Any, names: Sequence[str], shape: tuple[int, ...], arrays: Arrays
) -> dict[str, Array]:
    """A column for each of `names`, from a mapping that must have them all."""
    if not isinstance(given, Mapping):
        raise LabelError(
            f"expected a mapping from each of {listed(names)} to a bool array, not a {type(given).__name__}"
        )
    if len(given) != len(names) or not all(name in given for name in names):
        vocabulary.check_names(given)
        if missing := [name for name in names if name not in given]:
            raise LabelError(f"no array is given for {listed(missing)}: every label needs one")
        vocabulary.check_not_defined(given.keys() - set(names))
    return {name: truths(f"label `{name}`", given[name], shape, arrays) for name in names}


def stacked(columns: Sequence[Array], shape: tuple[int, ...], arrays: Arrays) -> Array:
    return arrays.xp.stack(columns, axis=-1) if columns else arrays.array(np.zeros((*shape, 0), bool))


def signal_columns(program: Program, given: Any, shape: tuple[int, ...], arrays: Arrays) -> dict[str, Array]:
    """From a mapping, or from one array whose last axis is the spec's signals."""
    names = list(program.module.signals)
    if given is not None and not isinstance(given, Mapping):
        given = arrays.array(given)
        if given.shape != (*shape, len(names)):
            raise LabelError(f"signals must be a mapping, or an array of shape {(*shape, len(names))}")
        given = {name: given[..., i] for i, name in enumerate(names)}
    program.check_signal_names(given or {})
    ranged = [name for name in program.module.ranges if name in (given or ())]
    columns = {name: arrays.array(given[name], arrays.xp.float64) for name in [*program.signals, *ranged]}
    for name, column in columns.items():
        if column.shape != shape:
            raise LabelError(f"signal `{name}` must have the shape {tuple(shape)}, not {tuple(column.shape)}")
    return columns


class LabelRows:
    """Sets of declared labels to rows of a bool array."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._rows: dict[frozenset[str], bytes] = {}

    def row(self, labels: Any) -> bytes:
        labels = frozenset(labels) if type(labels) in (set, frozenset) else self.vocabulary.label_set(labels)
        row = self._rows.get(labels)
        if row is None:
            self.vocabulary.check_names(labels)
            self.vocabulary.check_not_defined(labels)
            if len(self._rows) > 10_000:
                self._rows.clear()
            row = self._rows[labels] = bytes(name in labels for name in self.vocabulary.module.labels)
        return row

    def array(self, rows: Sequence[bytes]) -> np.ndarray:
        shape = len(rows), len(self.vocabulary.module.labels)
        return np.frombuffer(bytearray().join(rows), dtype=bool).reshape(shape)
