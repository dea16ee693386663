"""Compiling loops with numba."""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.extending import register_jitable


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a loop: serial, since threads break forked vector environments, and cached on disk if it can be."""
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        return numba.njit(nogil=True, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel that is compiled anew wherever it is called, and so for the constants that it is given."""
    return numba.njit(inline="always", error_model="numpy")(function)


def specialised_kernel(function: Any, *callees: Any) -> Any:
    """A kernel that calls plain functions from other files.

    numba's cache watches only the kernel's own file, so a checksum of the callees goes into its name.
    """
    for callee in callees:
        _make_callable_from_kernels(callee)
    code = [(callee.__code__.co_code, callee.__code__.co_consts, callee.__code__.co_names) for callee in callees]
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(repr(code).encode()):x}"
    return kernel(function)


_make_callable_from_kernels = cache(register_jitable(inline="always", error_model="numpy"))
