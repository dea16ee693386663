"""The parts that need Stable-Baselines3."""

import math
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat
from stable_baselines3.common.preprocessing import maybe_transpose
from stable_baselines3.common.vec_env import VecEnvWrapper

from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.learning.multipliers import Penalised, charge, shared_multipliers
from masa_spec.learning.replays import Transition
from masa_spec.learning.requirements import specs_of_members, summary_in
from masa_spec.runtime.info import COSTS, EPISODE_SPEC
from masa_spec.wrappers.stack import cannot_recompute


class SpecCallback(BaseCallback):
    """Logs `violation_rate/NAME` and `cost/NAME` over the last `window` episodes, and a Lagrangian's `penalty/NAME`.

    `episodes` has a record of each: its last `step`, its `episode_spec`, and the `episode` of SB3's `Monitor`.
    """

    def __init__(self, window: int = 100) -> None:
        super().__init__()
        self.window = whole_number("window", window, least=1)
        self.episodes: list[dict[str, Any]] = []

    def _on_training_start(self) -> None:
        specs = specs_of_members(self.training_env.env_method, "SpecCallback")
        self._names = list(dict.fromkeys(name for spec in specs for name in spec.names))
        self._expectations = {name for spec in specs for name in spec.expectations}

    def _on_step(self) -> bool:
        ended = [info for info, done in zip(self.locals["infos"], self.locals["dones"], strict=True) if done]
        if not ended:
            return True
        self.episodes += [
            {"step": self.num_timesteps, EPISODE_SPEC: summary_in(info), "episode": info.get("episode")}
            for info in ended
        ]
        # On every end, since off-policy learners write their logs in the middle of a rollout.
        recent = [episode[EPISODE_SPEC] for episode in self.episodes[-self.window :]]
        for name in self._names:
            if outcomes := [summary[name] for summary in recent if name in summary]:
                self._record("cost", name, fmean(outcome["cum_cost"] for outcome in outcomes))
                if name not in self._expectations:  # no one episode violates those, and a rate of 0 would read as safe
                    self._record("violation_rate", name, fmean(not outcome["satisfied"] for outcome in outcomes))
        for name, penalty in ended[-1].get("penalties", {}).items():
            self._record("penalty", name, penalty)
        return True

    def _record(self, group: str, name: str, value: float) -> None:
        """The terminal's table cuts long keys, and raises if two then match. So there, they get a short one."""
        tables = [output for output in self.logger.output_formats if isinstance(output, HumanOutputFormat)]
        room = min((table.max_length for table in tables), default=math.inf) - len("   ")
        if len(name) <= room:
            self.logger.record(f"{group}/{name}", value)
            return
        ending = f"{name[-int(room) // 3 :]}#{self._names.index(name) + 1}"
        short = f"{name[: max(0, int(room) - len(ending) - 2)]}..{ending}"
        self.logger.record(f"{group}/{name}", value, exclude=("stdout", "log"))
        self.logger.record(f"{group}/{short}", value, exclude=("csv", "json", "tensorboard"))


class CounterfactualBuffer(ReplayBuffer):
    """A `replay_buffer_class` that stores each step's `info["counterfactuals"]` in place of the step itself."""

    def __new__(cls, buffer_size: int = 0, observation_space: Any = None, *args: Any, **options: Any) -> Any:
        is_dict = cls is CounterfactualBuffer and isinstance(observation_space, spaces.Dict)
        return super().__new__(_CounterfactualDictBuffer if is_dict else cls)

    def __init__(
        self, buffer_size: int, observation_space: Any, action_space: Any, device: Any = "auto", **options: Any
    ) -> None:
        if options.get("optimize_memory_usage"):
            raise UsageError("optimize_memory_usage needs each transition to follow the last, and replayed ones do not")
        # One column for all environments, since their steps have different numbers of transitions.
        super().__init__(buffer_size, observation_space, action_space, device, **options | {"n_envs": 1})

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        for row, info in enumerate(infos):
            if "counterfactuals" not in info:
                raise UsageError("CounterfactualBuffer needs Counterfactuals around every member of the environment")
            replays, taken = info["counterfactuals"], action[row]  # which the learner may have rescaled
            terminated = done[row] and not info.get("TimeLimit.truncated")
            self._check_unchanged(replays.real, _row(obs, row), reward[row], terminated)
            if info.get("shield_replaced"):  # the learner must also find out what its own choice leads to
                self._store(replays.real, taken)
                taken = info["shield_action"]
            for transition in replays:
                self._store(transition, taken)

    def _store(self, transition: Transition, action: Any) -> None:
        obs, next_obs = (_as_stored(own, self.observation_space) for own in (transition.obs, transition.next_obs))
        super().add(obs, next_obs, np.asarray(action), transition.reward, transition.terminated, [{}])

    def _check_unchanged(self, real: Transition, obs: Any, reward: float, terminated: bool) -> None:
        """The other transitions would miss the change, and so be of another environment."""
        if not _is_same(real.obs, obs, self.observation_space):
            changed = "observations"
        elif not math.isclose(real.reward, reward, rel_tol=1e-5, abs_tol=1e-30):
            changed = "rewards"
        elif bool(real.terminated) != bool(terminated):
            changed = "ends of episodes"
        else:
            return
        raise UsageError(
            f"a wrapper around Counterfactuals changes the {changed}, which the replayed transitions would miss: put "
            "it inside `attach`, or use VecNormalize, which the buffer applies to them all"
        )


class _CounterfactualDictBuffer(CounterfactualBuffer, DictReplayBuffer):
    pass


def _row(obs: Any, row: int) -> Any:
    return {key: part[row] for key, part in obs.items()} if isinstance(obs, dict) else obs[row]


def _as_stored(obs: Any, space: Any) -> Any:
    """With an image's channels where the learner has them."""
    if isinstance(obs, dict):
        return {key: _as_stored(part, space[key]) for key, part in obs.items()}
    return maybe_transpose(array, space) if (array := np.asarray(obs, space.dtype)).ndim == 3 else array


def _is_same(own: Any, seen: Any, space: Any) -> bool:
    if isinstance(own, dict) != isinstance(seen, dict):
        return False
    if isinstance(own, dict):
        return own.keys() == seen.keys() and all(_is_same(own[key], seen[key], space[key]) for key in own)
    return np.array_equal(_as_stored(own, space), seen)


class VecLagrangian(VecEnvWrapper, Penalised):
    """Made by `Lagrangian`."""

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env)
        specs = specs_of_members(env.env_method, "Lagrangian", changes_rewards=True)
        self.multipliers = shared_multipliers(specs, options)
        self._tallies = [self.multipliers.tally() for _ in range(env.num_envs)]

    def env_method(self, method_name: str, *args: Any, **options: Any) -> Any:
        if method_name == "compute_reward":
            cannot_recompute("Lagrangian")
        return super().env_method(method_name, *args, **options)

    def reset(self) -> Any:
        self._tallies = [self.multipliers.tally() for _ in self._tallies]
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        for tally, reward, info in zip(self._tallies, rewards.tolist(), infos, strict=True):
            tally.add(reward, info[COSTS])
        charges = np.array([charge(self.multipliers.penalties, info[COSTS]) for info in infos], rewards.dtype)
        for row in np.flatnonzero(dones).tolist():
            infos[row]["penalties"] = self.multipliers.update(infos[row], self._tallies[row])
            self._tallies[row] = self.multipliers.tally()
        return obs, rewards - charges, dones, infos
