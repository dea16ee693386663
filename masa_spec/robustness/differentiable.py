"""JAX and torch, with arithmetic whose gradient has no NaN where its value is finite or is not used."""

import contextlib
import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from masa_spec.runtime.arrays import Array, Arrays, JaxArrays, TorchArrays
from masa_spec.runtime.predicates.scalar_library import STANDARD

_PLAIN = ("min", "max", "floor", "ceil", "round")
#: Where a function is finite and its derivative is not.
_SINGULAR: dict[str, Callable[..., Array]] = {
    "sqrt": lambda x: x == 0,
    "power": lambda x, y: (x == 0) & (y < 1),
    "atan2": lambda y, x: x * x + y * y == 0,
}


class Differentiable(Arrays):
    for_gradients = True

    def detached(self, array: Array) -> Array:
        raise NotImplementedError

    def on_host(self, function: Callable[..., np.ndarray], shape: tuple[int, ...], *arrays: Array) -> Array:
        """A numpy function that gives truth values."""
        raise NotImplementedError

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def reduce(self, name: str, values: Array) -> Array:
        is_nan = self.xp.isnan(values)
        found = getattr(self.xp, name)(self.xp.where(is_nan, 0.0, values), axis=-1)
        return self.xp.where(self.xp.any(is_nan, axis=-1), np.nan, found)

    def _library(self) -> dict[str, Any]:
        plain = super()._library() | {"multiply": operator.mul}
        safe = {
            name: self._safely(plain[name], _SINGULAR.get(name))
            for name in (*STANDARD, "divide", "multiply")
            if name not in _PLAIN
        }

        def reduced(name: str, values: Array) -> Array:
            if name == "norm":
                return safe["sqrt"](plain["reduce"]("sum", safe["multiply"](values, values)))
            return plain["reduce"](name, values)

        return plain | safe | {f"vector_{name}": function for name, function in safe.items()} | {"reduce": reduced}

    def _safely(self, function: Callable[..., Array], singular: Callable[..., Array] | None) -> Callable[..., Array]:
        """Where the derivative is not finite, even a weight of 0 would pass on a NaN. There it is a constant."""
        xp = self.xp

        def safe(*operands: Any) -> Array:
            numbers = [self.array(operand, self.real) for operand in operands]
            constants = list(map(self.detached, numbers))
            value = function(*constants)
            is_regular = reduce(operator.and_, map(xp.isfinite, [value, *constants]))
            if singular is not None:
                is_regular = is_regular & ~singular(*constants)
            return xp.where(is_regular, function(*(xp.where(is_regular, x, 1.0) for x in numbers)), value)

        return safe


class _DifferentiableJax(Differentiable, JaxArrays):
    """In JAX's own precision, since a gradient is worked out after the call, when 64 bits would be off again."""

    def __init__(self, x64: bool) -> None:
        super().__init__(x64)
        self.real = self.whole = self.result

    def wide(self) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()

    def detached(self, array: Array) -> Array:
        return self.jax.lax.stop_gradient(array)

    def on_host(self, function: Callable[..., np.ndarray], shape: tuple[int, ...], *arrays: Array) -> Array:
        def on_numpy(*given: Array) -> np.ndarray:
            return function(*map(np.array, given))

        if not any(map(self.is_traced, arrays)):  # so that an error is the function's own
            return self.array(on_numpy(*arrays))
        if 0 in shape:  # only a check, which would be dropped if it were pure
            self.jax.debug.callback(on_numpy, *arrays)
            return self.xp.zeros(shape, bool)
        result = self.jax.ShapeDtypeStruct(shape, bool)
        return self.jax.pure_callback(on_numpy, result, *arrays, vmap_method="sequential")

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.jax.jit(function)


class _DifferentiableTorch(Differentiable, TorchArrays):
    def detached(self, array: Array) -> Array:
        return array.detach()

    def on_host(self, function: Callable[..., np.ndarray], shape: tuple[int, ...], *arrays: Array) -> Array:
        return self.array(function(*(array.cpu().numpy() for array in arrays)))


@cache
def differentiable(arrays: Arrays) -> Differentiable:
    if isinstance(arrays, JaxArrays):
        return _DifferentiableJax(arrays.result is np.float64)
    return _DifferentiableTorch(arrays.device)
