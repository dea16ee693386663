"""Checks of the numbers that public functions take."""

import numbers
from typing import Any

from masa_spec.diagnostics import UsageError


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        wanted = "a positive whole number" if least == 1 else f"a whole number of at least {least}"
        raise UsageError(f"{name}={value!r} is not {wanted}")
    return int(value)


def number_between(name: str, value: Any, low: float, high: float) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise UsageError(f"{name}={value!r} is not a number between {low:g} and {high:g}")
    return float(value)
