"""Compiling a spec, and the compiled `Spec`."""

import numbers
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING, Any, TypedDict, Union, Unpack

import numpy

from masa_spec.arguments import whole_number
from masa_spec.automata.context import MAX_STATES
from masa_spec.diagnostics import Issue, LabelError, MissingFileError, Source, SpecError, SpecWarning, UsageError
from masa_spec.lowering.statements import Override, check
from masa_spec.results import ByName
from masa_spec.robustness.online import EpisodeMargins
from masa_spec.robustness.online_code import OnlineCode, for_reports
from masa_spec.robustness.whole_episodes import WholeEpisodes
from masa_spec.runtime.arrays import Array, arrays_for
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.dense_tables import DenseTables
from masa_spec.runtime.batch.engines import FunctionalEngines
from masa_spec.runtime.batch.functional import State
from masa_spec.runtime.predicates.array_reader import Position, Where
from masa_spec.runtime.predicates.scalar_reader import Readout
from masa_spec.runtime.program import Program, build
from masa_spec.runtime.scalar.episodes import run_episode
from masa_spec.runtime.scalar.gated_monitor import GatedDFA, GatedMonitor
from masa_spec.runtime.scalar.lazy_dfa import LazyDFA
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.status import BatchStatus, Status
from masa_spec.runtime.vocabulary import Labels
from masa_spec.syntax.builder import MAX_DIGITS, exact
from masa_spec.syntax.keywords import SECONDS
from masa_spec.syntax.sources import read_source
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
    labels: Any  # the declared labels and signals


def compile(text: str, *, consts: Consts | None = None, max_states: int = MAX_STATES) -> "Spec":
    """Compiles the text of a spec, or raises `SpecError`. `consts` replace the values of its `const` names."""
    if not isinstance(text, str) or (text.endswith(".masa") and ":" not in text[2:]):
        raise UsageError(f"compile takes the text of a spec, not {shorten(repr(text))}; for a file, use load")
    return _compile(Source.of(text), consts, max_states)


def load(path: str | os.PathLike[str], *, consts: Consts | None = None, max_states: int = MAX_STATES) -> "Spec":
    """As `compile`, for a UTF-8 file."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"load takes a path, not {shorten(repr(path))}")
    return _compile(source_at(os.fsdecode(path)), consts, max_states)


def source_at(name: str) -> Source:
    try:
        return read_source(name)
    except OSError as error:
        hint = "; for the text of a spec, use ms.compile" if ": " in name else ""
        kind = MissingFileError if isinstance(error, FileNotFoundError) else UsageError
        raise kind(f"there is no spec file {shorten(name, 200)!r} to read ({error.strerror}){hint}") from None
    except Issue as issue:
        raise issue.as_error() from None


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


def _const(name: str, value: Any) -> Override:
    """A float counts as the decimal that it prints as. Text may have a unit of time."""
    if isinstance(value, str) and (timed := re.fullmatch(rf"(.*[\d.]) ?({'|'.join(SECONDS)})", value)):
        return Override(_const(name, timed[1]).number * SECONDS[timed[2]], is_duration=True)
    if isinstance(value, int | Fraction) and not isinstance(value, bool):
        number = Fraction(value) if max(abs(value.numerator), value.denominator) < 10**MAX_DIGITS else None
        shown = ""
    else:
        number, shown = exact(str(value)), f"={shorten(repr(value))}"
    if number is None:
        raise UsageError(f"const {name}{shown} is not a finite number within the limit of {MAX_DIGITS} digits")
    return Override(number)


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

    def monitor(self, robustness: bool = False) -> Monitor:
        """A monitor that has read nothing. With `robustness`, each `monitor[name]` has that too."""
        margins = EpisodeMargins(self.online_code, self.vocabulary.with_margins) if robustness else None
        return (GatedMonitor if self.network.gates else Monitor)(self._lazy_dfa, margins)

    def run(self, trace: Iterable[Labels], signals: Any = None, terminated: bool = False) -> ByName[Status]:
        """Each property's status after a whole episode. `signals` is a mapping a position, or a sequence a name.

        An episode that was not `terminated` was truncated.
        """
        monitor = self.monitor()
        run_episode(monitor, trace, signals, terminated)
        return ByName({name: monitor[name] for name in self.names})

    def run_batch(self, labels: Any, lengths: Any = None, signals: Any = None, terminated: Any = None) -> BatchStatus:
        """Whole episodes, from bool[episodes, positions, len(labels)]. Padding past `lengths` is ignored.

        `terminated` is bool[episodes], and the other episodes were truncated.
        """
        from masa_spec.runtime.batch.offline import run_batch  # which loads numba

        return run_batch(self.kernel_arguments, labels, lengths, signals, terminated)

    def observe_batch(
        self,
        obs: Any,
        *,
        info: Any = None,
        action: Any = None,
        reward: Any = None,
        labels: Any = None,
        lengths: Any = None,
        terminated: Any = None,
    ) -> BatchStatus:
        """As `run_batch`, from readings with the axes [episodes, positions, ...].

        At position 0, `action` and `reward` are ignored, and a NaN in `info` is a field that `reset` left out.
        """
        from masa_spec.runtime.batch.offline import observe_batch  # which loads numba

        return observe_batch(
            self.kernel_arguments, Position(obs, info, action, reward, terminated, None, labels), lengths
        )

    def robustness(
        self,
        obs: Any,
        *,
        info: Any = None,
        action: Any = None,
        reward: Any = None,
        labels: Any = None,
        lengths: Any = None,
        terminated: Any = None,
        smooth: Any = None,
    ) -> dict[str, Array]:
        """Each property's margin in each episode, from readings as `observe_batch` takes, in numpy, JAX or torch.

        With `smooth=k`, minima and maxima are soft, and tend to the exact ones as k grows.

        >>> compile("safety p: always (obs[0] < 3)").robustness([[[1.0], [2.5], [2.0]]])["p"]
        array([0.5])
        """
        return self._whole_episodes(Position(obs, info, action, reward, terminated, None, labels), lengths, smooth)

    def initial_state(self, n: int, xp: Any = numpy, device: Any = None) -> State:
        """`n` episodes that have read nothing. `xp` is numpy, jax.numpy or torch, and `device` is for torch."""
        return self._engines.on(arrays_for(xp, device)).initial((whole_number("n", n, least=1),))

    def step(
        self,
        state: State,
        labels: Any,
        last: Any = None,
        signals: Any = None,
        where: Any = None,
        terminated: Any = None,
    ) -> tuple[State, Array]:
        """The state after one more position, and its costs as float[n, len(names)]. It changes no argument.

        `labels` is bool[n, len(labels)], or a mapping from every label to bool[n]. `last` and `terminated` are
        bool[n], and so is `where`, outside which rows read nothing.
        """
        engine, state = self._engines.for_state(state, labels)
        result = engine.step(state, labels, last, signals, terminated, where)
        return result if where is None else engine.only(where, *result, state)

    def observe(self, state: State, obs: Any, *, where: Any = None, **step: Unpack[StepResult]) -> tuple[State, Array]:
        """As `step`, from readings whose first axis is the batch. `labels` has the declared labels and signals.

        In rows at position 0, `action` and `reward` are ignored, and a NaN in `info` is a field that `reset` left out.
        """
        position = Position(obs, **step)
        engine, state = self._engines.for_state(state, *inputs.leaves(position))
        result = engine.observe(state, position, where)
        return result if where is None else engine.only(where, *result, state)

    def reset(self, state: State, mask: Any) -> State:
        """`state`, in which the marked rows have read nothing."""
        engine, state = self._engines.for_state(state, mask)
        return engine.reset(state, mask)

    def status(self, state: State) -> BatchStatus:
        """Each property's fields as arrays. Where `.invalid` is set, bad input was read, and nothing is satisfied."""
        engine, state = self._engines.for_state(state)
        return engine.status(state)

    def features(self, state: State, compact: bool = False) -> Array:
        """float32[n, k]: what `obs_type="box"`, or `"compact"`, appends to an observation."""
        engine, state = self._engines.for_state(state)
        return engine.compact_features(state) if compact else engine.features(state)

    def label_array(self, obs: Any, *, first: Any = None, **step: Unpack[StepResult]) -> Array:
        """`labels_of` for a batch, as bool[n, len(labels)].

        `first` marks the rows at position 0; with no `action`, all are. `labels` supplies the declared labels.
        """
        return inputs.label_array(self.vocabulary, Position(obs, **step), first)

    def signal_arrays(self, obs: Any, *, first: Any = None, **step: Unpack[StepResult]) -> dict[str, Array]:
        """`signals_of` for a batch."""
        return inputs.read_as_sets(self.vocabulary, Position(obs, **step), first)[3]

    @cached_property
    def tables(self) -> DenseTables:
        """What batches read."""
        return DenseTables(self)

    @cached_property
    def kernel_arguments(self) -> "KernelArguments":
        from masa_spec.runtime.batch.in_place import KernelArguments  # which loads numba

        return KernelArguments(self.tables)

    @cached_property
    def online_code(self) -> OnlineCode:
        """What gives robustness after each position."""
        return OnlineCode(self)

    @cached_property
    def reported_code(self) -> OnlineCode | None:
        """As `online_code`, for the properties whose robustness a report shows."""
        return for_reports(self)

    @cached_property
    def _whole_episodes(self) -> WholeEpisodes:
        return WholeEpisodes(self, self._violations)

    def _violations(self, labels: Array, lengths: Array, terminated: Array, where: Where) -> Array:
        from masa_spec.runtime.batch.offline import violations  # which loads numba

        return violations(self.kernel_arguments, labels, lengths, terminated, where)

    @cached_property
    def _engines(self) -> FunctionalEngines:
        return FunctionalEngines(self.tables)

    @cached_property
    def _lazy_dfa(self) -> LazyDFA:
        return (GatedDFA if self.network.gates else LazyDFA)(self)

    def _read(
        self,
        obs: Any,
        info: Any = None,
        action: Any = None,
        reward: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        labels: Any = None,
    ) -> Readout:
        predicates = self.vocabulary.predicates
        reader = predicates.scalar_as_sets
        if labels is not None:
            labels = dict.fromkeys(self.vocabulary.label_set(labels), True) | self.vocabulary.signals_in(labels)
        if action is not None:
            return reader.read(obs, info, action, reward, terminated, truncated, labels, None)
        if reward is not None and reward != 0 and "reward" in predicates.sources:
            raise LabelError("with no `action` this is position 0, which has no reward: pass the action too")
        return reader.read_first(obs, info, terminated, truncated, labels)
