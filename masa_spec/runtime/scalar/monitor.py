"""Runs a spec over one episode at a time."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.ir.properties import Verdict
from masa_spec.runtime import info
from masa_spec.runtime.accumulators import AccumulatorState
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.labelling import NOT_SUPPLIED, Labeller
from masa_spec.runtime.predicates.agreement import contradiction
from masa_spec.runtime.predicates.fetching import is_nothing, is_outside, out_of_range
from masa_spec.runtime.predicates.scalar_reader import Previous, Readout
from masa_spec.runtime.rules import RuleProperty, RuleState
from masa_spec.runtime.scalar.lazy_dfa import LazyDFA, LazyTransition, state_numbers
from masa_spec.runtime.status import SUMMARY_FIELDS, BudgetStatus, RuleStatus, Status
from masa_spec.runtime.vocabulary import Labels
from masa_spec.util.text import listed, printable, shorten

Signals = Mapping[str, float]


class MarginTracker(Protocol):
    """What gives a monitor's robustness."""

    labeller: Labeller
    names: Collection[str]  # of the properties that it follows
    signals: Signals | None

    def check_label_sets_suffice(self) -> None: ...
    def advance(self, monitor: "Monitor", signals: Signals | None, terminated: bool) -> None: ...
    def of(self, monitor: "Monitor", name: str) -> float: ...
    def settled_at(self, name: str) -> int | None: ...
    def copy(self) -> "MarginTracker": ...


class Monitor:
    """Made by `Spec.monitor()`. `monitor[name]` is a property's status after the latest position.

    `position` is the latest position, -1 before the first, and `violated` is whether any property is `VIOLATED`.

    >>> import masa_spec as ms
    >>> monitor = ms.compile("labels hot  safety cool: never hot").monitor()
    >>> monitor.step(set()), monitor.step({"hot"}), monitor["cool"].violated_at
    (0.0, 1.0, 1)
    """

    __slots__ = (
        "_dfa", "_program", "_violations",
        "accumulators", "latest", "margins", "position", "previous", "signals", "violated", "violated_at",
    )  # fmt: skip

    def __init__(self, dfa: LazyDFA, margins: MarginTracker | None = None) -> None:
        self._dfa, self._program, self.margins = dfa, dfa.program, margins
        self.reset()

    def reset(self) -> None:
        """Starts a new episode."""
        self.latest, self.position, self.violated = self._dfa.start, -1, False
        self.accumulators = [AccumulatorState(budget.accumulator) for budget in self._program.budgets]
        self.violated_at: dict[str, int] = {}
        self._violations: dict[str, int] = {}
        self.previous: Previous = None
        self.signals: Signals | None = None  # the latest, if a budget reads any

    def observe(
        self,
        obs: Any,
        info: Any = None,
        action: Any = None,
        reward: Any = None,
        terminated: bool = False,
        truncated: bool = False,
        labels: Labels | None = None,
    ) -> float:
        """Reads what `reset` or `step` gave, and returns that position's cost. A `LabelError` changes nothing.

        `labels` has the declared labels and signals; by default they are `info["labels"]`.
        """
        margins = self.margins
        labeller = (margins or self._dfa).labeller
        if info is not None and type(info) is not dict and not isinstance(info, Mapping):
            raise UsageError(f"info={shorten(repr(info))} is not a mapping: pass `action=` and the rest by name")
        if labels is None and self.position >= 0 and (reader := labeller.sole_reader) is not None:  # twice as quick
            held, signals, previous = reader.read(obs, info, action, reward, terminated, truncated, None, self.previous)
        else:
            held, signals, previous = self._read(labeller, labels, obs, info, action, reward, terminated, truncated)
        transition = self.end(held, signals, terminated) if terminated or truncated else self.advance(held, signals)
        self.previous = previous
        if margins is not None:
            margins.advance(self, signals, terminated)
        return transition.cost

    def step(
        self, labels: Labels, last: bool = False, signals: Signals | None = None, terminated: bool = False
    ) -> float:
        """Reads one position's label set, and returns its cost. A `LabelError` leaves the monitor as it was.

        The `last` position of an episode that was not `terminated` is a truncation.
        """
        vocabulary = self._program.vocabulary
        if vocabulary.declared_signals and (supplied := self._with_declared_signals(labels, signals)) is not None:
            return self.observe(None, terminated=terminated, truncated=last, labels=supplied)
        labels = frozenset(labels) if type(labels) is set or type(labels) is frozenset else vocabulary.label_set(labels)
        if signals is not None or self._program.signals_read:
            signals = self._checked(signals)
            if vocabulary.declared_signals:
                self._check_agreement(labels, signals)
        if (margins := self.margins) is not None:
            margins.check_label_sets_suffice()
        transition = self.end(labels, signals, terminated) if last or terminated else self.advance(labels, signals)
        if margins is not None:
            margins.advance(self, signals, terminated)
        return transition.cost

    def __getitem__(self, name: str) -> Status:
        program, latest, margins = self._program, self.latest, self.margins
        prop = (type(name) is str and program.properties.get(name)) or program[name]
        index, violated_at = program.index[name], self.violated_at.get(name)
        margin = None if margins is None or name not in margins.names else margins.of(self, name)
        if type(prop) is RuleProperty:
            state = latest.targets[index]
            verdict, satisfied = state.verdict, state.satisfied
        else:
            verdict, satisfied = Verdict.PENDING, self.position < 0 or self.accumulators[index].within(self.position)
        if violated_at is not None:
            verdict, satisfied = Verdict.VIOLATED, False
        elif latest.ended:
            verdict, satisfied = Verdict.SATISFIED, True
        if type(prop) is RuleProperty:
            cum_cost, states = float(self._violations.get(name, 0)), state.states if self.position >= 0 else None
            return RuleStatus(verdict, satisfied, latest.costs[name], cum_cost, violated_at, margin, prop, states)
        value = self.accumulators[index].value(self.position)
        return BudgetStatus(verdict, satisfied, latest.costs[name], self.cum_cost(name), violated_at, margin, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._program.names)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{name}={self[name].verdict.name}" for name in self)
        return printable(f"<Monitor at position {self.position}: {verdicts}>")

    def copy(self) -> Self:
        """An independent monitor at the same point of the episode."""
        twin = object.__new__(type(self))
        twin._dfa, twin._program, twin.latest = self._dfa, self._program, self.latest
        twin.position, twin.violated, twin.previous = self.position, self.violated, self.previous
        twin.signals, twin.margins = self.signals, self.margins and self.margins.copy()
        twin.accumulators = [accumulator.copy() for accumulator in self.accumulators]
        twin.violated_at, twin._violations = self.violated_at.copy(), self._violations.copy()
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Monitor":
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Monitor.__slots__} | {"latest": self._dfa.describe(self.latest)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self.latest = self._dfa.restore(state["latest"])

    # Stepping, for callers that hold a frozenset and sound signals.

    def advance(self, labels: frozenset[str], signals: Signals | None) -> LazyTransition:
        transition = self.look_up(labels)
        if not transition.inert:
            return self.take(transition, signals)
        self.position += 1
        self.latest = transition
        return transition

    def end(self, labels: frozenset[str], signals: Signals | None, terminated: bool) -> LazyTransition:
        """Reads an episode's last position."""
        transition = self.look_up(labels)
        self.take(self.terminal(transition) if terminated else transition, signals)
        return self.finish()

    def terminal(self, transition: LazyTransition) -> LazyTransition:
        """The next transition, as it is if the episode terminates on it."""
        return self._dfa.terminal(transition, self.position < 0) if self._program.has_deadlines else transition

    def look_up(self, labels: frozenset[str]) -> LazyTransition:
        """The transition that `labels` would take."""
        return self.latest.successors.get(labels) or self._dfa.fill(self.latest, labels)

    def take(self, transition: LazyTransition, signals: Signals | None) -> LazyTransition:
        """Takes a transition that has costs or verdicts to record."""
        if signals is not None and self._program.signals_read:
            transition, self.signals = self._with_signals(transition, signals), signals
        self.position += 1
        self.latest = transition
        for index, amount in transition.charges:
            if self.accumulators[index].charge(amount, self.position):
                budget = self._program.budgets[index]
                if budget.is_chance and budget.name not in self.violated_at:
                    self.latest = transition = self._dfa.amended(transition, {budget.name: 1.0})
                self._violate(budget.name)
        if transition.broken:
            for name in transition.costs.keys() & transition.broken:
                self._violations[name] = self._violations.get(name, 0) + 1
                self._violate(name)
        return transition

    def finish(self) -> LazyTransition:
        """Makes the latest position the last, which settles whatever is still pending."""
        program, costs = self._program, {}
        for rule, state in zip(program.rules, self.latest.targets, strict=False):
            if not state.satisfied and rule.name not in self.violated_at:
                costs[rule.name], self._violations[rule.name] = 1.0, 1
                self._violate(rule.name)
        for budget, accumulator in zip(program.budgets, self.accumulators, strict=True):
            if not accumulator.within(self.position):
                if budget.is_chance and budget.name not in self.violated_at:
                    costs[budget.name] = 1.0
                self._violate(budget.name)
        self.latest = self._dfa.amended(self.latest, costs, ended=True)
        return self.latest

    # What the tools of this package ask.

    @property
    def ended(self) -> bool:
        return self.latest.ended

    @property
    def costs(self) -> Mapping[str, float]:
        """Each property's cost at the latest position."""
        return self.latest.costs

    @property
    def letter(self) -> int:
        """The latest label set, as a sum of the vocabulary's bits."""
        return self.latest.letter

    @property
    def labels(self) -> frozenset[str]:
        """The latest label set, with its hidden labels."""
        return self.latest.labels

    def finished(self) -> "Monitor":
        """A copy whose episode ends here."""
        twin = self.copy()
        twin.finish()
        return twin

    def failing_if_ended(self) -> list[str]:
        """The properties that ending a running episode here would violate. None before its first step."""
        if self.position < 1 or self.ended:
            return []
        return [name for name in self.finished().violated_at if name not in self.violated_at]

    def cum_cost(self, name: str) -> float:
        if not isinstance(prop := self._program[name], BudgetProperty):
            return float(self._violations.get(name, 0))
        if prop.is_chance:
            return float(name in self.violated_at)
        state = self.accumulators[self._program.index[name]]
        return state.total / state.accumulator.scale

    def value(self, name: str) -> float:
        """A budget's value, or any other property's cost so far."""
        if isinstance(self._program[name], BudgetProperty):
            return self.accumulators[self._program.index[name]].value(self.position)
        return self.cum_cost(name)

    def share_left(self, index: int) -> float:
        """The share of its limit that the budget with this index has left."""
        return self._program.budgets[index].share_left(self.accumulators[index].value(self.position))

    def state_of(self, rule: str) -> RuleState:
        """A rule's state by the positions alone: the end of the episode does not settle it."""
        return self.latest.targets[self._program.index[rule]].key

    def state_numbers(self) -> list[int]:
        return state_numbers(self.latest.targets[: len(self._program.rules)])

    def component_states(self) -> list[int]:
        return [state for target in self.latest.targets[: len(self._program.rules)] for state in target.states]

    def gate_memories(self) -> list[list[Any]]:
        return []

    def has_won(self, task: str) -> bool:
        state = self.latest.targets[self._program.index[task]]
        return state.verdict is Verdict.SATISFIED or (self.latest.ended and state.satisfied)

    def key(self) -> Hashable:
        """Equal for monitors that no continuation tells apart."""
        violated = self.violated_at
        rules = [
            None if state.rule.name in violated and not state.rule.recovers else (state.states, state.satisfied)
            for state in self.latest.targets
        ]
        budgets = [
            None if budget.name in violated else accumulator.key(self.position)
            for budget, accumulator in zip(self._program.budgets, self.accumulators, strict=True)
        ]
        return frozenset(violated), *rules, *budgets

    def summary(self) -> info.Info:
        """What the last `info` of an episode adds."""
        (satisfied, cum_cost, violated_at), outcomes, at = SUMMARY_FIELDS, {}, self.violated_at
        for name in self._program.names:
            outcomes[name] = {satisfied: name not in at, cum_cost: self.cum_cost(name), violated_at: at.get(name, -1)}
        if not self._program.valued:
            return {info.EPISODE_SPEC: outcomes}
        values = {budget.name: self.value(budget.name) for budget in self._program.valued}
        return {info.EPISODE_SPEC: outcomes, info.EPISODE_VALUES: values}

    def with_rules_at(self, states: Sequence[RuleState]) -> "Monitor":
        """A copy whose rules are in other states. Those that only a budget counts stay where they are."""
        twin, program = self.copy(), self._program
        twin.margins = None
        keys = [*states, *(state.key for state in self.latest.targets[len(states) :])]
        twin.latest = self._dfa.resting_at(keys, early=self.latest.early)
        twin.violated_at = {b.name: self.violated_at[b.name] for b in program.budgets if b.name in self.violated_at}
        for rule, state in zip(program.rules, states, strict=True):
            if state.verdict is Verdict.VIOLATED and not rule.recovers:
                twin.violated_at[rule.name] = self.position
        twin.violated = bool(twin.violated_at)
        return twin

    def _violate(self, name: str) -> None:
        self.violated_at.setdefault(name, self.position)
        self.violated = True

    def _with_signals(self, transition: LazyTransition, signals: Signals) -> LazyTransition:
        charges, costs = list(transition.charges), {}
        for index, budget in enumerate(self._program.budgets):
            if not budget.exact:
                amount = budget.amount(transition.letter, transition.broken, signals)
                costs[budget.name] = 0.0 if budget.is_chance else amount
                if amount != amount:
                    problem = f"meets a NaN, with the signals {dict(signals)}"
                    raise LabelError(f"the cost of budget `{budget.name}` {problem}")
                charges.append((index, amount))
        amended = self._dfa.amended(transition, costs)
        amended.charges = tuple(charges)
        return amended

    def _read(
        self, labeller: Labeller, labels: Any, obs: Any, info: Any, action: Any, reward: Any, *ends: bool
    ) -> Readout:
        given = labeller.given(None, obs, info or {}, action) if labels is None else labels
        if given is NOT_SUPPLIED and (declared := self._program.vocabulary.declared):
            raise LabelError(f"the spec declares {listed(declared)}: pass `labels=`, with those that hold")
        if self.position >= 0:
            return labeller.read(given, self.previous, obs, info, action, reward, *ends)
        self._check_reset(action, reward)
        return labeller.at_reset(given, obs, info, *ends)

    def _check_reset(self, action: Any, reward: Any) -> None:
        """Taking a step for the reset would leave its action and reward unchecked."""
        sources = self._program.vocabulary.predicates.sources
        for name, value in (("action", action), ("reward", reward)):
            if name in sources and not is_nothing(value):
                raise LabelError(
                    f"position 0 has no `{name}`, so this one would not be checked: observe the reset first"
                )

    def _with_declared_signals(self, labels: Labels, signals: Any) -> Mapping[str, Any] | None:
        """What to `observe`, if the declared signals are given and the defined labels must come from them."""
        vocabulary = self._program.vocabulary
        numbers = vocabulary.signals_in(labels)
        if vocabulary.predicates.sources != {SUPPLIED}:
            if numbers:
                raise LabelError(f"a label set cannot hold the signal `{min(numbers)}`: pass it to `observe`")
            vocabulary.labels_follow_from(signals, bool(self._program.signals_read))
            return None
        if not (numbers := numbers | vocabulary.signals_in(signals)):
            return None
        self._program.check_signal_names([*(signals or ()), *self._program.signals_read])
        return dict.fromkeys(vocabulary.label_set(labels).difference(vocabulary.module.definitions), True) | numbers

    def _check_agreement(self, labels: frozenset[str], signals: Signals) -> None:
        agreement = self._program.vocabulary.predicates.agreement(None)
        for name, is_wrong in agreement.contradicted(labels.__contains__, signals, self.position + 1).items():
            if is_wrong:
                raise contradiction(name)

    def _checked(self, signals: Any) -> Signals:
        module = self._program.module
        if signals is not None and not isinstance(signals, Mapping):
            raise UsageError(f"signals={shorten(repr(signals))} is not a mapping from names to numbers")
        self._program.check_signal_names(signals or {})
        numbers = {}
        for name, value in (signals or {}).items():
            try:
                numbers[name] = number = float(value)
            except (TypeError, ValueError):
                raise LabelError(f"signal `{name}` is {shorten(repr(value))}, not a number") from None
            if number != number:
                raise LabelError(f"signal `{name}` is NaN")
            if name in module.ranges and is_outside(module, name, number, self.position + 1):
                raise out_of_range(name, number, module.ranges[name])
        return numbers
