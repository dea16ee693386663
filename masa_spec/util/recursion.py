"""Recursion of any depth. Python's limit belongs to the whole process, so it must not be raised."""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")

Recursion = Generator[Any, Any, T]


def trampoline(call: Recursion[T]) -> T:
    """Runs a recursive generator function on an explicit stack.

    In such a function, `result = yield f(x)` makes a call, and `results = yield [f(x), f(y)]` makes several. An
    exception ends the whole run: the calls in between cannot catch it.
    """
    stack: list[Recursion[Any]] = [call]
    result: Any = None
    while stack:
        try:
            inner = stack[-1].send(result)
        except StopIteration as finished:
            stack.pop()
            result = finished.value
        else:
            stack.append(_each(inner) if type(inner) is list else inner)
            result = None
    return result


def _each(calls: list[Recursion[T]]) -> Recursion[list[T]]:
    results = []
    for call in calls:
        results.append((yield call))
    return results
