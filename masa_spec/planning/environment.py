"""A contingent problem as a Gymnasium environment."""

import warnings
from collections.abc import Iterable
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from unified_planning.model import ContingentProblem, FNode
from unified_planning.plans import ActionInstance

from masa_spec.diagnostics import UsageError
from masa_spec.planning.errors import InapplicableActionError, InapplicableActionWarning, ProblemError
from masa_spec.planning.execution import SimulatedExecutionEnvironment
from masa_spec.planning.knowledge import Knowledge
from masa_spec.planning.observations import Layout
from masa_spec.planning.simulator import planning_lock
from masa_spec.runtime.info import Info
from masa_spec.util.text import did_you_mean, shorten
from masa_spec.wrappers.single import NoEpisodeError

_REACTIONS = ("warn", "raise", "ignore")


class ContingentEnv(gym.Env):
    """The observation and `info["action_mask"]` show what the agent knows, and `info["labels"]` what is true.

    A masked action is tried all the same. If it is not applicable in the true state, a step passes with nothing
    changed and `info["inapplicable"]` is true; `on_inapplicable` says whether to warn once too, or to raise instead.
    The episode ends at the goal, which pays 1, or where no action is applicable.
    """

    def __init__(
        self, problem: ContingentProblem, *, on_inapplicable: Literal["warn", "raise", "ignore"] = "warn"
    ) -> None:
        if on_inapplicable not in _REACTIONS:
            hint = did_you_mean(on_inapplicable, _REACTIONS)
            raise UsageError(f"on_inapplicable={on_inapplicable!r} is unknown; {hint}")
        self.execution, self._reaction = SimulatedExecutionEnvironment(problem, seed=0), on_inapplicable
        ground = self.execution.ground
        with planning_lock():
            if not ground.actions:
                raise ProblemError(f"problem `{ground.name}` has no action that could ever be applied")
            if opaque := [action.instance for action in ground.actions if action.simulated_effect is not None]:
                raise ProblemError(f"`{opaque[0]}` has a simulated effect, so what the agent knows cannot be deduced")
            self._layout = Layout(ground)
        self.action_names = tuple(str(action.instance) for action in ground.actions)
        self.observation_names = self._layout.names
        self.action_space, self.observation_space = gym.spaces.Discrete(len(ground.actions)), self._layout.space()
        self._indices = {name: i for i, name in enumerate(self.action_names)}
        self._knowledge = Knowledge(ground, self.execution.simulator.invariants, self.execution.worlds)
        self._obs = np.zeros(len(self.observation_names), np.float32)
        self._show(self._layout.places)
        self._start, self._running = (self._knowledge, self._obs), False

    @property
    def actions(self) -> list[ActionInstance]:
        """What each number in the action space stands for."""
        return [action.instance for action in self.execution.ground.actions]

    def action_index(self, name: str) -> int:
        """The number of an action such as `move(a, b)`."""
        if name not in self._indices:
            raise UsageError(f"there is no action {name!r}; {did_you_mean(name, self.action_names)}")
        return self._indices[name]

    def action_masks(self) -> np.ndarray:
        """Whether each action is known to be applicable."""
        return self._knowledge.mask.astype(bool)

    def decode(self, obs: Any) -> dict[str, bool | float | str]:
        """The facts that an observation shows as known, by name."""
        return self._layout.read(obs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self.execution.reset(self.np_random)
        self._knowledge, self._obs, self._running = self._start[0].copy(), self._start[1].copy(), True
        return self._obs.copy(), self._info(inapplicable=False, is_success=False)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        if not self._running:
            raise NoEpisodeError
        if not self.action_space.contains(action):
            raise UsageError(f"action={shorten(repr(action))} is not a number from 0 to {len(self.action_names) - 1}")
        execution, ground = self.execution, self.execution.ground
        try:
            observation = execution.apply(ground.actions[int(action)].instance)
        except InapplicableActionError as error:
            self._react(error)
            observation = None
        self._running = False  # stays so after an error, since the agent's knowledge has then missed a step
        if observation is not None:
            self._show(self._knowledge.record(int(action), observation))
        # With no goals, the first step would otherwise end every episode before anything could go wrong.
        reached = bool(ground.plain.goals) and execution.is_goal_reached()
        self._running = not reached and self._can_act()
        info = self._info(inapplicable=observation is None, is_success=reached)
        return self._obs.copy(), float(reached), not self._running, False, info

    def _can_act(self) -> bool:
        return bool(self._knowledge.mask.any()) or any(map(self.execution.is_applicable, self.actions))

    def _react(self, error: InapplicableActionError) -> None:
        if self._reaction == "raise":
            raise error
        if self._reaction == "warn":
            self._reaction = "ignore"
            message = (
                f"{error}. Such a step changes nothing, so a spec sees the attempt only through "
                '`label refused = info.inapplicable`. Keep to info["action_mask"], or set `on_inapplicable`'
            )
            warnings.warn(message, InapplicableActionWarning, stacklevel=3)

    def _show(self, facts: Iterable[FNode]) -> None:
        for fact in facts:
            self._layout.write(self._obs, fact, self._knowledge.value(fact))

    def _info(self, **flags: bool) -> Info:
        return {"labels": self.execution.labels, "action_mask": self._knowledge.mask.copy(), **flags}
