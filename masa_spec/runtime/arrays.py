"""The few places where numpy, JAX and torch differ. All else is written once, against the array API."""

import contextlib
import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.predicates.scalar_library import STANDARD, unmasked
from masa_spec.util.threads import cached_property

Array = Any


class Arrays:
    """numpy, and the interface. Totals and readings are 64 bits wide in every library."""

    xp: Any = np
    index: Any = np.int64
    result: Any = np.float64
    real: Any = np.float64  # of readings
    whole: Any = np.int64
    device: Any = None
    packs = for_gradients = False

    def __reduce__(self) -> str:
        return "NUMPY"  # the only one that a wrapper holds

    def wide(self) -> contextlib.AbstractContextManager:
        """Within this, 64-bit types exist and floats overflow quietly."""
        return np.errstate(all="ignore")

    def array(self, value: Any, dtype: Any = None) -> Array:
        return np.asarray(value if type(value) is np.ndarray else unmasked(value), dtype)

    def constant(self, value: np.ndarray, dtype: Any = None) -> Array:
        """As `array`, for a table that is kept between calls."""
        return self.array(value, dtype)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype, copy=False)

    def look_up(self, table: Array, indices: Array) -> Array:
        return table.take(indices)

    def pack(self, wide: Array) -> Array:
        """The form in which a 64-bit array is kept in a state."""
        return wide

    def unpack(self, packed: Array, dtype: Any) -> Array:
        return packed

    def divide(self, a: Array, b: Array) -> Array:
        return self.array(a, self.real) / b

    def reduce(self, name: str, values: Array) -> Array:
        """`min`, `max` or `sum` over the last axis."""
        return getattr(self.xp, name)(values, axis=-1)

    def multiply(self, a: Array, b: Array) -> Array:
        """Rounded, even if it is then added to something."""
        return a * b

    def stored(self, array: Array) -> Array:
        """Worked out once, however often it is read."""
        return array

    def pick(self, rows: Array, columns: Array) -> Array:
        """One item of each row."""
        return self.xp.take_along_axis(rows, columns[..., None], axis=-1)[..., 0]

    def replaced(self, rows: Array, *changes: tuple[Array, Array]) -> Array:
        """A copy with, for each `(columns, values)`, one item of each row replaced."""
        rows = rows.copy()
        for columns, values in changes:
            np.put_along_axis(rows, columns[..., None], values[..., None], axis=-1)
        return rows

    def is_traced(self, array: Array) -> bool:
        """Whether its values are not known yet, as under `jax.jit`."""
        return False

    def refuse(self, mask: Array, error: Callable[[int, Any], Exception], values: Array) -> None:
        """Raises `error(row, values[row])` for the first row that is marked, if any is."""
        if np.count_nonzero(mask):
            place = tuple(np.argwhere(mask)[0].tolist())
            raise error(place[-1], values[place])

    @cached_property
    def library(self) -> dict[str, Any]:
        """What generated code calls. A vector value has three more axes than the batch, so that shapes broadcast."""
        return self._library()

    def _library(self) -> dict[str, Any]:
        xp = self.xp

        def number(value: Any) -> Array:
            return self.array(value, self.real)

        def on_numbers(function: Callable[..., Array]) -> Callable[..., Array]:
            return lambda *values: function(*map(number, values))

        def reduce(name: str, values: Array) -> Array:
            values = xp.reshape(values, (*values.shape[:-3], math.prod(values.shape[-3:])))
            if name in ("any", "all", "count"):
                return number(getattr(xp, "sum" if name == "count" else name)(values, axis=-1))
            return xp.sqrt(xp.sum(values * values, axis=-1)) if name == "norm" else self.reduce(name, values)

        each = {name: on_numbers(getattr(xp, theirs)) for name, theirs in STANDARD.items()} | {
            "abs": abs,
            "divide": self.divide,
            "isnan": lambda x: number(xp.isnan(number(x))),
            "where": lambda condition, x, y: xp.where(self.array(condition), number(x), number(y)),
            "count": lambda x: self.array(x, self.whole),
            "number": number,
        }
        return {
            **each,
            **{f"vector_{name}": function for name, function in each.items()},
            "vector": lambda items: number(np.array([[items]])),
            "reduce": reduce,
            "broadcast": lambda x: (number(x) if type(x) is float else self.array(x))[..., None, None, None],
        }


class JaxArrays(Arrays):
    """JAX is 32-bit by default. Steps switch 64 bits on for themselves, and keep them as pairs of 32-bit words."""

    packs = True

    def __init__(self, x64: bool) -> None:
        import jax

        self.jax, self.xp = jax, jax.numpy
        self.index, self.result = np.int32, np.float64 if x64 else np.float32

    def wide(self) -> contextlib.AbstractContextManager:
        return self.jax.enable_x64(True)

    def array(self, value: Any, dtype: Any = None) -> Array:
        return self.xp.asarray(value, dtype)

    def constant(self, value: np.ndarray, dtype: Any = None) -> Array:
        with self.jax.ensure_compile_time_eval():  # or a tracer would outlive its trace
            return self.array(value, dtype)

    def look_up(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def pack(self, wide: Array) -> Array:
        return self.jax.lax.bitcast_convert_type(wide, np.uint32)

    def unpack(self, packed: Array, dtype: Any) -> Array:
        return self.jax.lax.bitcast_convert_type(packed, dtype)

    def divide(self, a: Array, b: Array) -> Array:
        # XLA would multiply by the reciprocal, which rounds differently.
        a, b = self.xp.broadcast_arrays(self.array(a, self.real), self.array(b, self.real))
        return a / self.jax.lax.optimization_barrier(b)

    def reduce(self, name: str, values: Array) -> Array:
        # XLA's min and max drop a NaN once the array is large.
        return self.xp.where(self.xp.isnan(values).any(axis=-1), np.nan, super().reduce(name, values))

    def multiply(self, a: Array, b: Array) -> Array:
        # XLA would fuse it with the sum, and round once. It cannot see through the choice.
        product = a * b
        return self.xp.where(product == product, product, np.nan)

    def stored(self, array: Array) -> Array:
        return self.jax.lax.optimization_barrier(array)

    def replaced(self, rows: Array, *changes: tuple[Array, Array]) -> Array:
        for columns, values in changes:
            rows = self.xp.put_along_axis(rows, columns[..., None], values[..., None], axis=-1, inplace=False)
        return rows

    def is_traced(self, array: Array) -> bool:
        return isinstance(array, self.jax.core.Tracer)

    def refuse(self, mask: Array, error: Callable[[int, Any], Exception], values: Array) -> None:
        jax, xp, size = self.jax, self.xp, np.dtype(self.real).itemsize // 4
        if not self.is_traced(mask):
            return super().refuse(np.asarray(mask), error, jax.lax.stop_gradient(values))

        @jax.custom_batching.custom_vmap
        def first(mask: Array, words: Array) -> Array:
            """Whether a row is marked, the first such row, and the words of its value."""

            def found() -> Array:
                at = jax.lax.argmax(mask.ravel(), 0, np.int32)
                return xp.append(xp.array([1, at % mask.shape[-1]], np.uint32), words.reshape(-1, size)[at])

            return jax.lax.cond(mask.any(), found, lambda: xp.zeros(2 + size, np.uint32))

        @first.def_vmap
        def first_of_all(rows: int, batched: list[bool], *both: Array) -> tuple[Array, bool]:
            # One answer for the whole batch, or `vmap` would make a call to the host for every row.
            pairs = zip(both, batched, strict=True)
            return first(*(x if has_axis else xp.broadcast_to(x, (rows, *x.shape)) for x, has_axis in pairs)), False

        def on_host(found: Array) -> None:
            raise error(int(found[1]), np.array(found[2:]).view(self.real)[0])

        found = first(mask, self.pack(jax.lax.stop_gradient(self.array(values, self.real))))
        jax.lax.cond(found[0] > 0, lambda: jax.debug.callback(on_host, found), lambda: None)


class TorchArrays(Arrays):
    def __init__(self, device: Any) -> None:
        from array_api_compat import torch as xp

        self.xp, self.device, self.index, self.result = xp, device, xp.int64, xp.float32
        self.real, self.whole = xp.float64, xp.int64

    def array(self, value: Any, dtype: Any = None) -> Array:
        return self.xp.as_tensor(value, dtype=dtype, device=self.device)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.to(dtype)

    def look_up(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def divide(self, a: Array, b: Array) -> Array:
        return operator.truediv(*(self.array(x, self.real) for x in (a, b)))

    def pick(self, rows: Array, columns: Array) -> Array:
        return rows.gather(-1, columns[..., None])[..., 0]

    def replaced(self, rows: Array, *changes: tuple[Array, Array]) -> Array:
        columns, values = (self.xp.stack(part, axis=-1) for part in zip(*changes, strict=True))
        return rows.scatter(-1, columns, values)

    def refuse(self, mask: Array, error: Callable[[int, Any], Exception], values: Array) -> None:
        if not mask.is_meta:
            super().refuse(mask.cpu().numpy(), error, values)


NUMPY = Arrays()
_jax, _torch = cache(JaxArrays), cache(TorchArrays)


def arrays_for(xp: Any, device: Any = None) -> Arrays:
    """From a module: numpy, jax.numpy or torch."""
    return _named(getattr(xp, "__name__", repr(xp)).removeprefix("array_api_compat."), device, xp)


def arrays_of(*values: Any) -> Arrays:
    """The library, and for torch the device, of the first of `values` that is a JAX or torch array; else numpy."""
    for value in values:
        if type(value) is not np.ndarray and (home := type(value).__module__).startswith(("jax", "torch")):
            return _named(home, value.device if home.startswith("torch") else None, value)
    return NUMPY


def jax_arrays() -> Arrays:
    import jax

    return _jax(bool(jax.config.jax_enable_x64))


def _named(name: str, device: Any, given: Any) -> Arrays:
    if name.startswith("jax"):
        return jax_arrays()
    if name.startswith("torch"):
        return _torch(device)
    if name != "numpy":
        raise UsageError(f"xp={given!r} is not numpy, jax.numpy or torch")
    return NUMPY


def first_true(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None
