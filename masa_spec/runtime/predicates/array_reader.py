"""Works out the defined labels and signals of a batch of positions."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Axes, Get, Node, Op, Slice, postorder
from masa_spec.ir.predicates import STEPPED, SUPPLIED
from masa_spec.runtime.arrays import NUMPY, Array, Arrays
from masa_spec.runtime.predicates import fetching
from masa_spec.runtime.predicates.definitions import Definitions, ReaderLayout
from masa_spec.runtime.predicates.fetching import Input
from masa_spec.runtime.predicates.outputs import Check, Meanings
from masa_spec.runtime.predicates.recalling import Consecutive, Recall
from masa_spec.runtime.predicates.totals import check_totals
from masa_spec.util.threads import cached_property

if TYPE_CHECKING:
    from masa_spec.runtime.predicates.register_machine import RegisterMachine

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
    labels: Any = None  # a column for each declared label and signal


_has = partial(fetching.has, masked=True)


def in_row(row: int) -> str:
    return f" in row {row}"


class ArrayReader:
    """`slots` are those of the values that `prev` needs."""

    def __init__(self, meanings: Meanings, arrays: Arrays) -> None:
        self.arrays, self._meanings, self._layout = arrays, meanings, ReaderLayout(meanings)
        quick = Definitions(self._layout, meanings.quick, arrays=True)
        self.inputs, self.flags, self.slots = self._layout.inputs, self._layout.flags, sorted(quick.kept)
        self._quick = quick.finish_for_arrays(quick.numbers, arrays.library)
        self._indices: dict[tuple[int, ...], list[tuple[int, ...] | None]] = {}  # by the shape of `obs`
        self._not_in_obs = [access for access in self.inputs if not access.in_obs]
        self._machines: dict[tuple[Any, ...], RegisterMachine | None] = {}
        roots = [*meanings.quick.labels.values(), *meanings.quick.signals.values()]
        if any(node.op is Op.AT_MOST and sum(map(abs, node.value[0])) >> 62 for node in postorder(roots)):
            raise LabelError("a comparison in a defined label has too many digits for 64 bits: round its numbers")

    def read(
        self, position: Position, rows: int, first: Any, active: Any = None, where: Where = in_row,
        recall: Recall | None = None, nan_is_absent: bool = False,
    ) -> tuple[Columns, Columns]:  # fmt: skip
        """The labels and signals. `first` marks the rows at position 0, and only `active` rows must be readable.

        A mapping in `info` may hold Gymnasium's mask `_key` beside a `key`. If `nan_is_absent`, a NaN there at position
        0 is a field that `reset` left out, as it always is for a declared signal.
        """
        columns, indices = self._plain_items(position.obs, rows)
        others = [access for access, index in zip(self.inputs, indices, strict=True) if index is None]
        fetched, present = self._values(others, position, rows, first, active, where, nan_is_absent)
        rest = iter(fetched)
        values = [next(rest) if index is None else columns[index] for index in indices]
        return self.evaluate(values, present, rows, active, where, recall, position.labels)

    def fill(
        self, labels: np.ndarray, position: Position, first: Any, active: Any, where: Where,
        recall: Recall | None, nan_is_absent: bool = False,
    ) -> Columns:  # fmt: skip
        """As `read` for numpy, but by compiled code, into the columns of `labels`. It gives the signals.

        `Consecutive` rows must start at a position 0, since nothing is carried over from the call before.
        """
        rows, obs = len(labels), position.obs
        if len(self._not_in_obs) == len(self.inputs):
            obs = np.zeros((rows, 1))
        if type(obs) is np.ndarray and obs.dtype.kind in "biuf" and obs.ndim > 1 and len(obs) == rows:
            values, present = self._values(self._not_in_obs, position, rows, first, active, where, nan_is_absent)
            if (
                signals := self._run_machine(
                    labels, obs, [True if active is None else active, *present], values, recall
                )
            ) is not None:
                if recall is not None:
                    recall.commit(active)
                return signals
        with NUMPY.wide():
            defined, signals = self.read(position, rows, first, active, where, recall, nan_is_absent)
        module = self._meanings.module
        for column, name in enumerate(module.labels + module.hidden):
            if name in defined:
                labels[:, column] = defined[name]
        return signals

    def _run_machine(
        self, labels: np.ndarray, obs: np.ndarray, flags: list[Any], values: list[Array], recall: Recall | None
    ) -> Columns | None:
        rows, key = (
            len(labels),
            (obs.shape[1:], tuple([value.shape[1:] for value in values]), type(recall) is Consecutive),
        )
        if key not in self._machines:
            from masa_spec.runtime.predicates.register_machine import machine_for  # which loads numba

            self._machines[key] = machine_for(self._layout, *key)
        if (machine := self._machines[key]) is None:
            return None
        given, at = np.zeros((machine.given, rows)), len(flags)
        for i, flag in enumerate(flags):
            given[i] = flag
        for access, value in zip(self._not_in_obs, values, strict=True):
            size = value.size // rows
            given[at : at + size] = value.reshape(rows, size).T
            if access.presence is STEPPED:  # whatever stands for position 0's is ignored
                np.copyto(given[at : at + size], 0.0, where=given[1] == 0)
            at += size
        for slot, (shape, at, _) in machine.slots.items():
            if recall is not None and (old := recall.latest.get(slot)) is not None:
                if old.size not in (rows, rows * math.prod(shape)):
                    return None
                given[at : at + math.prod(shape)] = old.reshape(rows, -1).T
        if (numbers := machine.run(obs, given, labels)) is None:
            return None
        for slot, (shape, _, at) in machine.slots.items():
            if recall is not None:
                axes = fetching.three_axes(shape) if slot % 2 else ()
                recall.new[slot] = numbers[at : at + math.prod(shape)].T.reshape(rows, *axes)
        return dict(zip(machine.signals, numbers, strict=False))

    def _values(
        self,
        inputs: list[Input],
        position: Position,
        rows: int,
        first: Any,
        active: Any,
        where: Where,
        nan_is_absent: bool,
    ) -> tuple[list[Array], list[Any]]:
        """Those of these inputs, and whether each of `flags` holds."""
        if self._layout.totals:
            check_totals(self._layout.totals, position._asdict(), _item, axes=1)
        stepped = first ^ True
        present = {
            flag: stepped if flag is STEPPED else _has(getattr(position, flag.value.source), flag.value.steps)
            for flag in self.flags
        }
        values = []
        for access in inputs:
            source = getattr(position, access.reading.source)
            there = True if access.presence is None else present[access.presence]
            if access.presence is STEPPED and source is None:
                there = False
            if there is not True and there is not stepped and stepped is not False:
                lacking = (there ^ True) & stepped & (True if active is None else active)
                if lacking is not True:
                    self.arrays.refuse(lacking, partial(self._absent, access, source, where), lacking)
                else:
                    there = True  # so that fetching it says what is missing
            if there is False:
                values.append(self.arrays.array(np.zeros((rows, 1, 1, 1) if access.vector else rows)))
                continue
            values.append(self._fetch(source, access, rows))
            if access.reading.source == SUPPLIED or (nan_is_absent and access.reading.source == "info"):
                values[-1] = self._without_blanks(values[-1], access, first, present)
        return values, list(present.values())

    def evaluate(
        self, values: list[Array], present: list[Any], rows: int, active: Any, where: Where,
        recall: Recall | None, supplied: Columns | None,
    ) -> tuple[Columns, Columns]:  # fmt: skip
        """From a value for each of `inputs`, and whether each of `flags` holds."""
        arrays, arguments = self.arrays, (values, present, supplied, recall)
        try:
            if arrays is NUMPY:
                labels, signals, failures, numbers = self._quick(*arguments)
                is_sound = not any(map(_has_nan, numbers)) and not any(map(np.any, failures))
            if arrays is not NUMPY or not is_sound:
                labels, signals, failures, numbers = self._careful(*arguments)
            else:
                failures = numbers = ()
        except (ValueError, TypeError, RuntimeError) as error:
            if not any(access.vector for access in self.inputs):
                raise
            raise fetching.mismatched_arrays(self.inputs, [value.shape[1:] for value in values]) from error
        for i, (failed, number) in enumerate(zip(failures, numbers, strict=True)):
            failed = self._column(failed, rows) if active is None else active & failed
            arrays.refuse(
                failed, partial(_failure, self._meanings.careful.checks[i], where), self._column(number, rows)
            )
        if recall is not None:
            recall.commit(active)
        quick = self._meanings.quick
        return (
            {name: self._column(x, rows) for name, x in zip(quick.labels, labels, strict=True)},
            {name: self._column(x, rows) for name, x in zip(quick.signals, signals, strict=True)},
        )

    @cached_property
    def _careful(self) -> Callable[..., Any]:
        careful = Definitions(
            self._layout, self._meanings.careful, arrays=True, for_gradients=self.arrays.for_gradients
        )
        return careful.finish_for_arrays(careful.culprits, self.arrays.library)

    def _plain_items(self, obs: Any, rows: int) -> tuple[Any, list[tuple[int, ...] | None]]:
        """Taking each plain `obs[i]` from one converted copy is four times as quick as fetching it."""
        is_plain = self.arrays is NUMPY and type(obs) is np.ndarray and obs.dtype.kind in "biuf" and obs.ndim > 1
        shape = obs.shape[1:] if is_plain and len(obs) == rows and obs.size <= 4 * rows * len(self.inputs) else ()
        if shape not in self._indices:
            indices = [access.obs_index for access in self.inputs]
            self._indices[shape] = [index if fetching.is_within(index, shape) else None for index in indices]
        columns = obs.transpose(*range(1, obs.ndim), 0).astype(float, order="C") if shape else None
        return columns, self._indices[shape]

    def _without_blanks(self, value: Array, access: Input, first: Any, present: dict[Node, Any]) -> Array:
        """Notes in `present` where a field is NaN at position 0. With a default, that stands in for it."""
        xp, last = self.arrays.xp, access.reading.steps[-1:]
        is_nan = xp.isnan(value)
        blank = (xp.all(xp.reshape(is_nan, (len(value), -1)), axis=-1) if access.vector else is_nan) & first
        default = last[0].default if last and isinstance(last[0], Get) else None
        if default is None and access.presence is None:
            return value
        if default is None and access.presence is not None:
            present[access.presence] = present[access.presence] & ~blank
        return xp.where(blank[:, None, None, None] if access.vector else blank, default or 0.0, value)

    def _column(self, value: Any, rows: int) -> Array:
        return value if getattr(value, "ndim", 0) else self.arrays.xp.broadcast_to(self.arrays.array(value), (rows,))

    def _absent(self, access: Input, source: Any, where: Where, row: int, _: Any) -> Exception:
        if access.presence is STEPPED:
            return fetching.unreadable(access, f"no `{access.reading.source}` was given{where(row)}")
        fetching.follow(source, access, _item)  # says more, if no row has it
        return fetching.unreadable(access, f"it is missing{where(row)}")

    def _numbers(self, value: Any) -> Array:
        if isinstance(value, tuple):  # the parts of a Tuple space, each with a row for every member
            return self.arrays.xp.stack([self._numbers(part) for part in value], axis=1)
        return self.arrays.array(_unboxed(value), self.arrays.real)

    def _fetch(self, source: Any, access: Input, rows: int) -> Array:
        xp = self.arrays.xp
        if source is None and access.reading.source not in ("info", SUPPLIED):
            raise fetching.unreadable(access, f"no `{access.reading.source}` was given")
        value, (_, steps) = fetching.follow(source, access, _item), access.reading
        try:
            value = self._numbers(value)
        except (TypeError, ValueError, RuntimeError):
            raise fetching.unreadable(access, "it is not a number, or an array of one size in every row") from None
        defaulted = isinstance(steps and steps[-1], Get)
        if value.ndim == 0 and (defaulted or access.reading.source in ("terminated", "truncated")):
            value = xp.broadcast_to(value, (rows,))
        if value.ndim == 0 or value.shape[0] != rows:
            problem = f"it has the shape {tuple(value.shape)}, and the batch has {rows} rows"
            raise fetching.unreadable(access, problem)
        if value.ndim == 1 and access.vector and access.reading == ("obs", ()):
            raise fetching.unreadable(access, "it has one number a row: one observation is a batch as `obs[None]`")
        if value.ndim > 1 or access.vector:
            size = math.prod(value.shape[1:])
            if size != 1 and not (access.vector and size):
                raise fetching.too_many(access, size)
            axes = fetching.three_axes(value.shape[1:] if access.keeps_axes else [size]) if access.vector else ()
            value = xp.reshape(value, (rows, *axes))
        if access.reading.source == "info" and steps and isinstance(steps[-1], Get):
            there = _has(source, (*steps[:-1], steps[-1].key))
            if not isinstance(there, bool):
                value = xp.where(there[:, None, None, None] if access.vector else there, value, steps[-1].default)
        return value


def _has_nan(values: Any) -> bool:
    """Both are NaN exactly when an item is. A dot product is quicker, but a long one would wake BLAS's threads."""
    return math.isnan(np.vdot(values, values) if np.size(values) < 4096 else values.max())


def _failure(check: Check, where: Where, row: int, value: float) -> LabelError:
    return fetching.failed_check(check, value, where(row))


def _item(value: Any, step: fetching.Index) -> Any:
    """A tuple holds the batches of a Tuple space; an array's first axis is the batch."""
    if isinstance(value, Mapping):
        return value[step]
    if isinstance(step, Axes):
        value = np.stack(value, axis=1) if isinstance(value, tuple) else _unboxed(value)
        return value[:, *fetching.check_axes(step, value.shape[1:])]
    if isinstance(value, tuple):
        return value[step if isinstance(step, int) else fetching.check_slice(step, len(value))]
    value = _unboxed(value)
    length = value.shape[1]
    # JAX would clamp an index that is out of range.
    return value[:, fetching.check_slice(step, length) if isinstance(step, Slice) else range(length)[step]]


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
        raise LabelError("a batch of observations has one row for each environment; for one, use a monitor's `observe`")
    return len(batch)
