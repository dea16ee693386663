"""All that this package uses of CPython's private modules."""

import importlib.util
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from typing import Any

#: `remove_if_dead(mapping, key)` deletes a weak reference whose object has died, in one atomic step.
remove_if_dead = _remove_dead_weakref


def private_csv_module() -> Any:
    """A copy of the `csv` module's core, with a `field_size_limit` that is not the whole process's."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
