"""Runs a kernel's own source in Python, so that a small job need not wait for numba to compile it."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np

_MOST_ITEMS = 300_000  # in the arguments, which are copied first


class OutOfTime(Exception):
    """The job is not small after all. Its arguments are as they were."""


class Interpreter:
    """It has so many `seconds` for all its jobs together."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._deadline = seconds, 0.0
        self._twin = cache(self._interpreted)

    def run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        arrays, start = list(_arrays_in(arguments)), time.monotonic()
        if self.seconds <= 0 or sum(array.size for array in arrays) > _MOST_ITEMS:
            raise OutOfTime
        saved = [(array, array.copy()) for array in arrays if array.flags.writeable]
        self._deadline = start + self.seconds
        try:
            with np.errstate(all="ignore"):  # and numpy's floats divide by 0 as compiled ones do
                return self._twin(function)(*(np.float64(own) if type(own) is float else own for own in arguments))
        except OutOfTime:
            for array, before in saved:
                array[...] = before
            raise
        finally:
            self.seconds -= time.monotonic() - start

    def _interpreted(self, function: Any) -> Callable[..., Any]:
        """The same code, with Python's integers for indices, and with its loops watching the time."""
        names: dict[str, Any] = function.__globals__ | {"range": self._range}
        for name in function.__globals__.keys() & function.__code__.co_names:
            if isinstance(names[name], numba.types.Integer):
                names[name] = int
            elif hasattr(names[name], "py_func"):
                names[name] = self._deferred(names[name].py_func)
        return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)

    def _deferred(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: self._twin(function)(*arguments)

    def _range(self, *ends: Any) -> range:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        return range(*ends)


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _arrays_in(item)
