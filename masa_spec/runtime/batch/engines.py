"""Picks the pure engine for the array library and the device that a call uses."""

from typing import Any

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.arrays import NUMPY, Arrays, arrays_of, jax_arrays
from masa_spec.runtime.batch.dense_tables import DenseTables
from masa_spec.runtime.batch.functional import FunctionalEngine, State


class FunctionalEngines:
    """A spec's engines, one for each library and device that it is used with."""

    def __init__(self, tables: DenseTables) -> None:
        self._tables, self._engines = tables, dict[Arrays, FunctionalEngine]()

    def on(self, arrays: Arrays) -> FunctionalEngine:
        if arrays not in self._engines:
            self._engines[arrays] = FunctionalEngine(self._tables, arrays)
        return self._engines[arrays]

    def for_state(self, state: Any, *others: Any) -> tuple[FunctionalEngine, State]:
        """The engine for the library and device of the `others`, or else of the state; and the state on that device."""
        if not isinstance(state, State):
            raise UsageError(f"state is a {type(state).__name__}: it must come from initial_state, step or reset")
        arrays = arrays_of(*others[0].values() if others and type(others[0]) is dict else others, state.read)
        wide = state.budgets[0].total if state.budgets else state.previous[0] if state.previous else None
        if wide is not None and (wide.itemsize == 4) != arrays.packs:
            if arrays is not NUMPY:
                raise UsageError("this state was made for another array library: pass this one as initial_state's `xp`")
            arrays = jax_arrays()  # a JAX state that was copied to the host
        engine = self.on(arrays)
        return engine, engine.checked(state)
