"""What generated code calls when it reads one position: float64 arithmetic that gives inf or NaN, and never raises."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def unmasked(value: Any) -> Any:
    """numpy would read what lies under a masked array's mask. As a NaN, it is refused."""
    return value.astype(float).filled(np.nan) if hasattr(value, "filled") and value.mask.any() else value


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _quietly(function: Any) -> Any:
    return np.errstate(all="ignore")(function)


def _total(quick: Callable[..., float], careful: Callable[..., Any]) -> Callable[..., float]:
    """Python's function, and numpy's where that raises."""

    def function(*numbers: float) -> float:
        try:
            return quick(*numbers)
        except (ValueError, ArithmeticError):
            return float(_quietly(careful)(*numbers))

    return function


def _reduce(name: str, values: Any) -> float:
    if name == "count":
        return float(np.count_nonzero(values))
    if name in ("any", "all"):
        return float(np.count_nonzero(values) >= (1 if name == "any" else np.size(values)))
    if type(values) is np.ndarray and values.ndim > 1:  # so that a sum takes its items in the order that batches do
        values = values.ravel()
    if name == "norm":
        return math.sqrt(np.add.reduce(values * values, axis=None))
    return float(_REDUCERS[name](values, axis=None))


_REDUCERS: dict[str, Any] = {"min": np.minimum.reduce, "max": np.maximum.reduce, "sum": np.add.reduce}
#: Functions that every array library has, by our names and then theirs.
STANDARD = {name: name for name in ("sin", "cos", "tan", "atan2", "exp", "log", "tanh", "floor", "ceil", "round")}
STANDARD |= {"sqrt": "sqrt", "power": "pow", "remainder": "remainder", "min": "minimum", "max": "maximum"}
_IN_PYTHON: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "atan2", "exp", "log", "tanh")},
    "floor": lambda x: math.copysign(math.floor(x), x),
    "ceil": lambda x: math.copysign(math.ceil(x), x),
    "round": lambda x: round(x, 0),
    "power": math.pow,
    "remainder": operator.mod,
}
SCALARS: dict[str, Any] = {
    **{name: _total(quick, getattr(np, STANDARD[name])) for name, quick in _IN_PYTHON.items()},
    "abs": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    # Python's own min and max would drop a NaN.
    "min": lambda a, b: a if a <= b or a != a else b,
    "max": lambda a, b: a if a >= b or a != a else b,
    "divide": _divide,
    "isnan": lambda x: 1.0 if x != x else 0.0,
    "where": lambda condition, x, y: x if condition else y,
    "count": int,
    "number": float,
    **{f"vector_{name}": _quietly(getattr(np, theirs)) for name, theirs in STANDARD.items()},
    "vector_abs": abs,
    "vector_min": np.minimum,
    "vector_max": np.maximum,
    "vector_divide": _quietly(np.divide),
    "vector_isnan": lambda x: np.isnan(x) * 1.0,
    "vector_where": np.where,
    "vector_count": np.int64,
    "vector_number": np.float64,
    "vector": np.array,
    "reduce": _reduce,
    "broadcast": lambda x: x,
}
