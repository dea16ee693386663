"""The labels and signals of a numpy batch of positions: those that are supplied, and those that the spec defines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.arrays import NUMPY
from masa_spec.runtime.batch.engine import Engine
from masa_spec.runtime.batch.readings import Columns, Position, Where
from masa_spec.runtime.labelling import LabelFunction, no_label_source

_WORTH_COMPILING = 128  # rows


def row_of(batch: Any, row: int) -> Any:
    """One observation, action or `info` of a batch. A key whose mask `_key` is off in this row is left out."""
    if isinstance(batch, Mapping):
        return {
            key: row_of(value, row)
            for key, value in batch.items()
            if not is_mask(batch, key) and (f"_{key}" not in batch or batch[f"_{key}"][row])
        }
    if isinstance(batch, tuple) and not (batch and isinstance(batch[0], str)):  # a Text space batches as strings
        return tuple(row_of(item, row) for item in batch)
    return batch[row] if isinstance(batch, Sequence) or np.ndim(batch) else batch


def is_mask(infos: Mapping[Any, Any], key: Any) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in infos and f"_{key}" not in infos


class BatchLabeller:
    """`env` is what `batch_label_fn` gets, and `members` has what `label_fn` gets for each row."""

    def __init__(
        self,
        engine: Engine,
        label_fn: Callable[..., Any] | None,
        batch_label_fn: Callable[..., Any] | None,
        env: Any = None,
        members: Sequence[Any] | None = None,
    ) -> None:
        if label_fn is not None and batch_label_fn is not None:
            raise UsageError("give either label_fn or batch_label_fn, not both")
        self.engine, self.env, self.members = engine, env, members
        self.each = None if label_fn is None else LabelFunction(label_fn)
        self.whole = None if batch_label_fn is None else LabelFunction(batch_label_fn, "batch_label_fn")
        if self.each is not None and "env" in self.each.extras and members is None:
            raise UsageError(
                "label_fn cannot be given `env` here, as it would not be the environment at that position: "
                "attach to each environment, or read what you need from `info`"
            )
        self._vocabulary, module = engine.program.vocabulary, engine.program.module
        self._rows = inputs.LabelRows(self._vocabulary)
        self._columns = {name: i for i, name in enumerate(module.labels)}
        self._defines = bool(module.definitions or module.signals)

    def __call__(
        self, position: Position, first: np.ndarray, active: np.ndarray | None, where: Where
    ) -> tuple[np.ndarray, Columns]:
        """`first` marks the rows at position 0. If some are `active`, what the others get means nothing."""
        vocabulary, rows = self._vocabulary, len(first)
        signals: Columns = {}
        columns: Columns = {}
        if self.each is not None or (self.whole is None and vocabulary.declared):
            labels = self._row_by_row(position, first, active, where)
        else:
            labels = np.empty((rows, len(self._columns)), bool)
        if self.whole is not None:
            given = self.whole(position.obs, position.info, position.action, self.env)
            columns = inputs.label_columns(vocabulary, given, vocabulary.declared, (rows,), NUMPY)
        if self._defines and not (
            len(first) >= _WORTH_COMPILING and self.engine.compiled_labels.filled(position.obs, labels)
        ):
            with NUMPY.wide():
                at_start = True if position.action is None else first
                defined, signals = self.engine.reader(NUMPY).read(position, rows, at_start, active, where)
            columns |= defined
        for name, column in columns.items():
            labels[:, self._columns[name]] = column
        return labels, signals

    def _row_by_row(self, position: Position, first: np.ndarray, active: np.ndarray | None, where: Where) -> np.ndarray:
        obs, info, action, each = position.obs, position.info, position.action, self.each
        found, row = [bytes(len(self._columns))] * len(first), 0
        plain = each is not None and not each.extras and isinstance(obs, np.ndarray)
        try:
            for row in range(len(first)) if active is None else np.flatnonzero(active).tolist():
                if each is None:
                    if "labels" not in info or ("_labels" in info and not info["_labels"][row]):
                        raise no_label_source(self._vocabulary)
                    labels = row_of(info["labels"], row)
                elif plain:
                    labels = each.function(obs[row])
                else:
                    own_info = row_of(info, row) if "info" in each.extras else None
                    own_action = None if action is None or first[row] else row_of(action, row)
                    labels = each(row_of(obs, row), own_info, own_action, self.members and self.members[row])
                found[row] = self._rows.row(labels)
        except LabelError as error:
            raise LabelError(f"{error}{where(row)}") from None
        return self._rows.array(found)
