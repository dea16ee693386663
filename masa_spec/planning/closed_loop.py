"""Lets a selector act and observe until the goal, under a spec's eye."""

from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from unified_planning.plans import ActionInstance

from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.planning.errors import InapplicableActionError
from masa_spec.planning.execution import ExecutionEnvironment, Observation
from masa_spec.results import ByName, NoTruthValue
from masa_spec.runtime.status import Status
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.util.text import listed, shorten


@runtime_checkable
class ActionSelector(Protocol):
    """An agent. Any object with these two methods is one."""

    def get_action(self) -> ActionInstance | None:
        """The next action, or None to give up."""

    def update(self, observation: Observation) -> None:
        """Hears what the latest action observed."""


@dataclass(frozen=True)
class Execution(NoTruthValue):
    """One episode. `execution[name]` is a property's status at its end."""

    goal_reached: bool
    ended_by: Literal["goal", "selector", "max_steps"]
    actions: tuple[ActionInstance, ...]
    observations: tuple[Observation, ...]
    properties: ByName[Status]

    def __getitem__(self, name: str) -> Status:
        return self.properties[name]

    def __str__(self) -> str:
        rows = [f"{name}: {status.verdict.name}" for name, status in self.properties.items()]
        goal = "goal reached" if self.goal_reached else f"goal not reached, ended by {self.ended_by}"
        return "\n".join([f"{goal}; steps: {len(self.actions)}", *rows])


def run_closed_loop(
    environment: ExecutionEnvironment, selector: ActionSelector, spec: SpecLike | None = None, *, max_steps: int = 1000
) -> Execution:
    """Runs from the environment's present state, which is position 0 for `spec`. An inapplicable action raises."""
    if not isinstance(environment, ExecutionEnvironment):
        raise UsageError(f"environment={shorten(repr(environment))} is not an ExecutionEnvironment")
    if not isinstance(selector, ActionSelector):
        raise UsageError(f"selector={shorten(repr(selector))} does not have both `get_action` and `update`")
    whole_number("max_steps", max_steps)
    monitor = None if spec is None else _checked(as_spec(spec), environment).monitor()
    actions: list[ActionInstance] = []
    observations: list[Observation] = []
    while True:
        reached = environment.is_goal_reached()
        if monitor is not None:
            monitor.step(environment.labels, terminated=reached)
        if reached or len(actions) == max_steps or (action := selector.get_action()) is None:
            break
        try:
            observations.append(environment.apply(action))
        except InapplicableActionError as error:
            raise InapplicableActionError(f"at step {len(actions) + 1}: {error}") from None
        actions.append(action)
        selector.update(dict(observations[-1]))
    properties: ByName[Status] = ByName()
    if monitor is not None:
        if not reached:
            monitor.finish()
        properties.update({name: monitor[name] for name in monitor})
    if reached:
        return Execution(True, "goal", tuple(actions), tuple(observations), properties)
    cut = len(actions) == max_steps
    return Execution(False, "max_steps" if cut else "selector", tuple(actions), tuple(observations), properties)


def _checked(spec: Spec, environment: ExecutionEnvironment) -> Spec:
    if computed := [*spec.module.definitions, *spec.signals]:
        raise UsageError(
            f"the spec defines {listed(computed)} from readings, and a closed loop has only facts: "
            "write it with `def`, or attach the spec to a ContingentEnv"
        )
    environment.check_labels(spec)
    return spec
