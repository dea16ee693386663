"""The parts that need Stable-Baselines3."""

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from masa_spec.diagnostics import UsageError
from masa_spec.learning.arguments import spec_of_members, summary_in
from masa_spec.learning.multipliers import Multipliers, Penalised, charge


class SpecCallback(BaseCallback):
    """Logs `violation_rate/NAME` and `cost/NAME` over the last `window` episodes, and a Lagrangian's `penalty/NAME`.

    `episodes` has a record of each: its last `step`, its `episode_spec`, and the `episode` of SB3's `Monitor`.
    """

    def __init__(self, window: int = 100) -> None:
        if not isinstance(window, int) or window < 1:
            raise UsageError(f"window={window!r} is not a positive number of episodes")
        super().__init__()
        self.window = window
        self.episodes: list[dict[str, Any]] = []

    def _on_training_start(self) -> None:
        spec_of_members(self.training_env.env_method, "SpecCallback")

    def _on_step(self) -> bool:
        ended = [info for info, done in zip(self.locals["infos"], self.locals["dones"], strict=True) if done]
        if not ended:
            return True
        self.episodes += [
            {"step": self.num_timesteps, "episode_spec": summary_in(info), "episode": info.get("episode")}
            for info in ended
        ]
        # On every end, since off-policy learners write their logs in the middle of a rollout.
        for name in ended[-1]["episode_spec"]:
            outcomes = [episode["episode_spec"][name] for episode in self.episodes[-self.window :]]
            self.logger.record(f"violation_rate/{name}", sum(not o["satisfied"] for o in outcomes) / len(outcomes))
            self.logger.record(f"cost/{name}", sum(o["cum_cost"] for o in outcomes) / len(outcomes))
        for name, penalty in ended[-1].get("penalties", {}).items():
            self.logger.record(f"penalty/{name}", penalty)
        return True


class VecLagrangian(VecEnvWrapper, Penalised):
    """Made by `Lagrangian`."""

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env)
        spec = spec_of_members(env.env_method, "Lagrangian", changes_rewards=True)
        self.multipliers, self._returns = Multipliers(spec.program, **options), np.zeros(env.num_envs)

    def reset(self) -> Any:
        self._returns[:] = 0
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._returns += rewards
        charges = np.array([charge(self.multipliers.penalties, info["costs"]) for info in infos], rewards.dtype)
        for row in np.flatnonzero(dones).tolist():
            infos[row]["penalties"] = self.multipliers.update(infos[row], self._returns[row])
        self._returns[dones] = 0
        return obs, rewards - charges, dones, infos
