"""Works out the defined labels and signals of a batch of positions."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Get, Op, Slice, postorder
from masa_spec.ir.predicates import STEPPED
from masa_spec.ir.properties import Module
from masa_spec.runtime.arrays import NUMPY, Array, Arrays
from masa_spec.runtime.predicates import scalar_reader
from masa_spec.runtime.predicates.codegen import Check
from masa_spec.runtime.predicates.scalar_reader import Definitions, Input

Columns = dict[str, Array]
Where = Callable[[int], str]


class Position(NamedTuple):
    """A batch of what a step gives, under the names that a spec reads it by."""

    obs: Any
    info: Any = None
    action: Any = None
    reward: Any = None
    terminated: Any = False
    truncated: Any = False


_has = partial(scalar_reader.has, masked=True)


def in_row(row: int) -> str:
    return f" in row {row}"


class ArrayReader:
    def __init__(self, module: Module, arrays: Arrays) -> None:
        self.arrays, self._definitions = arrays, Definitions(module)
        definitions, code = self._definitions, self._definitions.code
        self.inputs, self.flags, self._checks = definitions.inputs, definitions.flags, list(code.checks.values())
        self._indexed = [(access, access.obs_index) for access in self.inputs]
        results = [definitions.labels.values(), definitions.signals.values(), (c.variable for c in self._checks)]
        lists = ", ".join(f"[{', '.join(variables)}]" for variables in results)
        self._evaluate = code.finish("values, present", [f"return {lists}"], arrays.library)
        failures = ", ".join(check.condition for check in self._checks)
        self._find_failures = code.finish("values, present", [f"return [{failures}]"], arrays.library)
        self._has_ranges, roots = bool(module.ranges), [*module.definitions.values(), *module.signals.values()]
        if any(node.op is Op.AT_MOST and sum(map(abs, node.value[0])) >> 62 for node in postorder(roots)):
            raise LabelError("a comparison in a defined label has too many digits for 64 bits: round its numbers")

    def read(
        self, position: Position, rows: int, first: Any, active: Any = None, where: Where = in_row
    ) -> tuple[Columns, Columns]:
        """The labels and signals. `first` marks the rows at position 0, and only `active` rows must be readable.

        A mapping in `info` may hold Gymnasium's mask `_key` beside a `key`.
        """
        xp, stepped = self.arrays.xp, first ^ True
        present = {f: stepped if f is STEPPED else _has(position.info, f.value.steps) for f in self.flags}
        values, obs = [], position.obs
        # Taking each plain `obs[i]` from one converted copy is four times as quick as fetching it.
        flat = type(obs) is np.ndarray and obs.ndim == 2 and len(obs) == rows and obs.dtype.kind in "biuf"
        columns = obs.T.astype(float, order="C") if flat and obs.shape[1] <= 4 * len(self.inputs) and xp is np else ()
        for access, index in self._indexed:
            if index is not None and 0 <= index < len(columns):
                values.append(columns[index])
                continue
            there = True if access.presence is None else present[access.presence]
            if there is not True and access.presence is not STEPPED and stepped is not False:
                lacking = (there ^ True) & stepped & (True if active is None else active)
                if lacking is not True:
                    self.arrays.refuse(lacking, partial(self._absent, access, position, where), lacking)
                else:
                    there = True  # so that fetching it says what is missing
            if there is False:
                values.append(self.arrays.array(np.zeros((rows, 1) if access.vector else rows)))
            else:
                values.append(self._fetch(getattr(position, access.reading.source), access, rows, xp))
        return self.evaluate(values, list(present.values()), rows, active, where)

    def evaluate(
        self, values: list[Array], present: list[Any], rows: int, active: Any, where: Where
    ) -> tuple[Columns, Columns]:
        """From a value for each of `inputs`, and whether each of `flags` holds."""
        arrays = self.arrays
        try:
            labels, signals, used = self._evaluate(values, present)
        except (ValueError, TypeError, RuntimeError) as error:
            if len({value.shape[1:] for value in values} - {(), (1,)}) < 2:
                raise
            raise scalar_reader.mismatched_arrays(self.inputs, [value.shape[-1] for value in values]) from error
        # A dot product is NaN exactly when an item is, and takes a third of the time of a search.
        if self._has_ranges or arrays is not NUMPY or math.isnan(sum([np.dot(number, number) for number in used])):
            for check, failed, number in zip(self._checks, self._find_failures(values, present), used, strict=True):
                failed = self._column(failed, rows) if active is None else active & failed
                arrays.refuse(failed, partial(_failure, check, where), self._column(number, rows))
        return (
            {name: self._column(x, rows) for name, x in zip(self._definitions.labels, labels, strict=True)},
            {name: self._column(x, rows) for name, x in zip(self._definitions.signals, signals, strict=True)},
        )

    def _column(self, value: Any, rows: int) -> Array:
        return value if getattr(value, "ndim", 0) else self.arrays.xp.broadcast_to(self.arrays.array(value), (rows,))

    def _absent(self, access: Input, position: Position, where: Where, row: int, _: Any) -> Exception:
        scalar_reader.follow(position.info, access, _item)  # says more, if no row has it
        return scalar_reader.unreadable(access, f"it is missing{where(row)}")

    def _numbers(self, value: Any) -> Array:
        if isinstance(value, tuple):  # the parts of a Tuple space, each with a row for every member
            return self.arrays.xp.stack([self._numbers(part) for part in value], axis=1)
        return self.arrays.array(_unboxed(value), self.arrays.xp.float64)

    def _fetch(self, source: Any, access: Input, rows: int, xp: Any) -> Array:
        if source is None and access.reading.source != "info":
            raise scalar_reader.unreadable(access, f"no `{access.reading.source}` was given")
        value, (_, steps) = scalar_reader.follow(source, access, _item), access.reading
        try:
            value = self._numbers(value)
        except (TypeError, ValueError, RuntimeError):
            raise scalar_reader.unreadable(access, "it is not a number, or an array of one size in every row") from None
        defaulted = isinstance(steps and steps[-1], Get)
        if value.ndim == 0 and (defaulted or access.reading.source in ("terminated", "truncated")):
            value = xp.broadcast_to(value, (rows,))
        if value.ndim == 0 or value.shape[0] != rows:
            problem = f"it has the shape {tuple(value.shape)}, and the batch has {rows} rows"
            raise scalar_reader.unreadable(access, problem)
        if value.ndim == 1 and access.vector and access.reading == ("obs", ()):
            raise scalar_reader.unreadable(access, "it has one number a row: one observation is a batch as `obs[None]`")
        if value.ndim > 1 or access.vector:
            value = xp.reshape(value, (rows, math.prod(value.shape[1:])))
            if value.shape[1] != 1 and not (access.vector and value.shape[1]):
                raise scalar_reader.too_many(access, value.shape[1])
            value = value if access.vector else value[:, 0]
        if access.reading.source == "info" and steps and isinstance(steps[-1], Get):
            there = _has(source, (*steps[:-1], steps[-1].key))
            if not isinstance(there, bool):
                value = xp.where(there[:, None] if access.vector else there, value, steps[-1].default)
        return value


def _failure(check: Check, where: Where, row: int, value: float) -> LabelError:
    return scalar_reader.failed_check(check, value, where(row))


def _item(value: Any, step: int | Slice) -> Any:
    """A tuple holds the batches of a Tuple space; an array's first axis is the batch."""
    if isinstance(value, Mapping):
        return value[step]
    if isinstance(value, tuple):
        return value[step if isinstance(step, int) else scalar_reader.check_slice(step, len(value))]
    value = _unboxed(value)
    length = value.shape[1]
    # JAX would clamp an index that is out of range.
    return value[:, scalar_reader.check_slice(step, length) if isinstance(step, Slice) else range(length)[step]]


def _unboxed(value: Any) -> Any:
    """Gymnasium batches lists and numpy's booleans as objects, with None in the rows that lack one."""
    if isinstance(value, list):
        return np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        blank = next((np.full(np.shape(item), np.nan) for item in value if item is not None), np.nan)
        return np.array([blank if item is None else item for item in value], dtype=np.float64)
    return value


def row_count(batch: Any) -> int:
    while isinstance(batch, Mapping | tuple) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    if not isinstance(batch, list) and not getattr(batch, "ndim", 0):
        raise LabelError("a batch of observations has one row for each environment; for one, use `labels_of`")
    return len(batch)
