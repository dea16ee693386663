"""All that this package uses of numba's private parts."""

from collections.abc import Callable
from typing import Any


def before_compiling(dispatcher: Any, choose: Callable[[Callable[..., Any], tuple[Any, ...]], Any]) -> None:
    """When Python calls with new types, `choose(compile, arguments)` gives the function to run, as `compile` would."""
    compile_for = dispatcher._compile_for_args
    dispatcher._compile_for_args = lambda *arguments: choose(compile_for, arguments)


def signatures_on_disk(dispatcher: Any) -> set[tuple[Any, ...]]:
    files = getattr(dispatcher._cache, "_cache_file", None)
    return set() if files is None else {signature for signature, *_ in files._load_index()}
