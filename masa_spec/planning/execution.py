"""Executes actions in a world that the agent cannot fully see."""

import copy
import random
from abc import ABC, abstractmethod
from itertools import compress
from typing import Any

import numpy as np
from unified_planning.model import ContingentProblem, FNode
from unified_planning.plans import ActionInstance

from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.planning.constraints import initial_constraints
from masa_spec.planning.errors import InapplicableActionError
from masa_spec.planning.grounding import GroundProblem
from masa_spec.planning.simulator import Simulator, planning_lock
from masa_spec.planning.worlds import Worlds
from masa_spec.spec import Spec, as_spec
from masa_spec.util.text import did_you_mean

Observation = dict[FNode, FNode]
Seed = int | np.random.Generator | None


class ExecutionEnvironment(ABC):
    """Where a plan's actions take place: a simulation, or a robot."""

    def __init__(self, problem: ContingentProblem | None = None) -> None:
        self.problem = problem

    @abstractmethod
    def apply(self, action: ActionInstance) -> Observation:
        """Executes `action`, and returns the value of each fluent that it observes."""

    @abstractmethod
    def is_goal_reached(self) -> bool:
        """Whether the goals hold now."""

    @property
    def labels(self) -> frozenset[str]:
        """What is true now. Only needed for running with a spec."""
        raise UsageError(f"{type(self).__name__} has no `labels` property, so a spec has nothing to read")

    def check_labels(self, spec: Spec) -> None:  # noqa: B027
        """Raises if `spec` reads a label that could never hold here. By default, any could."""


class SimulatedExecutionEnvironment(ExecutionEnvironment):
    """Simulates `problem` as it is now, from hidden facts that are drawn by `seed`.

    `max_constraints` has no effect: every constraint is always kept.
    """

    def __init__(self, problem: ContingentProblem, seed: Seed = None, *, max_constraints: int | None = None) -> None:
        if max_constraints is not None:
            whole_number("max_constraints", max_constraints)
        with planning_lock():
            self.ground = GroundProblem(problem)
            self.simulator = Simulator(self.ground.plain, self.ground.action)
            self.worlds = Worlds(self.ground, initial_constraints(self.ground, self.simulator))
            self._known_labels = frozenset(map(str, self.ground.true_at_start))
        super().__init__(problem)
        self._rng = np.random.default_rng()
        self.reset(seed)

    def __deepcopy__(self, memo: dict[int, Any]) -> "SimulatedExecutionEnvironment":
        """Shares the problem, so that the copy takes the same actions."""
        twin = copy.copy(self)
        twin._values, twin._rng = self._values.copy(), copy.deepcopy(self._rng, memo)
        return twin

    @property
    def labels(self) -> frozenset[str]:
        """The Boolean facts that are true, hidden ones too, as in `at(r1, a)`."""
        return self._labels

    @property
    def is_uniform(self) -> bool:
        """Whether every initial state is exactly as likely as any other."""
        return all(group.diagram is not None for group in self.worlds.groups)

    def reset(self, seed: Seed = None) -> None:
        """Starts again with the hidden facts drawn anew. Without a seed, the draws go on from the last one."""
        if seed is not None:
            is_generator = isinstance(seed, np.random.Generator)
            self._rng = np.random.default_rng(seed if is_generator else whole_number("seed", seed))
        world = self.worlds.draw(random.Random(self._rng.bytes(32)))  # numpy has no integers of any size
        self._values = dict.fromkeys(compress(self.worlds.facts, world), self.ground.expressions.TRUE())
        self._labels = self._known_labels.union(compress(self.worlds.names, world))

    def apply(self, action: ActionInstance) -> Observation:
        """A sensing action observes after its effects. An `InapplicableActionError` leaves the state as it was."""
        with planning_lock():
            ground = self.ground.action(action)
            changes = self.simulator.changes(ground, self._values)
            self._values.update(changes)
            if changes:
                became_true = {str(fact) for fact, value in changes.items() if value.is_true()}
                self._labels = self._labels.difference(map(str, changes)) | became_true
            return {fact: self.simulator.value(fact, self._values) for fact in ground.observed}

    def is_applicable(self, action: ActionInstance) -> bool:
        """In the true state, which an agent does not know."""
        with planning_lock():
            try:
                self.simulator.changes(self.ground.action(action), self._values)
            except InapplicableActionError:
                return False
        return True

    def is_goal_reached(self) -> bool:
        with planning_lock():
            return all(self.simulator.value(goal, self._values).is_true() for goal in self.ground.plain.goals)

    def check_labels(self, spec: Spec) -> None:
        """A misspelt fact would never hold, which a rule against it would take for safety."""
        spec, ground = as_spec(spec), self.ground
        read = set(spec.labels_read)
        fluents = {fluent.name: fluent for fluent in ground.plain.fluents if fluent.type.is_bool_type()}
        facts: dict[str, set[str]] = {}
        for name in (name for name in spec.vocabulary.declared if name in read):
            fluent = name if name in fluents else name.partition("(")[0]
            if fluent in fluents and fluent not in facts:
                with planning_lock():
                    facts[fluent] = set(map(str, ground.facts(fluents[fluent])))
            if name not in facts.get(fluent, ()):
                hint = did_you_mean(name, sorted(facts[fluent])) if fluent in facts else did_you_mean(fluent, fluents)
                raise UsageError(f"label `{name}` is not a Boolean fact of problem `{ground.name}`; {hint}")
