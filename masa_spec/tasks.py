"""`Tasks`: a set of tasks, of which each episode follows one."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any, Self

import numpy as np

from masa_spec.arguments import whole_number
from masa_spec.automata.context import MAX_STATES
from masa_spec.diagnostics import Source, SpecWarning, UsageError
from masa_spec.runtime.arrays import Array, Arrays, arrays_for, arrays_of
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.task_sets.task_steps import TaskEngine, TaskState, padded
from masa_spec.runtime.task_sets.templates import Compiled, from_rules, from_texts
from masa_spec.spec import Spec
from masa_spec.util.text import counted, shorten


class Tasks:
    """`declarations` is the text of a spec with no property, or else a `Spec` whose properties are the tasks.

    A task pays 1 when it becomes `SATISFIED` and -1 when it becomes `VIOLATED`, and either ends it. With `repeat`, a
    satisfied one starts anew. It never changes, so threads and environments can share it.

    >>> tasks = Tasks("labels a, b  assume atmostone(a, b)", ["F a", "!a U b"])
    >>> tasks.step(tasks.initial_state([0, 1]), [[True, False], [True, False]])[1]
    array([ 1., -1.], dtype=float32)
    """

    def __init__(
        self,
        declarations: str | Spec,
        formulas: Iterable[str] | None = None,
        repeat: bool = False,
        *,
        max_states: int = MAX_STATES,
    ) -> None:
        if isinstance(declarations, Spec):
            self.names, self._compiled = declarations.names, _of_spec(declarations, formulas)
        else:
            self.names = _checked(declarations, formulas)
            self._compiled = from_texts(Source.of(declarations), self.names, whole_number("max_states", max_states, 1))
        self.vocabulary, table, starts = self._compiled
        self.module, self.repeat, self._engines = self.vocabulary.module, bool(repeat), dict[Arrays, TaskEngine]()
        self.labels, self.letter_list, steady = self.module.labels, table.letters, table.letters.steady
        self.letters = tuple(frozenset(compress(self.labels, row)) for row in table.letters.rows[:steady].tolist())
        tables = padded(starts), table.transitions[:, :steady], table.verdicts, table.accepting, table.distances
        self.starts, self.transitions, self.verdicts, self.accepting, self.distances = map(_read_only, tables)
        if unpaid := np.flatnonzero(np.isinf(table.to_finish[self.starts]).any(axis=1)).tolist():
            first = f"task {unpaid[0]}, `{shorten(self.names[unpaid[0]])}`"
            message = (
                f"{counted(len(unpaid), 'task')} can never be satisfied for good, and so never pay: first, {first}"
            )
            warnings.warn(f"{message}. For `G !b & F a`, write `!b U a`", SpecWarning, stacklevel=2)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Tasks: {counted(len(self), 'task')}, {counted(len(self.letters), 'label set')}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engines": {}}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def initial_state(self, ids: Any, xp: Any = np, device: Any = None) -> TaskState:
        """A row for each of `ids`, which has read nothing. `xp` is numpy, jax.numpy or torch."""
        arrays = arrays_of(ids) if xp is np else arrays_for(xp, device)
        return self.engine(arrays).initial(ids)

    def step(self, state: TaskState, labels: Any) -> tuple[TaskState, Array, Array]:
        """The state after one more position, its rewards, and whether each row is done. It changes no argument.

        `labels` is bool[n, len(labels)], or a mapping from every label to bool[n]. A row that is done pays no more.
        """
        engine, shape = self._engine_for(state, *inputs.leaves(labels)), tuple(state.ids.shape)
        if isinstance(labels, Mapping):
            labels = inputs.stacked_labels(self.vocabulary, labels, shape, engine.arrays)
        labels = inputs.truths("labels", labels, (*shape, len(self.labels)), engine.arrays)
        letters = engine.letters_of(inputs.with_hidden(self.vocabulary, labels, engine.arrays))
        return engine.step(TaskState(*map(engine.arrays.array, state)), letters)

    def reset(self, state: TaskState, mask: Any, ids: Any) -> TaskState:
        """`state`, in which each marked row starts on its one of `ids`."""
        engine = self._engine_for(state, mask, ids)
        mask = inputs.truths("the mask", mask, tuple(state.ids.shape), engine.arrays)
        return engine.reset(TaskState(*map(engine.arrays.array, state)), mask, ids)

    def features(self, state: TaskState) -> Array:
        """float32[n, len(letters), 3]: whether reading each label set next is nearer, further, or fatal."""
        return self._engine_for(state).features(state.states)

    def engine(self, arrays: Arrays) -> TaskEngine:
        if arrays not in self._engines:
            self._engines[arrays] = TaskEngine(self._compiled, self.repeat, arrays)
        return self._engines[arrays]

    def _engine_for(self, state: Any, *others: Any) -> TaskEngine:
        if not isinstance(state, TaskState):
            raise UsageError(f"state is a {type(state).__name__}: it must come from initial_state, step or reset")
        if state.entries.shape[-1] != self.starts.shape[1]:
            raise UsageError("this state belongs to another set of tasks")
        return self.engine(arrays_of(*others, state.ids))


def _checked(declarations: Any, formulas: Any) -> tuple[str, ...]:
    if not isinstance(declarations, str) or declarations.endswith(".masa"):
        raise UsageError(f"Tasks takes the text of the declarations or a Spec, not {shorten(repr(declarations))}")
    if isinstance(formulas, str) or not isinstance(formulas, Iterable) or not (formulas := tuple(formulas)):
        raise UsageError(f"formulas={shorten(repr(formulas))} is not a list of at least one formula")
    for index, formula in enumerate(formulas):
        if not isinstance(formula, str):
            raise UsageError(f"task {index} is {shorten(repr(formula))}, not the text of a formula")
    return formulas


def _of_spec(spec: Spec, formulas: Any) -> Compiled:
    if formulas is not None:
        raise UsageError("a Spec brings its own tasks: give either it, or declarations and formulas")
    if other := next((prop for prop in spec.properties.values() if not prop.is_task), None):
        raise UsageError(
            f"`{other.name}` is no task, so it would not be checked: pick the tasks with `spec.select(...)`"
        )
    return from_rules(spec.tasks)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
