"""The labels and signals of a numpy batch of positions: those that are supplied, and those that the spec defines."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.nodes import Reading
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.info import LABELS, mask_of
from masa_spec.runtime.labelling import LabelFn, LabelFunction, Labeller
from masa_spec.runtime.predicates.array_reader import Columns, Position, Where, row_count
from masa_spec.runtime.predicates.recalling import SideBySide
from masa_spec.runtime.predicates.scalar_reader import Previous
from masa_spec.runtime.vocabulary import Vocabulary


def row_of(batch: Any, row: int) -> Any:
    """One observation, action or `info` of a batch. A key whose mask `_key` is off in this row is left out."""
    if isinstance(batch, Mapping):
        keys = [key for key in batch if not is_mask(batch, key) and (f"_{key}" not in batch or batch[f"_{key}"][row])]
        return {key: row_of(batch[key], row) for key in keys}
    if isinstance(batch, tuple) and not (batch and isinstance(batch[0], str)):  # a Text space batches as strings
        return tuple(row_of(item, row) for item in batch)
    return batch[row] if isinstance(batch, Sequence) or np.ndim(batch) else batch


def is_mask(infos: Mapping[Any, Any], key: Any) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in infos and f"_{key}" not in infos


class BatchLayout:
    """How a batch of observations or of actions is laid out: by default as arrays, in mappings and tuples."""

    def rows(self, batch: Any) -> Any:
        """Each row's own, by index."""
        return batch if isinstance(batch, np.ndarray) else [row_of(batch, row) for row in range(row_count(batch))]

    def is_array(self, reading: Reading) -> bool:
        """Whether the batch holds what is read in arrays, so that all rows can be read at once."""
        return True


class BatchLabeller:
    """`env` is what `batch_label_fn` gets, and `members` has what `label_fn` gets for each row.

    `layouts` has one for "obs" and one for "action". Each row is an episode of its own.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        label_fn: LabelFn | None,
        batch_label_fn: LabelFn | None,
        env: Any = None,
        members: Sequence[Any] | None = None,
        layouts: Mapping[str, BatchLayout] | None = None,
    ) -> None:
        if label_fn is not None and batch_label_fn is not None:
            raise UsageError("give either label_fn or batch_label_fn, not both")
        self._vocabulary, self.env, self.members = vocabulary, env, members
        self.each = None if label_fn is None else LabelFunction(label_fn)
        self.whole = None if batch_label_fn is None else LabelFunction(batch_label_fn, "batch_label_fn")
        if self.each is not None and "env" in self.each.extras and members is None:
            raise UsageError(
                "label_fn cannot be given `env` here, as it would not be the environment at that position: "
                "attach to each environment, or read what you need from `info`"
            )
        self._labeller = Labeller(vocabulary, self.each)
        self._recall = SideBySide(NUMPY) if vocabulary.predicates.has_prev else None
        self._previous: dict[int, Previous] = {}  # of each row, where rows are read one by one
        self.label_rows = inputs.LabelRows(self._vocabulary)
        self._columns = vocabulary.alphabet.column
        self._layouts = layouts or dict.fromkeys(("obs", "action"), BatchLayout())
        readings = [access.reading for access in vocabulary.predicates.for_arrays(NUMPY).inputs]
        self._by_row = any(r.source in self._layouts and not self._layouts[r.source].is_array(r) for r in readings)

    def supplied(
        self, position: Position, first: np.ndarray, active: np.ndarray | None, where: Where
    ) -> tuple[np.ndarray, Columns]:
        """An array of labels, in which only the declared ones are filled; and the declared signals."""
        vocabulary, rows = self._vocabulary, len(first)
        columns: Columns = {}
        if self.each is not None or (self.whole is None and (vocabulary.declared or vocabulary.declared_signals)):
            labels, columns = self._row_by_row(position, first, active, where)
        else:
            labels = np.empty((rows, len(self._columns)), bool)
        if self.whole is not None:
            given = self.whole(position.obs, position.info, position.action, self.env)
            if not isinstance(given, Mapping):
                raise LabelError(
                    f"batch_label_fn must give a mapping from labels to arrays, not a {type(given).__name__}"
                )
            columns = inputs.supplied_columns(vocabulary, given, (rows,), NUMPY)
            for name in vocabulary.declared:
                labels[:, self._columns[name]] = columns[name]
        return labels, columns

    def __call__(
        self, position: Position, first: np.ndarray, active: np.ndarray | None, where: Where
    ) -> tuple[np.ndarray, Columns]:
        """`first` marks the rows at position 0. If some are `active`, what the others get means nothing."""
        vocabulary, (labels, columns) = self._vocabulary, self.supplied(position, first, active, where)
        if not vocabulary.defines:
            return labels, {}
        if vocabulary.declared or columns:
            position = position._replace(labels={n: labels[:, self._columns[n]] for n in vocabulary.declared} | columns)
        if not self._by_row:
            at_start = True if position.action is None else first
            return labels, vocabulary.predicates.for_arrays(NUMPY).fill(
                labels, position, at_start, active, where, self._recall
            )
        defined, signals = self._read_each(position, first, active, where)
        for name, column in defined.items():
            labels[:, self._columns[name]] = column
        return labels, signals

    def _row_by_row(
        self, position: Position, first: np.ndarray, active: np.ndarray | None, where: Where
    ) -> tuple[np.ndarray, Columns]:
        """The declared labels, and the declared signals, which are NaN where they are left out."""
        signals = {name: np.full(len(first), np.nan) for name in self._vocabulary.declared_signals}
        each, found, row = self.each, [bytes(len(self._columns))] * len(first), 0
        obs, actions = self._split(position) if each is not None else ([None] * len(first), None)
        plain = each.function if each is not None and not each.extras else None
        # Only the part of `info` that will be looked at, since picking a row of it is slow.
        infos = {key: position.info[key] for key in (LABELS, mask_of(LABELS)) if each is None and key in position.info}
        if each is not None and "info" in each.extras:
            infos = position.info
        label_set, as_row = self._vocabulary.label_set, self.label_rows.row
        try:
            for row in _marked(active, len(first)):
                if plain is not None:
                    labels = label_set(given := plain(obs[row]))
                else:
                    action = None if actions is None or first[row] else actions[row]
                    env = self.members and self.members[row]
                    given = self._labeller.given(env, obs[row], row_of(infos, row), action)
                    labels = self._labeller.declared(given)
                found[row] = as_row(labels)
                if signals:
                    for name, number in self._vocabulary.numbers_in(given, may_lack=first[row]).items():
                        signals[name][row] = number
        except LabelError as error:
            raise LabelError(f"{error}{where(row)}") from None
        return self.label_rows.array(found), signals

    def _read_each(
        self, position: Position, first: np.ndarray, active: np.ndarray | None, where: Where
    ) -> tuple[Columns, Columns]:
        """The defined labels and the signals, one row at a time."""
        obs, actions = self._split(position)
        module, reader = self._vocabulary.module, self._vocabulary.predicates.scalar
        labels = {name: np.zeros(len(first), bool) for name in (*module.definitions, *module.hidden)}
        signals = {name: np.zeros(len(first)) for name in reader.signals}
        for row in _marked(active, len(first)):
            info, ends = row_of(position.info, row), (position.terminated[row], position.truncated[row])
            own = {name: column[row] for name, column in (position.labels or {}).items()}
            given = {name: x for name, x in own.items() if x == x and (x or name in module.signals)}
            try:
                if actions is None or first[row]:
                    held, values, self._previous[row] = reader.read_first(obs[row], info, *ends, given)
                else:
                    step = actions[row], position.reward[row], *ends
                    held, values, self._previous[row] = reader.read(obs[row], info, *step, given, self._previous[row])
            except LabelError as error:
                raise LabelError(f"{error}{where(row)}") from None
            for name in held:
                labels[name][row] = True
            for name, value in (values or {}).items():
                signals[name][row] = value
        return labels, signals

    def _split(self, position: Position) -> tuple[Any, Any]:
        actions = None if position.action is None else self._layouts["action"].rows(position.action)
        return self._layouts["obs"].rows(position.obs), actions


def _marked(active: np.ndarray | None, rows: int) -> Sequence[int]:
    return range(rows) if active is None else np.flatnonzero(active).tolist()
