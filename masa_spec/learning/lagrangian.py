"""Takes adaptive penalties from the reward, so that an unconstrained learner keeps to the spec."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.learning.arguments import monitored_in
from masa_spec.learning.multipliers import Multipliers, Penalised, charge
from masa_spec.runtime.batch.labelling import row_of
from masa_spec.runtime.table import Move
from masa_spec.wrappers.labelling import layers
from masa_spec.wrappers.single import Info, Step
from masa_spec.wrappers.vector import MonitoredVectorEnv


class Lagrangian(gym.Wrapper, Penalised, gym.utils.RecordConstructorArgs):
    """Adapts a penalty for each property after every episode, whose last `info` has them as `penalties`.

    `env` may also be a Gymnasium vector environment or a Stable-Baselines3 `VecEnv`, whose members then share the
    penalties. The options are `properties`, `rate`, `margin` and `tolerance`; docs/learning.md has them.
    """

    def __new__(cls, env: Any = None, **options: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return VectorLagrangian(env, **options)
        if (sb3 := sys.modules.get("stable_baselines3.common.vec_env")) and isinstance(env, sb3.VecEnv):
            from masa_spec.learning.sb3 import VecLagrangian  # which needs that library

            return VecLagrangian(env, **options)
        return super().__new__(cls)

    def __init__(self, env: gym.Env, **options: Any) -> None:
        monitored = monitored_in(env, "Lagrangian", changes_rewards=True)
        gym.utils.RecordConstructorArgs.__init__(self, **options)
        gym.Wrapper.__init__(self, env)
        self.multipliers, self._return = Multipliers(monitored.masa_spec.program, **options), 0.0
        self.rescales = ("reward",)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._return = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(reward)
        penalty = charge(self.multipliers.penalties, info["costs"])
        if terminated or truncated:
            info = info | {"penalties": self.multipliers.update(info, self._return)}
        return obs, reward - penalty, terminated, truncated, info

    def bonus(self, before: Move, after: Move, terminated: bool, info: Info) -> float:
        """What this wrapper added to the latest step's reward, had it been this move."""
        return -charge(info.get("penalties", self.multipliers.penalties), after.costs)


class VectorLagrangian(gym.vector.VectorWrapper, Penalised):
    """Made by `Lagrangian`."""

    def __init__(self, env: gym.vector.VectorEnv, **options: Any) -> None:
        monitored = next((layer for layer in layers(env) if isinstance(layer, MonitoredVectorEnv)), None)
        if monitored is None:
            raise UsageError("Lagrangian needs an environment with a spec: write Lagrangian(ms.attach(envs, spec))")
        super().__init__(env)
        self.multipliers = Multipliers(monitored.masa_spec.program, **options)
        self._returns, self._resetting = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        rows = np.array((options or {}).get("reset_mask", True))
        result = self.env.reset(seed=seed, options=options)
        self._returns[rows], self._resetting[rows] = 0, False
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self._returns += rewards
        ended, last = terminated | truncated, infos.get("final_info", infos)
        penalties = self.multipliers.penalties
        charges = np.where(ended, charge(penalties, last["costs"]), charge(penalties, infos["costs"]))
        charges[self._resetting] = 0  # in the NEXT_STEP mode, this was no step of theirs
        self._resetting = ended & (last is infos)
        summaries = {key: last[key] for key in ("episode_spec", "episode_values") if key in last}
        for row in np.flatnonzero(ended).tolist():
            self.multipliers.update(row_of(summaries, row), self._returns[row])
        self._returns[ended] = 0
        return obs, rewards - charges, terminated, truncated, infos
