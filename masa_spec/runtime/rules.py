"""A compiled property that DFAs decide."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from masa_spec.automata import rule_lints
from masa_spec.automata.bdd import Bdd
from masa_spec.automata.components import build_components
from masa_spec.automata.context import BuildContext
from masa_spec.automata.distances import distances_to, distances_to_acceptance
from masa_spec.automata.embedding import embedding
from masa_spec.automata.gates import Buffer, Countdown, Delay, count_bits
from masa_spec.automata.minimal_dfa import MinimalDFA
from masa_spec.automata.product import count_states
from masa_spec.automata.propositions import label_encoder
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.diagnostics import Issue
from masa_spec.ir.nodes import Op, postorder, temporal_parts
from masa_spec.ir.properties import Rule, Verdict
from masa_spec.ir.ranges import Range
from masa_spec.runtime.automaton import Automaton
from masa_spec.runtime.interface import Property
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.text import counted
from masa_spec.util.threads import cached_property

States = tuple[int, ...]  # one for each component
_GATE_NAMES = {Countdown: "counter", Delay: "delay line", Buffer: "bit buffer"}


class RuleState(NamedTuple):
    """Where a rule is after a position. A recovering rule that is `VIOLATED` has already started anew."""

    states: States
    verdict: Verdict
    satisfied: bool
    owing: bool = False  # whether terminating here violates it


class RuleProperty(Property):
    """A `safety`, `recovering safety`, `task`, `reach_avoid` or `pctl` property."""

    def __init__(self, rule: Rule, vocabulary: Vocabulary, max_states: int) -> None:
        self.definition, self.vocabulary = rule, vocabulary
        self.name, self.kind, self.span, self.bound = rule.name, rule.kind, rule.span, rule.probability
        self.is_task, self.recovers, self.must_happen = rule.finite, rule.recovering, rule.finite or rule.negated
        self.has_deadlines, self.watches_negation = rule.has_deadlines, self.bound is not None and self.bound.is_upper
        self.context = BuildContext(rule, vocabulary.alphabet, max_states)
        self.labels = tuple(self.context.labels)
        self.nested = rule.probability is not None and any(n.op is Op.PROBABILITY for n in postorder([rule.formula]))
        self._components = [] if self.nested else build_components(self.context)
        self.has_automaton = self.context.has_automaton

    def variant(self, vocabulary: Vocabulary | None = None, max_states: int = 0, **changes: Any) -> "RuleProperty":
        """Compiled anew, with these fields of its definition changed."""
        rule = replace(self.definition, **changes)
        return RuleProperty(rule, vocabulary or self.vocabulary, max_states or self.context.max_states)

    @property
    def components(self) -> list[SymbolicDFA]:
        """The DFAs that run side by side: the rule holds when all do or, if it is negated, when one does not."""
        self.require_monitor()
        return self._components

    def require_monitor(self) -> None:
        if self.nested:
            message = f"`{self.name}` has a nested `P`, which no episode can decide, so it has no monitor"
            hint = "`verify` decides it from a model; to monitor the rest, leave it out with `spec.select(...)`"
            raise Issue("nested-probability", self.span, message, hint).as_error()

    def require_automaton(self) -> None:
        if not self.has_automaton:
            limit = f"the limit of {self.context.max_states:,} states"
            message = f"this needs the automaton of `{self.name}`, which would be past {limit}"
            hint = (
                'monitors, batches, `obs_type="compact"`, `evaluate` and `falsify` work without it; '
                "leave the rule out with `spec.select(...)`, shorten its bounds, or raise `max_states`"
            )
            raise Issue("limit", self.span, message, hint).as_error()

    def require_state_numbers(self) -> None:
        """Conjuncts that only run apart to save time still have them, unless they could restart at another position."""
        most_states = math.prod(len(dfa) - 1 for dfa in self.components)
        if self.context.gates or self.recovers or most_states > self.context.explored:
            self.require_automaton()

    @cached_property
    def minimal(self) -> MinimalDFA:
        self.require_state_numbers()
        return MinimalDFA(self.components, self.context)

    @cached_property
    def automaton(self) -> Automaton:
        return Automaton(self.minimal, self.vocabulary, self)

    @cached_property
    def owing_automaton(self) -> Automaton:
        """As `automaton`, with more states if it takes them to tell when terminating violates the rule."""
        if not self.has_deadlines:
            return self.automaton
        self.require_state_numbers()
        return Automaton(MinimalDFA(self.components, self.context, owing=True), self.vocabulary, self)

    @cached_property
    def embeddings(self) -> list[np.ndarray]:
        """For each component, the compact features of its states."""
        return [embedding(dfa, self.definition) for dfa in self.components]

    def start(self) -> RuleState:
        return RuleState((0,) * len(self.components), Verdict.PENDING, not self.must_happen)

    def step(self, states: States, letter: int) -> RuleState:
        dfas, bits = self._components, self.context.bits
        states = tuple([dfa.step(state, letter, bits) for dfa, state in zip(dfas, states, strict=True)])
        verdicts = {dfa.verdicts[state] for dfa, state in zip(dfas, states, strict=True)}
        verdict = Verdict.VIOLATED if Verdict.VIOLATED in verdicts else min(verdicts)
        satisfied = all(dfa.satisfied[state] for dfa, state in zip(dfas, states, strict=True))
        if self.definition.negated:
            return RuleState(states, verdict.opposite(), not satisfied)
        if self.recovers and verdict is Verdict.VIOLATED:
            states = tuple([(dfa.restarts or ())[state] for dfa, state in zip(dfas, states, strict=True)])
        owing = self.has_deadlines and verdict is Verdict.PENDING and any(map(SymbolicDFA.owes, dfas, states))
        return RuleState(states, verdict, satisfied, owing)

    def representatives(self) -> list[RuleState]:
        """One for each state of `automaton` that reading something can lead to, in the order of their numbers."""
        minimal, context = self.minimal, self.context
        found: dict[int, RuleState] = {}
        with context.within_limits("the replay of", "attach its conjuncts as separate properties"):
            bdd, feasible = context.new_manager(context.order)
            conditions = minimal.dfa.conditions(bdd, range(len(context.order)))
            waiting = [(0, self.start().states)]
            for number, states in waiting:
                for condition in conditions[minimal.dfa.roots[minimal.members[number]]].values():
                    letter = sum(context.bits[level] for level in bdd.example(bdd.and_(condition, feasible)))
                    arrived = self.step(states, letter)
                    if (target := minimal.number(arrived.states)) not in found:
                        found[target] = arrived
                        waiting.append((target, arrived.states))
        return [found[number] for number in sorted(found)]

    def distance_to_violation(self) -> Callable[[States], float]:
        """A function that gives the fewest positions after which a component can be violated."""
        verdict = Verdict.SATISFIED if self.definition.negated else Verdict.VIOLATED
        tables = [distances_to(dfa, verdict) for dfa in self.components]
        return lambda states: min(map(list.__getitem__, tables, states))

    def shortfalls(self) -> list[list[float]]:
        """For each component's states, the distance to acceptance, scaled so that their sum is under 1."""
        if self.context.gates:
            self.require_automaton()
        distances = [distances_to_acceptance(dfa) for dfa in self.components]
        longest = 1 + sum(own[np.isfinite(own)].max(initial=0) for own in distances)
        return [(own / longest).tolist() for own in distances]

    def constant_verdict(self) -> Verdict:
        return rule_lints.constant_verdict(self.definition, self.components)

    def can_fail_at_end(self) -> bool:
        return any(
            verdict is Verdict.PENDING and satisfied == self.definition.negated
            for dfa in self.components
            for verdict, satisfied in zip(dfa.verdicts, dfa.satisfied, strict=True)
        )

    def cost_range(self, positions: int) -> Range:
        return Range(0, positions if self.recovers else 1)

    def count_states(self) -> float:
        return math.prod(map(len, self.components)) if self.has_automaton else math.inf

    def size(self) -> tuple[str, dict[str, Any]]:
        if self.nested:
            return "no monitor (nested P)", {"states": []}
        if gates := self.context.gates:
            kinds, bits = Counter(_GATE_NAMES[type(gate)] for gate in gates), sum(map(count_bits, gates))
            words = ", ".join(counted(count, kind) for kind, count in kinds.items())
            return f"{words}: {counted(bits, 'bit')}", {"states": [], "bits": bits}
        if len(self.components) == 1:
            return counted(self.minimal.size, "state"), {"states": [self.minimal.size]}
        sizes = [count_states(dfa, self.is_task) for dfa in self.components]
        groups = ", ".join(f"{count} of {size} states" for size, count in Counter(sizes).items())
        return f"{len(sizes)} automata: {groups}", {"states": sizes}

    def distinctions(self, bdd: Bdd, levels: Mapping[str, int]) -> Iterator[int]:
        if self.context.gates:
            atoms = (node for node in temporal_parts(self.definition.formula) if not node.temporal)
            yield from map(label_encoder(bdd, levels), atoms)
            return
        for dfa in self.components:
            guards = dfa.conditions(bdd, [levels[name] for name in self.context.order])
            yield from (guard | 1 for root in dfa.roots for guard in guards[root].values())

    def warnings(self) -> Iterator[Issue]:
        yield from self.definition.warnings
        if not self.nested:
            yield from rule_lints.cheap_lints(self.context, self.components)
