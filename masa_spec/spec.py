"""Compiling a spec, and the compiled `Spec`."""

import numbers
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, Union

import numpy

from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.parts import difficulty
from masa_spec.automata.workshop import MAX_STATES
from masa_spec.diagnostics import LabelError, MissingFileError, Mistake, Source, Span, SpecWarning, UsageError
from masa_spec.ir.properties import Budget
from masa_spec.lowering.statements import lower
from masa_spec.runtime.batch.arrays import Array, arrays_for
from masa_spec.runtime.batch.engine import Engine
from masa_spec.runtime.batch.pure import State
from masa_spec.runtime.batch.readings import Position
from masa_spec.runtime.batch.status import BatchStatus
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.lints import cheap_lints
from masa_spec.runtime.monitor import Monitor
from masa_spec.runtime.program import Program, Property
from masa_spec.runtime.readings import Reader, Readout
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.status import ByName
from masa_spec.runtime.table import Table
from masa_spec.runtime.vocabulary import Labels, Vocabulary
from masa_spec.syntax.builder import MAX_DIGITS, exact
from masa_spec.syntax.parser import MAX_BYTES, too_long
from masa_spec.util.threads import cached_property
from masa_spec.wording import printable, shorten

Consts = Mapping[str, int | float | str | Decimal | Fraction]

SpecLike = Union["Spec", str, os.PathLike[str]]  # a spec, or the path of its file


def compile(text: str, *, consts: Consts | None = None, max_states: int = MAX_STATES) -> "Spec":
    """Compiles the text of a spec, or raises `SpecError`. `consts` replace the values of its `const` names."""
    if not isinstance(text, str) or (text.endswith(".masa") and ":" not in text[2:]):
        raise UsageError(f"compile takes the text of a spec, not {shorten(repr(text))}; for a file, use load")
    return _compile(_source(text, "<spec>"), consts, max_states)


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
        raise Source("", name).error(too_long())
    try:
        return _compile(_source(data.decode(), name), consts, max_states)
    except UnicodeDecodeError as error:
        at = len(_source(data[: error.start].decode(), name).text)
        mistake = Mistake("encoding", Span(at, at + 1), "this file is not UTF-8", "save it with the UTF-8 encoding")
        raise _source(data.decode(errors="replace"), name).error(mistake) from None


def as_spec(spec: Any) -> "Spec":
    if not isinstance(spec, Spec | str | os.PathLike):
        raise UsageError(f"spec={shorten(repr(spec))} is not a Spec or a path; for some properties, use spec.select")
    return spec if isinstance(spec, Spec) else load(spec)


def _source(text: str, name: str) -> Source:
    return Source(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), name)


def _compile(source: Source, consts: Consts | None, max_states: int) -> "Spec":
    if consts is not None and not isinstance(consts, Mapping):
        raise UsageError(f"consts={shorten(repr(consts))} is not a mapping from names to numbers")
    if not isinstance(max_states, numbers.Real) or max_states < 1 or max_states % 1 != 0:
        raise UsageError("max_states is not a positive whole number")
    overrides = {name: _const(name, value) for name, value in (consts or {}).items()}
    module = lower(source, overrides)
    try:
        vocabulary = Vocabulary(module, Alphabet(module))
        rules = [prop for prop in module.properties if not isinstance(prop, Budget)]
        rules.sort(key=lambda rule: difficulty(rule.formula), reverse=True)
        built = {rule.name: RuleProperty(rule, vocabulary, int(max_states)) for rule in rules}
        compiled: list[Property] = [
            BudgetProperty(prop, vocabulary) if isinstance(prop, Budget) else built[prop.name]
            for prop in module.properties
        ]
    except Mistake as mistake:
        raise source.error(mistake) from None
    lints = [mistake for prop in compiled for mistake in cheap_lints(prop)]
    for diagnostic in source.warnings(lints[:20]):
        warnings.warn(str(diagnostic), SpecWarning, stacklevel=3)
    return Spec(Program(vocabulary, compiled, [prop.name for prop in compiled]))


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


class Spec:
    """A compiled spec. It never changes, so threads and environments can share it. `spec[name]` is a property."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def program(self) -> Program:
        """The compiled tables, for the other parts of this package."""
        return self._program

    @property
    def names(self) -> tuple[str, ...]:
        """The properties, in order."""
        return self._program.names

    @property
    def labels(self) -> tuple[str, ...]:
        """The declared and defined labels, in order."""
        return self._program.module.labels

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(self._program.module.signals)

    def __getitem__(self, name: str) -> Any:
        return self._program[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __repr__(self) -> str:
        return printable(f"<Spec {self._program.module.source.name}: {shorten(', '.join(self.names))}>")

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (self._program,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Spec":
        return self

    def select(self, *names: str) -> "Spec":
        """A spec with just these properties, in this order, and the same labels."""
        if not names:
            raise UsageError("select needs at least one property: a spec without any would check nothing")
        program = self._program
        return Spec(Program(program.vocabulary, program.compiled, [program[name].name for name in names]))

    def labels_of(
        self,
        obs: Any,
        *,
        info: Mapping[str, Any] | None = None,
        action: Any = None,
        reward: Any = None,
        terminated: bool = False,
        truncated: bool = False,
    ) -> frozenset[str]:
        """The defined labels that hold. With no `action`, this is position 0."""
        return self._read(obs, info, action, reward, terminated, truncated)[0]

    def signals_of(
        self,
        obs: Any,
        *,
        info: Mapping[str, Any] | None = None,
        action: Any = None,
        reward: Any = None,
        terminated: bool = False,
        truncated: bool = False,
    ) -> dict[str, float]:
        """The value of every signal. With no `action`, this is position 0."""
        return self._read(obs, info, action, reward, terminated, truncated)[1] or {}

    def monitor(self) -> Monitor:
        """A monitor that has read nothing."""
        return Monitor(self._table)

    def run(self, trace: Iterable[Labels], signals: Any = None) -> dict[str, Any]:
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
        from masa_spec.runtime.batch.whole import run_batch  # which loads numba

        return run_batch(self.engine.plan, labels, lengths, signals)

    def initial_state(self, n: int, xp: Any = numpy, device: Any = None) -> State:
        """`n` episodes that have read nothing. `xp` is numpy, jax.numpy or torch, and `device` is for torch."""
        if not isinstance(n, numbers.Integral) or n < 1:
            raise UsageError(f"n={n!r} is not a positive whole number")
        return self.engine.stepper(arrays_for(xp, device)).initial((int(n),))

    def step(
        self, state: State, labels: Any, last: Any = None, signals: Any = None, where: Any = None
    ) -> tuple[State, Array]:
        """The state after one more position, and its costs as float[n, len(names)]. It changes no argument.

        `labels` is bool[n, len(labels)], or a mapping from every label to bool[n]. `last` is bool[n], and so is
        `where`, outside which rows read nothing.
        """
        stepper, state = self.engine.stepper_for(state, labels)
        new, costs = stepper.step(state, labels, last, signals)
        if where is None:
            return new, costs
        return stepper.chosen(where, new, state), stepper.chosen(where, costs, stepper.arrays.xp.zeros_like(costs))

    def reset(self, state: State, mask: Any) -> State:
        """`state`, in which the marked rows have read nothing."""
        stepper, state = self.engine.stepper_for(state, mask)
        return stepper.reset(state, mask)

    def status(self, state: State) -> BatchStatus:
        """Each property's fields as arrays. Where `.invalid` is set, bad input was read, and nothing is satisfied."""
        stepper, state = self.engine.stepper_for(state)
        return stepper.status(state)

    def features(self, state: State) -> Array:
        """float32[n, k]: what `obs_type="box"` appends to an observation."""
        stepper, state = self.engine.stepper_for(state)
        return stepper.features(state)

    def label_array(
        self,
        obs: Any,
        *,
        info: Mapping[str, Any] | None = None,
        action: Any = None,
        reward: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        first: Any = None,
        labels: Mapping[str, Any] | None = None,
    ) -> Array:
        """`labels_of` for a batch, as bool[n, len(labels)].

        `first` marks the rows at position 0; with no `action`, all are. `labels` supplies the declared labels.
        """
        return self.engine.label_array(Position(obs, info, action, reward, terminated, truncated), first, labels)

    def signal_arrays(
        self,
        obs: Any,
        *,
        info: Mapping[str, Any] | None = None,
        action: Any = None,
        reward: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        first: Any = None,
    ) -> dict[str, Array]:
        """`signals_of` for a batch."""
        return self.engine.read(Position(obs, info, action, reward, terminated, truncated), first)[3]

    @cached_property
    def engine(self) -> Engine:
        """The tables and code for batches, for the other parts of this package."""
        return Engine(self._program)

    @property
    def reader(self) -> Reader:
        """The code for the defined labels and signals, for the other parts of this package."""
        return self.engine.scalar_reader

    @cached_property
    def _table(self) -> Table:
        return Table(self._program)

    def _read(self, obs: Any, info: Any, action: Any, *rest: Any) -> Readout:
        if action is None:
            if rest[0] is not None and rest[0] != 0 and "reward" in self.reader.sources:
                raise LabelError("with no `action` this is position 0, which has no reward: pass the action too")
            return self.reader.read_carefully(obs, info, action, *rest, stepped=False)
        return self.reader.read(obs, info, action, *rest)
