"""Everything that a spec needs for batches, each piece made on first use."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.arrays import NUMPY, Array, Arrays, arrays_for, arrays_of
from masa_spec.runtime.batch.pure import State, Stepper
from masa_spec.runtime.batch.readings import BatchReader, Columns, Position, row_count
from masa_spec.runtime.batch.tables import Tables
from masa_spec.runtime.program import Program
from masa_spec.runtime.readings import Reader
from masa_spec.util.threads import cached_property
from masa_spec.wording import listed

if TYPE_CHECKING:
    from masa_spec.runtime.batch.compiled_labels import CompiledLabels
    from masa_spec.runtime.batch.running import Plan


class Engine:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._steppers: dict[Arrays, Stepper] = {}
        self._readers: dict[Arrays, BatchReader] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.program,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Engine":
        return self

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.program)

    @cached_property
    def plan(self) -> "Plan":
        from masa_spec.runtime.batch.running import Plan  # which loads numba

        return Plan(self.tables)

    @cached_property
    def compiled_labels(self) -> "CompiledLabels":
        from masa_spec.runtime.batch.compiled_labels import CompiledLabels

        return CompiledLabels(self.program.module)

    @cached_property
    def scalar_reader(self) -> Reader:
        return Reader(self.program.module)

    def stepper(self, arrays: Arrays) -> Stepper:
        if arrays not in self._steppers:
            self._steppers[arrays] = Stepper(self.tables, arrays)
        return self._steppers[arrays]

    def stepper_for(self, state: Any, other: Any = None) -> tuple[Stepper, State]:
        """For the library and device of `other`, or else of the state."""
        if not isinstance(state, State):
            raise UsageError(f"state is a {type(state).__name__}: it must come from initial_state, step or reset")
        arrays = arrays_of(*other.values() if type(other) is dict else [other], state.read)
        if state.budgets and (state.budgets[0].total.ndim > state.read.ndim) != arrays.packs:
            if arrays is not NUMPY:
                raise UsageError("this state was made for another array library: pass this one as initial_state's `xp`")
            arrays = arrays_for(import_module("jax.numpy"))  # a JAX state that was copied to the host
        stepper = self.stepper(arrays)
        return stepper, stepper.checked(state)

    def reader(self, arrays: Arrays) -> BatchReader:
        if arrays not in self._readers:
            self._readers[arrays] = BatchReader(self.program.module, arrays)
        return self._readers[arrays]

    def read(self, position: Position, first: Any) -> tuple[Arrays, int, Columns, Columns]:
        """With no action, every row is at position 0."""
        arrays, rows = arrays_of(*_leaves(position), first), row_count(position.obs)
        if position.action is None and (first is not None or position.reward is not None):
            raise LabelError("with no `action`, every row is at position 0 and has no reward: pass the action too")
        first = position.action is None or (first is not None and inputs.truths("first", first, (rows,), arrays))
        with arrays.wide():
            return arrays, rows, *self.reader(arrays).read(position, rows, first)

    def label_array(self, position: Position, first: Any, supplied: Any) -> Array:
        arrays, rows, labels, _ = self.read(position, first)
        vocabulary = self.program.vocabulary
        if supplied is None and vocabulary.declared:
            raise LabelError(f"the spec declares {listed(vocabulary.declared)}: pass `labels=`, with an array for each")
        arrays = arrays_of(*labels.values(), *_leaves(supplied), *_leaves(position))
        labels |= inputs.label_columns(
            vocabulary, {} if supplied is None else supplied, vocabulary.declared, (rows,), arrays
        )
        return inputs.stacked([labels[name] for name in self.program.module.labels], (rows,), arrays)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping | tuple):
        return [leaf for item in (value.values() if isinstance(value, Mapping) else value) for leaf in _leaves(item)]
    return [value]
