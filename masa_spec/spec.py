"""Compiling a spec, and the compiled `Spec`."""

import numbers
import os
import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING, Any, TypedDict, Union, Unpack

import numpy

from masa_spec.arguments import whole_number
from masa_spec.automata.context import MAX_STATES
from masa_spec.diagnostics import Issue, LabelError, MissingFileError, Source, Span, SpecError, SpecWarning, UsageError
from masa_spec.lowering.statements import check
from masa_spec.results import ByName
from masa_spec.runtime.arrays import Array, arrays_for
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.dense_tables import DenseTables
from masa_spec.runtime.batch.functional import FunctionalEngines, State
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.runtime.predicates.scalar_reader import Readout
from masa_spec.runtime.program import Program, build
from masa_spec.runtime.scalar.lazy_dfa import LazyDFA
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.status import BatchStatus, Status
from masa_spec.runtime.vocabulary import Labels
from masa_spec.syntax.builder import MAX_DIGITS, exact
from masa_spec.syntax.parser import MAX_BYTES, too_long
from masa_spec.util.text import printable, shorten
from masa_spec.util.threads import cached_property

if TYPE_CHECKING:
    from masa_spec.runtime.batch.in_place import KernelArguments

_MOST_WARNINGS = 20

Consts = Mapping[str, int | float | str | Decimal | Fraction]

SpecLike = Union["Spec", str, os.PathLike[str]]  # a spec, or the path of its file


class StepResult(TypedDict, total=False):
    """What a position has besides its observation."""

    info: Mapping[str, Any] | None
    action: Any
    reward: Any
    terminated: Any
    truncated: Any


def compile(text: str, *, consts: Consts | None = None, max_states: int = MAX_STATES) -> "Spec":
    """Compiles the text of a spec, or raises `SpecError`. `consts` replace the values of its `const` names."""
    if not isinstance(text, str) or (text.endswith(".masa") and ":" not in text[2:]):
        raise UsageError(f"compile takes the text of a spec, not {shorten(repr(text))}; for a file, use load")
    return _compile(Source.of(text), consts, max_states)


def load(path: str | os.PathLike[str], *, consts: Consts | None = None, max_states: int = MAX_STATES) -> "Spec":
    """As `compile`, for a UTF-8 file."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"load takes a path, not {shorten(repr(path))}")
    name = os.fsdecode(path)
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = "; for the text of a spec, use ms.compile" if ": " in name else ""
        kind = MissingFileError if isinstance(error, FileNotFoundError) else UsageError
        raise kind(f"there is no spec file {shorten(name, 200)!r} to read ({error.strerror}){hint}") from None
    if len(data) > MAX_BYTES:
        raise too_long(Source("", name)).as_error()
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        at = len(Source.of(data[: error.start].decode()).text)
        span = Span(Source.of(data.decode(errors="replace"), name), at, at + 1)
        raise Issue("encoding", span, "this file is not UTF-8", "save it with the UTF-8 encoding").as_error() from None
    return _compile(Source.of(text, name), consts, max_states)


def as_spec(spec: Any) -> "Spec":
    if not isinstance(spec, Spec | str | os.PathLike):
        raise UsageError(f"spec={shorten(repr(spec))} is not a Spec or a path; for some properties, use spec.select")
    return spec if isinstance(spec, Spec) else load(spec)


def _compile(source: Source, consts: Consts | None, max_states: int) -> "Spec":
    if consts is not None and not isinstance(consts, Mapping):
        raise UsageError(f"consts={shorten(repr(consts))} is not a mapping from names to numbers")
    if not isinstance(max_states, numbers.Real) or max_states < 1 or max_states % 1 != 0:
        raise UsageError("max_states is not a positive whole number")
    analysis = check(source, {name: _const(name, value) for name, value in (consts or {}).items()})
    if analysis.module is None:
        raise SpecError(analysis.errors)
    compiled = build(analysis.module, int(max_states))
    for issue in islice((issue for prop in compiled for issue in prop.warnings()), _MOST_WARNINGS):
        warnings.warn(str(issue.diagnostic("warning")), SpecWarning, stacklevel=3)
    return Spec(compiled, [prop.name for prop in compiled])


def _const(name: str, value: Any) -> Fraction:
    """A float counts as the decimal that it prints as."""
    if isinstance(value, int | Fraction) and not isinstance(value, bool):
        number = Fraction(value) if max(abs(value.numerator), value.denominator) < 10**MAX_DIGITS else None
        shown = ""
    else:
        number, shown = exact(str(value)), f"={shorten(repr(value))}"
    if number is None:
        raise UsageError(f"const {name}{shown} is not a finite number within the limit of {MAX_DIGITS} digits")
    return number


class Spec(Program):
    """A compiled spec. It never changes, so threads and environments can share it. `spec[name]` is a property.

    >>> spec = compile("labels key, door  task errand: F (key & F door)")
    >>> spec.run([{"key"}, set(), {"door"}])["errand"].satisfied
    True
    """

    @property
    def labels(self) -> tuple[str, ...]:
        """The declared and defined labels, in order."""
        return self.module.labels

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(self.module.signals)

    def __repr__(self) -> str:
        return printable(f"<Spec {self.module.source.name}: {shorten(', '.join(self.names))}>")

    def select(self, *names: str) -> "Spec":
        """A spec with just these properties, in this order, and the same labels."""
        if not names:
            raise UsageError("select needs at least one property: a spec without any would check nothing")
        return Spec(self.compiled, [self[name].name for name in names])

    def labels_of(self, obs: Any, **step: Unpack[StepResult]) -> frozenset[str]:
        """The defined labels that hold. With no `action`, this is position 0."""
        return self._read(obs, **step)[0]

    def signals_of(self, obs: Any, **step: Unpack[StepResult]) -> dict[str, float]:
        """The value of every signal. With no `action`, this is position 0."""
        return self._read(obs, **step)[1] or {}

    def monitor(self) -> Monitor:
        """A monitor that has read nothing."""
        return Monitor(self._lazy_dfa)

    def run(self, trace: Iterable[Labels], signals: Any = None) -> ByName[Status]:
        """Each property's status after a whole episode. `signals` is a mapping a position, or a sequence a name."""
        if isinstance(trace, str | Mapping) or not isinstance(trace, Iterable):
            raise LabelError(f"an episode is a sequence of label sets, not {shorten(repr(trace))}")
        monitor = self.monitor()
        if signals is not None:
            trace = list(trace)
            if isinstance(signals, Mapping):
                if len({len(column) for column in signals.values()}) > 1:
                    raise UsageError("the sequences in `signals` differ in length")
                signals = [dict(zip(signals, row, strict=True)) for row in zip(*signals.values(), strict=True)]
            if len(signals) != len(trace):
                raise UsageError(f"the episode has {len(trace)} positions, but `signals` has {len(signals)}")
        try:
            for labels in trace:
                monitor.step(labels, False, None if signals is None else signals[monitor.position + 1])
        except LabelError as error:
            raise LabelError(f"at position {monitor.position + 1}: {error}") from None
        if monitor.position < 0:
            raise LabelError("the episode is empty: it has at least position 0, which is what `reset` shows")
        monitor.finish()
        return ByName({name: monitor[name] for name in self.names})

    def run_batch(self, labels: Any, lengths: Any = None, signals: Any = None) -> BatchStatus:
        """Whole episodes, from bool[episodes, positions, len(labels)]. Padding past `lengths` is ignored."""
        from masa_spec.runtime.batch.offline import run_batch  # which loads numba

        return run_batch(self.kernel_arguments, labels, lengths, signals)

    def initial_state(self, n: int, xp: Any = numpy, device: Any = None) -> State:
        """`n` episodes that have read nothing. `xp` is numpy, jax.numpy or torch, and `device` is for torch."""
        return self._engines.on(arrays_for(xp, device)).initial((whole_number("n", n, least=1),))

    def step(
        self, state: State, labels: Any, last: Any = None, signals: Any = None, where: Any = None
    ) -> tuple[State, Array]:
        """The state after one more position, and its costs as float[n, len(names)]. It changes no argument.

        `labels` is bool[n, len(labels)], or a mapping from every label to bool[n]. `last` is bool[n], and so is
        `where`, outside which rows read nothing.
        """
        engine, state = self._engines.for_state(state, labels)
        new, costs = engine.step(state, labels, last, signals)
        if where is None:
            return new, costs
        return engine.chosen(where, new, state), engine.chosen(where, costs, engine.arrays.xp.zeros_like(costs))

    def reset(self, state: State, mask: Any) -> State:
        """`state`, in which the marked rows have read nothing."""
        engine, state = self._engines.for_state(state, mask)
        return engine.reset(state, mask)

    def status(self, state: State) -> BatchStatus:
        """Each property's fields as arrays. Where `.invalid` is set, bad input was read, and nothing is satisfied."""
        engine, state = self._engines.for_state(state)
        return engine.status(state)

    def features(self, state: State) -> Array:
        """float32[n, k]: what `obs_type="box"` appends to an observation."""
        engine, state = self._engines.for_state(state)
        return engine.features(state)

    def label_array(self, obs: Any, *, first: Any = None, labels: Any = None, **step: Unpack[StepResult]) -> Array:
        """`labels_of` for a batch, as bool[n, len(labels)].

        `first` marks the rows at position 0; with no `action`, all are. `labels` supplies the declared labels.
        """
        return inputs.label_array(self.vocabulary, Position(obs, **step), first, labels)

    def signal_arrays(self, obs: Any, *, first: Any = None, **step: Unpack[StepResult]) -> dict[str, Array]:
        """`signals_of` for a batch."""
        return inputs.read(self.vocabulary, Position(obs, **step), first)[3]

    @cached_property
    def tables(self) -> DenseTables:
        """What batches read."""
        return DenseTables(self)

    @cached_property
    def kernel_arguments(self) -> "KernelArguments":
        from masa_spec.runtime.batch.in_place import KernelArguments  # which loads numba

        return KernelArguments(self.tables)

    @cached_property
    def _engines(self) -> FunctionalEngines:
        return FunctionalEngines(self.tables)

    @cached_property
    def _lazy_dfa(self) -> LazyDFA:
        return LazyDFA(self)

    def _read(
        self,
        obs: Any,
        info: Any = None,
        action: Any = None,
        reward: Any = None,
        terminated: Any = False,
        truncated: Any = False,
    ) -> Readout:
        predicates = self.vocabulary.predicates
        if action is not None:
            return predicates.scalar.read(obs, info, action, reward, terminated, truncated)
        if reward is not None and reward != 0 and "reward" in predicates.sources:
            raise LabelError("with no `action` this is position 0, which has no reward: pass the action too")
        return predicates.scalar.read_first(obs, info, terminated, truncated)
