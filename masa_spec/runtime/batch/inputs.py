"""Checks the arrays of labels and signals that batches are given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.runtime.arrays import Array, Arrays, arrays_of
from masa_spec.runtime.predicates.array_reader import Columns, Position, row_count
from masa_spec.runtime.program import Program
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.text import listed

Shape = tuple[int, ...]


def truths(what: str, value: Any, shape: Shape, arrays: Arrays) -> Array:
    """A bool array of this shape. Numbers are refused, since 0.2 or NaN would pass for true."""
    try:
        array = arrays.array(value)
    except (TypeError, ValueError, RuntimeError):
        raise LabelError(f"{what} must be a bool array of shape {shape}, not a {type(value).__name__}") from None
    if array.dtype != arrays.xp.bool or array.shape != shape:
        found = f"{array.dtype} of shape {tuple(array.shape)}"
        raise LabelError(f"{what} must be a bool array of shape {tuple(shape)}, not {found}")
    return array


def label_columns(vocabulary: Vocabulary, given: Any, names: Sequence[str], shape: Shape, arrays: Arrays) -> Columns:
    """A column for each of `names`, from a mapping that must have them all."""
    if not isinstance(given, Mapping):
        found = type(given).__name__
        raise LabelError(f"expected a mapping from each of {listed(names)} to a bool array, not a {found}")
    if len(given) != len(names) or not all(name in given for name in names):
        vocabulary.check_names(given)
        if missing := [name for name in names if name not in given]:
            raise LabelError(f"no array is given for {listed(missing)}: every label needs one")
        vocabulary.check_not_defined(given.keys() - set(names))
    return {name: truths(f"label `{name}`", given[name], shape, arrays) for name in names}


def stacked_labels(vocabulary: Vocabulary, given: Any, shape: Shape, arrays: Arrays) -> Array:
    """One array, from a mapping that has a column for every label."""
    return stacked([*label_columns(vocabulary, given, vocabulary.module.labels, shape, arrays).values()], shape, arrays)


def stacked(columns: Sequence[Array], shape: Shape, arrays: Arrays) -> Array:
    return arrays.xp.stack(columns, axis=-1) if columns else arrays.array(np.zeros((*shape, 0), bool))


def signal_columns(program: Program, given: Any, shape: Shape, arrays: Arrays) -> dict[str, Array]:
    """The signals that are read, from a mapping or from one array whose last axis is the spec's signals."""
    names = list(program.module.signals)
    if given is not None and not isinstance(given, Mapping):
        given = arrays.array(given)
        if given.shape != (*shape, len(names)):
            raise LabelError(f"signals must be a mapping, or an array of shape {(*shape, len(names))}")
        given = {name: given[..., i] for i, name in enumerate(names)}
    program.check_signal_names(given or {})
    checked = [name for name in (*program.module.ranges, *program.vocabulary.declared_signals) if name in (given or ())]
    columns = {name: arrays.array(given[name], arrays.xp.float64) for name in [*program.signals_read, *checked]}
    for name, column in columns.items():
        if column.shape != shape:
            raise LabelError(f"signal `{name}` must have the shape {tuple(shape)}, not {tuple(column.shape)}")
    return columns


def with_declared_signals(program: Program, labels: Any, signals: Any, arrays: Arrays) -> Columns | None:
    """What to `observe`, if the declared signals are given and the defined labels must come from them."""
    vocabulary, names = program.vocabulary, program.module.signals
    if signals is None or not vocabulary.declared_signals:
        return None
    if not isinstance(signals, Mapping) and np.shape(signals)[-1:] == (len(names),):
        signals = {name: arrays.array(signals)[..., i] for i, name in enumerate(names)}
    if not vocabulary.labels_follow_from(signals, bool(program.signals_read)):
        return None
    program.check_signal_names([*signals, *program.signals_read])
    columns = {name: labels[..., vocabulary.alphabet.column[name]] for name in vocabulary.declared}
    return columns | {name: arrays.array(column) for name, column in vocabulary.signals_in(signals).items()}


def contradicted(vocabulary: Vocabulary, labels: Array, signals: Columns, at: Array, arrays: Arrays) -> Columns:
    """Where each label is not what the declared signals beside it make it. `at` is the position."""
    if not (vocabulary.declared_signals and signals):
        return {}
    column, agreement = vocabulary.alphabet.column, vocabulary.predicates.agreement(arrays)
    with arrays.wide():
        return agreement.contradicted(lambda name: labels[..., column[name]], signals, at)


def with_hidden(vocabulary: Vocabulary, labels: Array, arrays: Arrays) -> Array:
    """Label sets in which nothing is missing, with the columns that say so."""
    if not vocabulary.hidden:
        return labels
    return arrays.xp.concat(
        [labels, arrays.array(np.zeros((*labels.shape[:-1], len(vocabulary.hidden)), bool))], axis=-1
    )


def supplied_columns(vocabulary: Vocabulary, given: Any, shape: Shape, arrays: Arrays) -> Columns:
    """The declared labels and signals, from a mapping; or the labels alone, from one array with a column for each."""
    declared = vocabulary.declared
    if given is None and declared:
        raise LabelError(f"the spec declares {listed(declared)}: pass `labels=`, with an array for each")
    if hasattr(given, "ndim"):
        given = truths("labels", given, (*shape, len(declared)), arrays)
        return {name: given[..., i] for i, name in enumerate(declared)}
    signals = vocabulary.signals_in(given)
    if given is None or signals:
        given = {name: column for name, column in (given or {}).items() if name not in signals}
    return label_columns(vocabulary, given, declared, shape, arrays) | signals


def read_as_sets(vocabulary: Vocabulary, position: Position, first: Any) -> tuple[Arrays, int, Columns, Columns]:
    """The array library, the number of rows, the defined labels and the signals. With no action, all rows are first."""
    arrays, rows = arrays_of(*leaves(position), first), row_count(position.obs)
    _check_action(position, first)
    first = position.action is None or (first is not None and truths("first", first, (rows,), arrays))
    with arrays.wide():
        return arrays, rows, *vocabulary.predicates.for_arrays(arrays, as_sets=True).read(position, rows, first)


def label_array(vocabulary: Vocabulary, position: Position, first: Any) -> Array:
    shape = (row_count(position.obs),)
    _check_action(position, first)
    supplied = supplied_columns(vocabulary, position.labels, shape, arrays_of(*leaves(position), first))
    arrays, _, labels, _ = read_as_sets(vocabulary, position._replace(labels=supplied), first)
    labels |= supplied
    return stacked([labels[name] for name in vocabulary.module.labels], shape, arrays)


def _check_action(position: Position, first: Any) -> None:
    if position.action is None and (first is not None or position.reward is not None):
        raise LabelError("with no `action`, every row is at position 0 and has no reward: pass the action too")


def leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping | tuple):
        return [leaf for item in (value.values() if isinstance(value, Mapping) else value) for leaf in leaves(item)]
    return [value]


class LabelRows:
    """Sets of declared labels to rows of a bool array. `seen` are the names in them, up to a limit."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.seen = vocabulary, set[str]()
        self._rows: dict[frozenset[str], bytes] = {}

    def row(self, labels: frozenset[str]) -> bytes:
        row = self._rows.get(labels)
        if row is None:
            self.vocabulary.check_names(labels)
            self.vocabulary.check_not_defined(labels)
            self.seen.update(labels if len(self.seen) < 100_000 else ())
            if len(self._rows) > 10_000:
                self._rows.clear()
            row = self._rows[labels] = bytes(name in labels for name in self.vocabulary.alphabet.labels)
        return row

    def array(self, rows: Sequence[bytes]) -> np.ndarray:
        shape = len(rows), len(self.vocabulary.alphabet.labels)
        return np.frombuffer(bytearray().join(rows), dtype=bool).reshape(shape)
