"""Lowers the steps of a reading: `.key`, `["key"]`, `[2]`, `[1:, 0]` and `.get("key", 0)`."""

from collections.abc import Callable
from typing import Any

from masa_spec.diagnostics import Issue
from masa_spec.ir.nodes import FALSE, TRUE, Axes, Get, Op, Reading, Slice, Step, make
from masa_spec.lowering.values import Attribute, Value, as_constant, as_whole
from masa_spec.syntax.tree import Expr
from masa_spec.util.recursion import Recursion

Lower = Callable[[Expr], Recursion[Value]]


def lower_reading(expr: Expr, base: Reading, lower: Lower) -> Recursion[Value]:
    steps = base.steps
    for step in expr.args:
        if steps and isinstance(steps[-1], Get):
            raise Issue("type", step.span, "`.get` gives a number, so nothing can follow it")
        steps += yield from _steps(step, lower)
    attributes = dict.fromkeys((Attribute.READING, Attribute.BARE), expr.span)
    if isinstance(last := steps[-1], Axes) and not all(map(_is_single, last.items)):
        attributes[Attribute.ARRAY] = expr.span
    elif isinstance(last, Slice) and not _is_single(last):
        attributes[Attribute.SLICE] = expr.span
    return Value(make(Op.READ, (), Reading(base.source, steps)), attributes, expr.span)


def _is_single(item: int | Slice) -> bool:
    return isinstance(item, int) or item == (-1, None) or item.stop == (item.start or 0) + 1


def _steps(step: Expr, lower: Lower) -> Recursion[tuple[Step, ...]]:
    if step.kind == "field":
        return (step.value,)
    if step.kind == "get":
        return ((yield from _get(step, lower)),)
    if step.has_key and not step.args[1:]:
        return (step.args[0].value,)
    items: list[Any] = []
    for axis in step.args:
        if axis.kind == "quoted":
            raise Issue("type", axis.span, "a key cannot stand beside an index", 'write `obs["key"][0]`')
        ends = []
        for end in axis.args if axis.kind == "slice" else [axis]:
            ends.append(None if end.kind == "absent" else as_whole((yield lower(end)), "an index"))
        items.append(Slice(*ends) if axis.kind == "slice" else ends[0])
    return (Axes(tuple(items)),) if items[1:] and any(isinstance(item, Slice) for item in items) else tuple(items)


def _get(step: Expr, lower: Lower) -> Recursion[Get]:
    key = step.args[0]
    if not step.has_key:
        raise Issue("type", key.span, "the key must be in double quotes", 'write `.get("key", 0)`')
    default = yield lower(step.args[1])
    if default.node in (TRUE, FALSE):
        return Get(key.value, float(default.node is TRUE))
    return Get(key.value, float(as_constant(default, "a default")))
