"""What an agent can deduce from the problem, its own actions and what it has sensed. It never reads the true state."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from unified_planning.model import FNode

from masa_spec.automata.bdd import FALSE, TRUE, TooLarge
from masa_spec.planning.belief import Belief
from masa_spec.planning.errors import ProblemError
from masa_spec.planning.execution import Observation
from masa_spec.planning.grounding import GroundProblem, is_ground
from masa_spec.planning.simulator import planning_lock
from masa_spec.planning.symbolic import Cases, SymbolicState
from masa_spec.planning.worlds import Worlds


class Readers:
    """Which of some numbered things read a fact."""

    def __init__(self, problem: GroundProblem, readings: Iterable[Iterable[FNode]]) -> None:
        self._by_key: dict[Any, list[int]] = defaultdict(list)
        for i, expressions in enumerate(readings):
            for fact in problem.facts_in(*expressions):
                self._by_key[fact if is_ground(fact) else fact.fluent()].append(i)

    def of(self, facts: Iterable[FNode]) -> set[int]:
        return {i for fact in facts for key in (fact, fact.fluent()) for i in self._by_key.get(key, ())}


class Knowledge:
    """`mask[i]` is whether `problem.actions[i]` is applicable in every world that is still possible."""

    def __init__(self, problem: GroundProblem, invariants: list[FNode], worlds: Worlds) -> None:
        self._problem = problem
        with self._within_limits():
            self._invariants = [part for invariant in invariants for part in problem.conjuncts(invariant)]
            self._invariants_on = Readers(problem, ([invariant] for invariant in self._invariants))
            # For each action, the effects that could make it inapplicable.
            self._risky = [[e for e in action.effects if self._is_risky(e.fluent)] for action in problem.actions]
            self._actions_on = Readers(problem, map(self._applicability_reads, range(len(problem.actions))))
            self._belief = Belief(worlds)
            variables = map(self._belief.bdd.variable, range(len(worlds.facts)))
            self._values: dict[FNode, Cases] = {}
            self._values.update(zip(worlds.facts, map(self._state().either_way, variables), strict=True))
            self._open_facts, self._open_actions = set(worlds.facts), set(range(len(problem.actions)))
            self.mask = np.zeros(len(problem.actions), np.int8)
            self._deduce(set(), learnt=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Knowledge":
        return self.copy()

    def copy(self) -> "Knowledge":
        with self._within_limits():
            self._tidy()
        twin = copy.copy(self)
        twin._belief, twin._values, twin.mask = self._belief.copy(), self._values.copy(), self.mask.copy()
        twin._open_facts, twin._open_actions = self._open_facts.copy(), self._open_actions.copy()
        return twin

    def value(self, fact: FNode) -> FNode | None:
        """None if it is not known."""
        return None if fact in self._open_facts else next(iter(self._state().cases(fact)))

    def record(self, index: int, observation: Observation) -> set[FNode]:
        """Takes in that an action was applied, and returns the facts whose `value` may have changed."""
        with self._within_limits():
            self._tidy()
            learnt = self._belief.learn(self._applicable(index))
            changes, _ = self._state().changes(self._problem.actions[index].effects)
            self._values.update(changes)
            for fact, value in observation.items():
                learnt |= self._belief.learn(self._state().has_value(fact, value))
            return self._deduce(set(changes), learnt)

    def _deduce(self, changed: set[FNode], learnt: bool) -> set[FNode]:
        decide = self._belief.decide
        self._open_facts |= changed
        for fact in list(self._open_facts if learnt else changed):
            cases = {value: where for value, where in self._values[fact].items() if decide(where) is not False}
            if len(cases) == 1:
                self._open_facts.remove(fact)
                changed.add(fact)
            self._values[fact] = cases if len(cases) > 1 else dict.fromkeys(cases, TRUE)
        for index in self._actions_on.of(changed).union(self._open_actions if learnt else ()):
            applicable = decide(self._applicable(index))
            self.mask[index] = applicable is True
            (self._open_actions.add if applicable is None else self._open_actions.discard)(index)
        return changed

    def _applicable(self, index: int) -> int:
        state = self._state()
        allowed = state.all_hold(self._problem.actions[index].preconditions)
        if allowed == FALSE or not self._risky[index]:
            return allowed
        changes, agree = state.changes(self._risky[index])
        kept = state.after(changes).all_hold(self._invariants[i] for i in self._invariants_on.of(changes))
        return self._belief.bdd.conjoin([allowed, agree, kept])

    def _is_risky(self, fact: FNode) -> bool:
        return not fact.type.is_bool_type() or bool(self._invariants_on.of([fact]))

    def _applicability_reads(self, index: int) -> Iterator[FNode]:
        yield from self._problem.actions[index].preconditions
        for effect in self._risky[index]:
            yield from (effect.fluent, effect.value, effect.condition)
            yield from (self._invariants[i] for i in self._invariants_on.of([effect.fluent]))

    def _state(self) -> SymbolicState:
        return SymbolicState(self._problem, self._belief.bdd, self._values)

    def _tidy(self) -> None:
        if self._belief.is_cluttered:
            twin = self._belief.tidy([where for cases in self._values.values() for where in cases.values()])
            for fact, cases in self._values.items():
                self._values[fact] = {value: twin[where] for value, where in cases.items()}

    @contextmanager
    def _within_limits(self) -> Iterator[None]:
        with planning_lock():
            try:
                yield
            except TooLarge:
                raise ProblemError(
                    f"the conditions of problem `{self._problem.name}` relate too many hidden facts to work out what "
                    "the agent knows; SimulatedExecutionEnvironment runs it without that"
                ) from None
