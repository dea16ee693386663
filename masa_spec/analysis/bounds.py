"""Deciding a bound from an interval."""

import operator

TESTS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


def decide(comparison: str, bound: float, lower: float, upper: float) -> bool | None:
    """None if the interval has points on both sides."""
    low, high = TESTS[comparison](lower, bound), TESTS[comparison](upper, bound)
    return bool(low) if low == high else None
