"""Refuses a `count` of one number, and such a `sum` in a formula: its author meant a total over time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Axes, Get, Node, Op, Reading, Slice, is_reduction, postorder
from masa_spec.runtime.predicates import fetching
from masa_spec.runtime.predicates.fetching import Input
from masa_spec.runtime.predicates.outputs import Meanings

#: A label or signal, the function that it calls, and the readings of which at least one must be an array.
Total = tuple[str, str, list[Node]]


def totals_in(meanings: Meanings) -> list[Total]:
    """Those whose text does not show that they take an array."""
    found, module = [], meanings.module
    for name, definition in (module.definitions | module.signals).items():
        functions = ("count", "sum") if name in module.inline else ("count",)
        for total in (node for node in postorder([definition]) if is_reduction(node) and node.value in functions):
            parts = postorder(total.args, lambda node: () if node.op is Op.SIGNAL or is_reduction(node) else node.args)
            readings = [part for part in parts if part.op is Op.READ]
            is_sliced = any(isinstance(step, Slice | Axes) for own in readings for step in own.value.steps)
            if readings and not is_sliced and not any(part.op is Op.VECTOR for part in parts):
                found.append((meanings.owner(name), total.value, readings))
    return found


def check_totals(totals: Sequence[Total], sources: Mapping[str, Any], item: Callable[..., Any], axes: int) -> None:
    """`item` indexes a source, whose first `axes` are the batch."""
    for owner, function, readings in totals:
        if all(_is_single(sources[own.value.source], own.value, item, axes) for own in readings):
            raise LabelError(
                f"{owner} takes the `{function}` of `{readings[0].value}`, which is one number and no array: "
                "for a total over time, write a `budget`"
            )


def _is_single(source: Any, reading: Reading, item: Callable[..., Any], axes: int) -> bool:
    keys = tuple(step.key if isinstance(step, Get) else step for step in reading.steps)
    try:
        value = fetching.follow(source, Input(Reading(reading.source, keys), True, "", None), item)
    except LabelError:  # absent, or else fetching it will say what is wrong
        return False
    if isinstance(value, np.ndarray) and value.dtype == object:  # as Gymnasium batches lists
        return all(np.ndim(own) == 0 for own in value.flat)
    return value is not None and not isinstance(value, tuple | Mapping) and np.ndim(value) == axes
