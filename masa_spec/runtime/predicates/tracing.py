"""Records what generated code does to arrays of known shapes, as a register machine's instructions."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from masa_spec.runtime.predicates import instructions as op
from masa_spec.runtime.predicates.scalar_library import STANDARD

_MOST_INSTRUCTIONS = 30_000  # past this, as for an image, numpy is quicker


class TooLong(Exception):
    """The code has too many operations on single numbers."""


def _operator(operation: int, swapped: bool = False) -> Callable[["Traced", Any], "Traced"]:
    return lambda x, y: x.tape.emit(operation, y, x) if swapped else x.tape.emit(operation, x, y)


class Traced:
    """A number or an array, as the instructions that give its items. Constants have negative numbers."""

    def __init__(self, tape: "Tape", items: Any) -> None:
        self.tape, self.items = tape, np.asarray(items)

    __add__ = __radd__ = _operator(op.ADD)
    __mul__ = __rmul__ = __and__ = __rand__ = _operator(op.MULTIPLY)
    __sub__, __rsub__ = _operator(op.SUBTRACT), _operator(op.SUBTRACT, swapped=True)
    __lt__, __gt__ = _operator(op.LESS), _operator(op.LESS, swapped=True)
    __le__, __ge__ = _operator(op.AT_MOST), _operator(op.AT_MOST, swapped=True)
    __eq__, __ne__ = _operator(op.EQUAL), _operator(op.DIFFERS)  # type: ignore[assignment]
    __xor__ = __rsub__  # only ever with True

    def __neg__(self) -> "Traced":
        return self * -1.0


class Tape:
    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._count = 0
        self._constants: dict[str, int] = {}

    def load(self, operation: int, places: Any) -> Traced:
        return self._append(operation, np.shape(places), -1, places)

    def store(self, operation: int, value: Any, places: Any = 0, where: Any = 0.0) -> None:
        items = self.traced(value).items
        self._append(operation, items.shape, places, items, self.traced(where).items)

    def emit(self, operation: int, *operands: Any) -> Traced:
        items = [self.traced(operand).items for operand in operands]
        return self._append(operation, np.broadcast_shapes(*(own.shape for own in items)), -1, *items)

    def traced(self, value: Any) -> Traced:
        if isinstance(value, Traced):
            return value
        texts = (float(number).hex() for number in np.ravel(value))
        items = [~self._constants.setdefault(text, len(self._constants)) for text in texts]
        return Traced(self, np.reshape(items, np.shape(value)))

    def library(self) -> dict[str, Any]:
        """What generated code calls."""
        each: dict[str, Any] = {
            name: partial(self.emit, getattr(op, name.upper())) for name in (*STANDARD, "abs", "divide", "where")
        }
        each |= dict.fromkeys(("count", "number"), lambda x: x) | {"isnan": lambda x: self.emit(op.DIFFERS, x, x)}
        others = {"vector": self.traced, "broadcast": lambda x: x, "reduce": self._reduce}
        return each | {f"vector_{name}": function for name, function in each.items()} | others

    def finish(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The instructions, the constants and the number of registers. One is used again once nothing needs it."""
        self.traced(0.0)
        code, count, free = np.concatenate(self._rows).tolist(), len(self._constants), list[int]()
        last_use = {item: at for at, row in enumerate(code) for item in _operands(row)}
        register = {~i: i for i in range(count)}
        for at, row in enumerate(code):
            operands = _operands(row)
            if row[1] < 0:
                row[1] = register[at] = free.pop() if free else (count := count + 1) - 1
            if operands:
                row[2:] = [register[item] for item in operands]
            else:
                row[3:] = 0, 0
            free += [register[item] for item in set(operands) if item >= 0 and last_use[item] == at]
        return np.array(code, np.int32), np.array([*map(float.fromhex, self._constants)]), count

    def _append(self, operation: int, shape: tuple[int, ...], *columns: Any) -> Traced:
        rows = np.full((*shape, 5), -1)
        for i, column in enumerate((operation, *columns)):
            rows[..., i] = column
        self._rows.append(rows.reshape(-1, 5))
        self._count += len(self._rows[-1])
        if self._count > _MOST_INSTRUCTIONS:
            raise TooLong
        return Traced(self, np.arange(self._count - len(self._rows[-1]), self._count).reshape(shape))

    def _reduce(self, name: str, values: Any) -> Traced:
        values = self.traced(values)
        items = (values * values if name == "norm" else values).items.ravel()
        if name in ("sum", "norm"):
            return self._sum(items) if name == "sum" else self.emit(op.SQRT, self._sum(items))
        operation = {"min": op.MIN, "max": op.MAX, "all": op.MULTIPLY}.get(name, op.ADD)
        while (half := len(items) // 2) > 0:
            pairs = self.emit(operation, Traced(self, items[:half]), Traced(self, items[half : 2 * half]))
            items = np.append(pairs.items, items[2 * half :])
        return Traced(self, items[0]) > 0.0 if name == "any" else Traced(self, items[0])

    def _sum(self, items: np.ndarray) -> Traced:
        """In the order of numpy's pairwise summation, so that both round alike."""
        if len(items) > 128:
            half = len(items) // 16 * 8
            return self._sum(items[:half]) + self._sum(items[half:])
        whole, terms = len(items) // 8 * 8, []
        if whole:
            lanes = reduce(Traced.__add__, (Traced(self, row) for row in items[:whole].reshape(-1, 8)))
            while lanes.items.size > 1:
                lanes = Traced(self, lanes.items[::2]) + Traced(self, lanes.items[1::2])
            terms.append(Traced(self, lanes.items[0]))
        return reduce(Traced.__add__, terms + [Traced(self, item) for item in items[whole:]])


def _operands(row: list[int]) -> list[int]:
    """An unused one is the first constant."""
    return [] if row[0] in (op.LOAD_OBS, op.LOAD_GIVEN) else row[2:]
