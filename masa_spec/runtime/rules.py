"""A compiled property that automata decide, and its public automaton."""

from importlib import import_module

from masa_spec.automata import export
from masa_spec.automata.canonical import Canonical
from masa_spec.automata.machine import Machine
from masa_spec.automata.parts import build_parts
from masa_spec.automata.product import smallest
from masa_spec.automata.workshop import Workshop
from masa_spec.diagnostics import Mistake, UsageError
from masa_spec.ir.nodes import Op, postorder
from masa_spec.ir.properties import Rule, Verdict
from masa_spec.runtime.vocabulary import Labels, Vocabulary
from masa_spec.syntax.words import written
from masa_spec.util.threads import cached_property

States = tuple[int, ...]


class RuleProperty:
    """A `safety`, `recovering safety`, `task`, `reach_avoid` or `pctl` property of a spec."""

    def __init__(self, rule: Rule, vocabulary: Vocabulary, max_states: int) -> None:
        self.definition, self.vocabulary = rule, vocabulary
        self.name, self.kind = rule.name, rule.kind
        self.workshop = Workshop(rule, vocabulary.alphabet, vocabulary.module.source, max_states)
        self.starts_satisfied = not rule.finite and not rule.negated
        self.is_query = rule.probability is not None and rule.probability.bound is None
        self.allowed_failures = rule.probability and rule.probability.allowed_failures
        self.labels = tuple(self.workshop.labels)
        self.nested = rule.probability is not None and any(n.op is Op.PROBABILITY for n in postorder([rule.formula]))
        self._parts = [] if self.nested else build_parts(self.workshop)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @property
    def parts(self) -> list[Machine]:
        """The automata that run side by side: the rule holds when all do or, if it is negated, when one does not."""
        if self.nested:
            message = f"`{self.name}` has a nested `P`, which no episode can decide, so it has no monitor"
            hint = "`verify` decides it from a model; to monitor the rest, leave it out with `spec.select(...)`"
            raise self.workshop.source.error(Mistake("nested-probability", self.definition.span, message, hint))
        return self._parts

    @cached_property
    def canonical(self) -> Canonical:
        return Canonical(self.parts, self.workshop)

    @cached_property
    def automaton(self) -> "Automaton":
        """The one minimal automaton, made on first use."""
        return Automaton(self)

    def sizes(self) -> list[int]:
        """How many states each of the separate automata has, once minimised."""
        if len(self.parts) == 1:
            return [self.canonical.size]
        return [len(smallest(part, self.definition.finite)[0]) for part in self.parts]

    def step(self, states: States, letter: int) -> tuple[States, Verdict, bool]:
        """The parts' next states, the verdict and `satisfied`. A violated recovering rule has started anew."""
        parts, bits = self._parts, self.workshop.bits
        states = tuple([part.step(state, letter, bits) for part, state in zip(parts, states, strict=True)])
        verdicts = {part.verdicts[state] for part, state in zip(parts, states, strict=True)}
        verdict = Verdict.VIOLATED if Verdict.VIOLATED in verdicts else min(verdicts)
        satisfied = all(part.satisfied[state] for part, state in zip(parts, states, strict=True))
        if self.definition.negated:
            return states, verdict.opposite(), not satisfied
        if self.definition.recovering and verdict is Verdict.VIOLATED:
            states = tuple([(part.restarts or ())[state] for part, state in zip(parts, states, strict=True)])
        return states, verdict, satisfied


class Automaton:
    """The smallest automaton of a property. Its state numbers follow from the property's meaning alone."""

    def __init__(self, rule: RuleProperty) -> None:
        self._workshop, self._vocabulary, self._canonical = rule.workshop, rule.vocabulary, rule.canonical
        self.rule = rule
        self.num_states = self._canonical.size

    def __repr__(self) -> str:
        return f"<automaton of {self._workshop.rule.name}: {self.num_states} states>"

    def step(self, state: int, labels: Labels) -> int:
        """The state after reading a label set. State 0 has read nothing."""
        canonical, letter = self._canonical, self._vocabulary.letter(self._vocabulary.label_set(labels))
        return canonical.numbers[
            canonical.machine.step(canonical.members[self._checked(state)], letter, self._workshop.bits)
        ]

    def verdict(self, state: int) -> Verdict:
        """Always `PENDING` for a recovering rule, whose violations are transitions."""
        return self._canonical.verdict(self._checked(state))

    def accepts(self, state: int) -> bool:
        """As `to_hoa` marks it."""
        return export.is_accepting(self._canonical, self._workshop.rule, self._checked(state))

    def edges(self) -> list[list[export.Edge]]:
        """Each state's (guard, target, whether it costs)."""
        with self._workshop.within_limits("the drawing of", "draw its conjuncts as separate properties"):
            names = [written(name) for name in self._workshop.order]
            return list(export.edges_of(self._canonical, self._workshop, names, "true", disjoint=False))

    def _repr_svg_(self) -> str | None:
        """For notebooks. Drawing lives above this layer, so it is found by name."""
        drawing = import_module("masa_spec.analysis.drawing")
        return drawing.as_svg(drawing.draw(self)) if self.num_states <= drawing.MOST_STATES else None

    def to_dot(self) -> str:
        """For Graphviz. Violated states are pink, satisfied ones green, and accepting ones have a double circle."""
        with self._workshop.within_limits("the drawing of", "export its conjuncts as separate properties"):
            return export.to_dot(self._canonical, self._workshop)

    def to_hoa(self) -> str:
        """For Spot and other tools. The `meaning` header says what acceptance means."""
        with self._workshop.within_limits("the HOA text of", "export its conjuncts as separate properties"):
            return export.to_hoa(self._canonical, self._workshop)

    def _checked(self, state: int) -> int:
        if not 0 <= state < self.num_states:
            raise UsageError(f"state={state!r} is not one of this automaton's {self.num_states} states")
        return state
