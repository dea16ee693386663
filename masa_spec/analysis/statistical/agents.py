"""Plays any object with Stable-Baselines3's `predict`, without importing that library."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.analysis.statistical.greedy_actions import greedy_actions, is_stock_actor
from masa_spec.diagnostics import MasaError, UsageError
from masa_spec.util.text import shorten
from masa_spec.wrappers.single import MonitoredEnv

# What an agent needs only to learn. It is large, or does not pickle.
_FOR_LEARNING = ("env", "_vec_normalize_env", "_logger", "replay_buffer", "rollout_buffer")
_OBS_TYPES = (None, "box", "dict", "discrete", "compact")
# Matrix products work on blocks of rows, and round the rows that are left over in another way.
_BLOCK = 4


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """With `**` for any further keywords."""
    with suppress(ValueError):  # a built-in has no signature
        return ["**" if p.kind is p.VAR_KEYWORD else p.name for p in inspect.signature(function).parameters.values()]
    return []


def is_agent(policy: Any) -> bool:
    """A Keras model has a `predict` too, but is meant to be called."""
    predict = getattr(policy, "predict", None)
    return callable(predict) and (not callable(policy) or "deterministic" in parameters_of(predict))


class Agent:
    """`model` has the `predict`, and `normaliser` is the `VecNormalize` that it was trained behind, if any."""

    def __init__(self, model: Any, deterministic: bool) -> None:
        self.model, self.deterministic, self._parameters = model, deterministic, parameters_of(model.predict)
        self.normaliser = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
        self._is_greedy = deterministic and is_stock_actor(model)
        # An on-policy learner keeps this only behind a VecNormalize, and saves it.
        was_normalised = getattr(model, "_last_original_obs", None) is not None and hasattr(model, "rollout_buffer")
        if was_normalised and self.normaliser is None:
            raise UsageError(
                "the agent was trained behind a VecNormalize, and without those statistics it is another policy: "
                f"load it with {type(model).__name__}.load(path, env=VecNormalize.load(statistics, envs))"
            )

    @property
    def takes_masks(self) -> bool:
        return "action_masks" in self._parameters

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if self._is_sb3:
            state["model"] = _copy_with(self.model, {name: None for name in _FOR_LEARNING if name in vars(self.model)})
        if self.normaliser is not None:  # which drops these three when it is pickled, and so needs them to be there
            state["normaliser"] = _copy_with(self.normaliser, {"venv": None, "class_attributes": {}, "returns": None})
        return state

    def rows_for(self, num_envs: int) -> int:
        """The size of batch in which a network gives each row the same bits, however many environments there are."""
        return -(-num_envs // _BLOCK) * _BLOCK if self._is_sb3 and self.deterministic else num_envs

    def renew_noise(self, calls: int, rows: int) -> None:
        """With state-dependent exploration (gSDE), `predict` would keep one draw of the noise for all episodes.

        `calls` counts from the latest start of an episode.
        """
        if not self.deterministic and getattr(self.model, "use_sde", False):
            every = getattr(self.model, "sde_sample_freq", -1)
            if calls == 0 or (every > 0 and calls % every == 0):
                getattr(self.model, "policy", self.model).reset_noise(rows)

    def predict(self, obs: Any, state: Any, starts: np.ndarray, masks: np.ndarray | None) -> tuple[Any, Any]:
        """A batch of actions, and the next recurrent state."""
        if self.normaliser is not None:
            obs = self.normaliser.normalize_obs(obs)
        if self._is_greedy and (actions := greedy_actions(self.model.policy, obs)) is not None:
            return actions, None
        options = {"state": state, "episode_start": starts, "deterministic": self.deterministic}
        if "**" not in self._parameters:
            options = {name: value for name, value in options.items() if name in self._parameters}
        if masks is not None:
            options["action_masks"] = masks
        result = self.model.predict(obs, **options)
        if not isinstance(result, tuple) or len(result) != 2:
            raise UsageError(f"the policy's `predict` gave {shorten(repr(result))}, not the actions and a state")
        return result

    def check_spaces(self, env: gym.Env, monitored: gym.Env) -> None:
        """With other spaces, an agent may well run, but as another policy."""
        wanted = getattr(self.model, "observation_space", None)
        if isinstance(wanted, gym.Space) and not _fits(env.observation_space, wanted):
            advice = "give the `obs_type`, the spec and the wrappers that it was trained with"
            for obs_type, space in _spaces_by_obs_type(monitored):
                if _fits(space, wanted):
                    option = "leave out --obs-type" if obs_type is None else f"--obs-type {obs_type}"
                    advice = f"obs_type={obs_type!r} would match (on the command line, {option})"
                    break
            raise UsageError(f"the agent observes {_brief(wanted)}, not {_brief(env.observation_space)}: {advice}")
        wanted = getattr(self.model, "action_space", None)
        if isinstance(wanted, gym.Space) and wanted != env.action_space:
            raise UsageError(f"the agent acts in {_brief(wanted)}, and the environment in {_brief(env.action_space)}")

    @property
    def _is_sb3(self) -> bool:
        return any(kind.__module__.startswith("stable_baselines3.") for kind in type(self.model).__mro__)


def action_mask(env: gym.Env, info: dict[str, Any]) -> Any:
    """As MaskablePPO asks for it, or else as Gymnasium gives it. None if the environment has none."""
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else info.get("action_mask")


def _fits(given: gym.Space, wanted: gym.Space) -> bool:
    if isinstance(given, gym.spaces.Dict) and isinstance(wanted, gym.spaces.Dict):
        return given.keys() == wanted.keys() and all(_fits(given[key], wanted[key]) for key in given)
    if isinstance(given, gym.spaces.Box) and given.dtype == np.uint8 and len(given.shape) == 3:
        height, width, channels = given.shape  # SB3 moves an image's channels to the front, and may rescale it
        return wanted.shape in (given.shape, (channels, height, width))
    return given == wanted


def _spaces_by_obs_type(monitored: gym.Env) -> Iterator[tuple[str | None, gym.Space]]:
    if isinstance(monitored, MonitoredEnv):
        for obs_type in _OBS_TYPES:
            with suppress(MasaError):
                other = MonitoredEnv(monitored.env, monitored.masa_spec, monitored.label_fn, obs_type)
                yield obs_type, other.observation_space


def _brief(space: gym.Space) -> str:
    """The shape of a Box comes after its bounds, which may be long."""
    text = " ".join(str(space).split())
    return text if len(text) <= 120 else f"{text[:80]} ... {text[-30:]}"


def _copy_with(original: Any, changes: dict[str, Any]) -> Any:
    twin = object.__new__(type(original))
    vars(twin).update(vars(original) | changes)
    return twin
