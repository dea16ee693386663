"""Compiling loops with numba."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numba
from numba.extending import register_jitable

from masa_spec.runtime.interpreting import Interpreter, OutOfTime
from masa_spec.runtime.numba_internals import before_compiling, signatures_on_disk

INTERPRETER = Interpreter(seconds=0.6)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a loop: serial, since threads break forked vector environments, and cached on disk if it can be.

    Until it is in that cache, small jobs are interpreted. So it must mean the same as plain Python, with `int` for
    numba's integer types.
    """
    try:
        dispatcher = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    on_disk = cache(partial(signatures_on_disk, dispatcher))

    def choose(compile_for: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if on_disk() and tuple(map(dispatcher.typeof_pyval, arguments)) in on_disk():
            return compile_for(*arguments)
        return partial(_run_new, function, compile_for)

    before_compiling(dispatcher, choose)
    return dispatcher


def _run_new(function: Callable[..., Any], compile_for: Callable[..., Any], *arguments: Any) -> Any:
    with suppress(OutOfTime):
        return INTERPRETER.run(function, arguments)
    _announce()
    return compile_for(*arguments)(*arguments)


@cache
def _announce() -> None:
    logging.getLogger("masa_spec").warning("masa-spec is compiling its loops, which takes some seconds the first time.")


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
