"""What generated code calls when it reads one position: float64 arithmetic that gives inf or NaN, and never raises."""

import math
from typing import Any

import numpy as np


def unmasked(value: Any) -> Any:
    """numpy would read what lies under a masked array's mask. As a NaN, it is refused."""
    return value.astype(float).filled(np.nan) if hasattr(value, "filled") and value.mask.any() else value


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _quietly(function: Any) -> Any:
    return np.errstate(all="ignore")(function)


def _reduce(name: str, values: Any) -> float:
    if name == "norm":
        return math.sqrt(np.add.reduce(values * values, axis=None))
    return float(_REDUCERS[name](values, axis=None))


_REDUCERS: dict[str, Any] = {"min": np.minimum.reduce, "max": np.maximum.reduce, "sum": np.add.reduce}

SCALARS = {
    "abs": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    # Python's own min and max would drop a NaN.
    "min": lambda a, b: a if a <= b or a != a else b,
    "max": lambda a, b: a if a >= b or a != a else b,
    "divide": _divide,
    "vector_abs": abs,
    "vector_sqrt": _quietly(np.sqrt),
    "vector_min": np.minimum,
    "vector_max": np.maximum,
    "vector_divide": _quietly(np.divide),
    "reduce": _reduce,
    "broadcast_last": float,
    "count": int,
    "number": float,
    "gate": lambda present, x: x if present else 0.0,
}
