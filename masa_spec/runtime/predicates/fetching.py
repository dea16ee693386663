"""Follows a reading's path into what a step gave, and says what is wrong if it cannot."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Axes, Get, Node, Op, Reading, Slice, postorder
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.ir.properties import Module
from masa_spec.ir.ranges import Range
from masa_spec.runtime.predicates.outputs import Check
from masa_spec.runtime.predicates.scalar_library import unmasked
from masa_spec.util.text import did_you_mean, shorten

Index = int | Slice | Axes


class Input(NamedTuple):
    """Something that a definition reads. `presence` is None if it must be there at position 0 too."""

    reading: Reading
    vector: bool
    owner: str
    presence: Node | None

    @property
    def obs_index(self) -> tuple[int, ...] | None:
        """The indices of a single number `obs[i]` or `obs[i, j]`."""
        source, steps = self.reading
        indices = tuple(step for step in steps if isinstance(step, int))
        return indices if source == "obs" and steps and indices == steps and not self.vector else None

    @property
    def in_obs(self) -> bool:
        """Whether it only indexes `obs`, which may then be one array."""
        return self.reading.source == "obs" and not any(isinstance(step, str | Get) for step in self.reading.steps)

    @property
    def keeps_axes(self) -> bool:
        """An array that is indexed on several axes keeps its shape. Any other is read as a vector."""
        return any(isinstance(step, Axes) for step in self.reading.steps)


def is_within(index: tuple[int, ...] | None, shape: Sequence[int]) -> bool:
    """Whether `index` picks one number from an array of this shape."""
    return (
        index is not None and len(index) == len(shape) and all(-n <= i < n for i, n in zip(index, shape, strict=True))
    )


def three_axes(shape: Sequence[int]) -> tuple[int, ...]:
    *leading, rows, columns = 1, 1, *shape
    return math.prod(leading), rows, columns


def has(info: Any, keys: Sequence[Any], masked: bool = False) -> Any:
    """Whether `info` has a nested field. If it is `masked`, as Gymnasium's batches are, that may be an array."""
    there = True
    for key in keys:
        if info is None or (isinstance(info, Mapping) and key not in info):
            return False
        if not isinstance(info, Mapping):
            break  # there, but of the wrong kind: fetching it says so
        there, info = there & info.get(f"_{key}", True) if masked else True, info[key]
    return there


def follow(value: Any, access: Input, item: Callable[[Any, Index], Any]) -> Any:
    """Walks an input's path; `item` takes an index or a slice."""
    source, steps = access.reading
    if value is None and source == "info":
        value = {}
    if source == SUPPLIED and (not isinstance(value, Mapping) or steps[0] not in value):
        raise unreadable(access, "nothing supplies it: return it in the mapping of a `label_fn`, or pass `labels=`")
    for at, step in enumerate(steps):
        try:
            if isinstance(step, str | Get) and not isinstance(value, Mapping):
                raise LookupError(f"is {_described(value)}, which is no mapping")
            if isinstance(step, str) and step not in value:
                raise LookupError(f"has no field `{step}`; {did_you_mean(step, map(str, value))}")
            if isinstance(step, Get):
                value = value.get(*step)
            else:
                value = value[step] if isinstance(step, str) else item(value, step)
        except (LookupError, TypeError, ValueError) as error:
            plain = type(error) is LookupError
            problem = error.args[0] if plain else f"is {_described(value)}, which has no such item"
            raise unreadable(access, f"`{Reading(source, steps[:at])}` {problem}") from None
    return value


def unreadable(access: Input, problem: str) -> LabelError:
    if access.reading.source == SUPPLIED:
        return LabelError(f"signal `{access.reading.steps[0]}` is declared, but {problem}")
    return LabelError(f"{access.owner} reads `{access.reading}`, but {problem}")


def too_many(access: Input, count: int) -> LabelError:
    return unreadable(
        access, f"it holds {count} numbers: index it, or use `any`, `all`, `count`, `min`, `max`, `sum` or `norm`"
    )


def failed_check(check: Check, value: float, where: str = "") -> LabelError:
    if check.number is None:
        advice = "read it at a later position, as with `X`, or from `obs`"
        return LabelError(f"{check.owner}, which is missing at position 0{where}: {advice}")
    if check.number.op is Op.READ and check.number.value.source == SUPPLIED:
        return LabelError(f"{check.owner} is NaN{where}")
    if check.allowed is not None:
        return out_of_range(check.number.value, value, check.allowed, where)
    inputs = ", ".join(f"`{node.value}`" for node in postorder([check.number]) if node.op is Op.READ)
    place = inputs if check.number.op is Op.READ else f"its arithmetic on {inputs}"
    return LabelError(f"{check.owner} meets a NaN{where}, in {place}")


def is_outside(module: Module, signal: str, value: Any, position: Any) -> Any:
    """Whether a supplied value is out of range. Where a signal may be missing, it can also be 0."""
    least, most = module.ranges[signal]
    outside = (value < least) | (value > most)
    return outside & ((value != 0) | (position >= module.missing[signal])) if signal in module.missing else outside


def out_of_range(signal: str, value: float, allowed: Range, where: str = "") -> LabelError:
    return LabelError(f"signal `{signal}` is {float(value)!r}{where}, outside its range {allowed}")


def mismatched_arrays(inputs: Sequence[Input], shapes: Sequence[Sequence[int]]) -> LabelError:
    sizes = (" by ".join(str(length) for length in shape if length > 1) or 1 for shape in shapes)
    shown = ", ".join(f"`{own.reading}` has {size}" for own, size in zip(inputs, sizes, strict=True) if own.vector)
    return LabelError(f"arrays of different lengths are combined: {shown}")


def fetch_if_present(source: Any, access: Input, present: Mapping[Node, bool]) -> Any:
    """Any number would do for one that is absent: what needs it is switched off."""
    return fetch_one(source, access) if access.presence is None or present[access.presence] else 0.0


def fetch_one(source: Any, access: Input) -> Any:
    """For one position."""
    value = follow(source, access, item_of)
    if type(value) is float and not access.vector:
        return value
    try:
        numbers = as_numbers(value, access.keeps_axes)
    except (TypeError, ValueError, OverflowError):
        raise unreadable(access, f"it is {_described(value)}, not a number") from None
    if not access.vector and np.size(numbers) > 1:
        raise too_many(access, np.size(numbers))
    return numbers if access.vector else float(np.ravel(numbers)[0])


def check_slice(ends: Slice, length: int) -> slice:
    """Python would quietly cut a slice short, and a sum over nothing is a safe-looking 0."""
    if any(end is not None and abs(end) > length for end in ends) or not range(length)[slice(*ends)]:
        raise LookupError(f"has {length} items, so that slice is out of range or empty")
    return slice(*ends)


def check_axes(axes: Axes, shape: Sequence[int]) -> tuple[int | slice, ...]:
    """JAX would clamp an index that is out of range."""
    if len(axes.items) > len(shape):
        raise LookupError(f"has the shape {tuple(shape)}, so it has no {len(axes.items)} axes")
    pairs = zip(axes.items, shape, strict=False)
    return tuple(
        [check_slice(item, length) if isinstance(item, Slice) else range(length)[item] for item, length in pairs]
    )


def item_of(value: Any, step: Index) -> Any:
    if isinstance(step, Axes):
        array = value if type(value) is np.ndarray else np.asarray(unmasked(value))
        return array[_checked_axes(step, array.shape)]
    return value[check_slice(step, len(value))] if isinstance(step, Slice) else value[step]


_checked_axes = lru_cache(1024)(check_axes)


def as_numbers(value: Any, keeps_axes: bool = False) -> Any:
    """A float, or an array of them."""
    if type(value) is not np.ndarray:
        if isinstance(value, float | np.floating):
            return float(value)
        if value is None:  # numpy would make it a NaN
            raise TypeError
        value = unmasked(value)
    numbers = np.asarray(value, np.float64)
    if not numbers.size:
        raise ValueError
    if not numbers.ndim:
        return float(numbers)
    if keeps_axes:
        return numbers if numbers.ndim <= 3 else numbers.reshape(three_axes(numbers.shape))
    return numbers.ravel()


def _described(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a mapping with the keys {shorten(', '.join(map(repr, value)))}"
    if isinstance(value, np.generic):
        value = value.item()
    return f"an array of shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else shorten(repr(value), 60)


def is_nothing(value: Any) -> bool:
    """Whether an action or a reward is a stand-in for none: None, zeros or NaN."""
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_nothing, value.values() if isinstance(value, Mapping) else value))
    if getattr(value, "ndim", 0):
        return is_nothing(value.tolist())
    return not value or bool(value != value)
