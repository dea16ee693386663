"""`attach` for a Gymnasium vector environment."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.batch.batch_labelling import BatchLabeller
from masa_spec.runtime.info import COST, COSTS, ENV_COST, VIOLATED, Info, mask_of
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.spec import Spec
from masa_spec.tasks import Tasks
from masa_spec.wrappers import vector_infos
from masa_spec.wrappers.abandoning import AbandonmentWarning
from masa_spec.wrappers.gymnasium_internals import before_batching_info
from masa_spec.wrappers.options import Options
from masa_spec.wrappers.single import NoEpisodeError
from masa_spec.wrappers.splitting import Splitter
from masa_spec.wrappers.stack import check_labels_survive, check_period, check_raw_readings, is_stateless, wrapper_chain
from masa_spec.wrappers.vector_monitor import VectorMonitor


class Members(Protocol):
    """What follows the members' episodes. `space` is a member's new observation space, if that changes."""

    space: gym.Space | None

    @property
    def ended(self) -> np.ndarray: ...
    def start(self, obs: Any, infos: Info, rows: np.ndarray) -> Info: ...
    def arrive(self, position: Position, fresh: np.ndarray) -> tuple[Info, Any, Any, np.ndarray | None]: ...
    def observe(self, obs: Any) -> Any: ...
    def failing_if_ended(self, rows: np.ndarray) -> list[str]: ...


class AttachedVectorEnv(gym.vector.VectorWrapper):
    """Follows the autoreset mode, and leaves the episodes to the `Members` that `follow` makes.

    `stopper` names what may end an episode unknown to the environment, if anything may.
    """

    def __init__(
        self, env: gym.vector.VectorEnv, spec: Spec | Tasks, vocabulary: Vocabulary, label_fn: LabelFn | None,
        batch_label_fn: LabelFn | None, stopper: str, follow: Callable[[BatchLabeller], Members],
    ) -> None:  # fmt: skip
        super().__init__(env)
        base: Any = env.unwrapped
        self._mode = _autoreset_mode(env)
        attached = [layer for layer in wrapper_chain(env) if isinstance(layer, AttachedVectorEnv)]
        if any(isinstance(layer, MonitoredVectorEnv) for layer in attached):
            raise UsageError("this vector environment has a spec already: put all the properties in one")
        if attached and isinstance(spec, Tasks):
            raise UsageError("this vector environment has its tasks already: put them all in one set")
        if attached and stopper:
            raise UsageError(f"outside a vector environment's tasks, {stopper} cannot work: attach to each member")
        if unfit := [name for layer in wrapper_chain(env) if (name := type(layer).__name__) in _GO_OUTSIDE]:
            raise UsageError(f"monitors read numpy arrays and batched infos: attach first, and put {unfit[0]} outside")
        self._native = not isinstance(base, SyncVectorEnv | AsyncVectorEnv)
        if self._native and stopper:
            raise UsageError(_CANNOT_RESET_ONE.format(stopper))
        if stopper:
            _check_partial_resets(env, stopper)
        self._obs = Splitter(env.single_observation_space, self.num_envs)
        self._actions = Splitter(env.single_action_space, self.num_envs)
        members = base.envs if isinstance(base, SyncVectorEnv) and self._mode is not AutoresetMode.SAME_STEP else None
        layouts = {"obs": self._obs, "action": self._actions}
        labeller = BatchLabeller(vocabulary, label_fn, batch_label_fn, env, members, layouts)
        self._monitors = follow(labeller)
        check_period(env, spec)
        check_raw_readings(env, spec, labeller.each or labeller.whole)
        if label_fn is None and batch_label_fn is None:
            check_labels_survive(env, spec)
        if self._monitors.space is not None:
            self.single_observation_space = self._monitors.space
            self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, self.num_envs)
        self._seen = Splitter(self.single_observation_space, self.num_envs)
        self._abandonment = AbandonmentWarning()
        if not self._native:
            before_batching_info(base, vector_infos.widen)
        self._nobody = np.zeros(self.num_envs, bool)
        self._finished = self._nobody  # and not yet reset
        self._stopped: np.ndarray | None = None  # those of them that the options ended, unknown to the environment
        self._running = False

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        mask = None if options is None else options.get("reset_mask")
        if mask is not None and self._native and not np.all(mask):
            raise UsageError(_CANNOT_RESET_ONE.format("reset_mask"))
        if mask is not None and not self._running and not np.all(mask):
            raise NoEpisodeError
        rows = ~self._nobody if mask is None else np.array(mask)
        if self._running and self._abandonment.is_due:
            self._abandonment.warn(self._monitors.failing_if_ended(rows))
        self._running = False
        obs, infos = self.env.reset(seed=seed, options=copy.copy(options))  # which takes the mask out of its options
        added = self._monitors.start(obs, infos, rows)
        self._finished = self._finished & ~rows
        self._stopped = None if self._stopped is None or not (left := self._stopped & ~rows).any() else left
        self._running = True
        return self._monitors.observe(obs), _with(infos, added)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if not self._running:
            raise NoEpisodeError
        if self._mode is AutoresetMode.DISABLED and self._finished.any():
            raise NoEpisodeError(f"environment {self._finished.argmax()} has finished: reset it with a reset_mask")
        self._running = False  # until the monitors have read this position
        position = self._step_inner(actions) if self._stopped is None else self._step_stopped(actions, self._stopped)
        if self._mode is AutoresetMode.SAME_STEP:
            result = self._arrive_and_reset(position)
        else:
            added, rewards, terminated, self._stopped = self._monitors.arrive(position, self._finished)
            self._finished = self._monitors.ended
            obs, infos = self._monitors.observe(position.obs), _with(position.info, added)
            result = obs, rewards, terminated, position.truncated, infos
        self._running = True
        return result

    def _step_inner(self, actions: Any) -> Position:
        result: Any = self.env.step(actions)
        if len(result) == 6:  # Safety-Gymnasium's
            obs, rewards, costs, terminated, truncated, infos = result
            infos = self._with_costs(infos, np.asarray(costs), np.logical_or(terminated, truncated))
        else:
            obs, rewards, terminated, truncated, infos = result
        return Position(obs, infos, self._actions.normalised(actions), rewards, terminated, truncated)

    def _with_costs(self, infos: Info, costs: np.ndarray, done: np.ndarray) -> Info:
        """As if each member had put its cost in its `info`."""
        stepped = vector_infos.only({COST: costs}, ~self._finished)
        if self._mode is not AutoresetMode.SAME_STEP or not done.any():
            return infos | stepped
        final = infos.get("final_info", {}) | vector_infos.only(stepped, done)
        return infos | vector_infos.only(stepped, ~done) | {"final_info": final}

    def _step_stopped(self, actions: Any, rows: np.ndarray) -> Position:
        """No step can leave a member out, so the stopped ones take it, get their generators back, and are reset."""
        base: Any = self.env.unwrapped
        generators = zip(base.get_attr("np_random"), rows, strict=True)
        before = [copy.deepcopy(rng) if stopped else None for rng, stopped in generators]
        obs, infos, actions, rewards, terminated, truncated, _ = self._step_inner(actions)
        base.set_attr("np_random", [old or new for old, new in zip(before, base.get_attr("np_random"), strict=True)])
        obs, infos = self._reset_rows(obs, infos, rows)
        return Position(obs, infos, actions, np.where(rows, 0.0, rewards), terminated & ~rows, truncated & ~rows)

    def _reset_rows(self, obs: Any, infos: Info, rows: np.ndarray) -> tuple[Any, Info]:
        obs = copy.deepcopy(obs)  # the reset may write into the same arrays
        fresh_obs, fresh_infos = self.env.reset(options={"reset_mask": rows.copy()})
        obs = self._obs.spliced(obs, rows, self._obs.rows(fresh_obs))
        return obs, vector_infos.joined(vector_infos.only(infos, ~rows), fresh_infos)

    def _arrive_and_reset(self, position: Position) -> tuple[Any, Any, Any, Any, Info]:
        """An environment that finished has already been reset: its last position is in `final_obs` and `final_info`."""
        monitors, obs, done = self._monitors, position.obs, position.terminated | position.truncated
        infos = {k: value for k, value in position.info.items() if k.lstrip("_") not in ("final_obs", "final_info")}
        if done.any():
            if "final_obs" not in position.info:
                raise UsageError('in the SAME_STEP mode, the environment must give info["final_obs"]')
            arrived = self._obs.spliced(obs, done, position.info["final_obs"])
            ending = vector_infos.only(position.info.get("final_info", {}), done)
            reported = vector_infos.joined(vector_infos.only(infos, ~done), ending)
            position = position._replace(obs=arrived, info=reported)
        added, rewards, terminated, stopped = monitors.arrive(position, self._nobody)
        seen, reported, done = monitors.observe(position.obs), _with(position.info, added), self._monitors.ended
        if not done.any():
            return seen, rewards, terminated, position.truncated, reported
        final = {"final_obs": self._seen.boxed(seen, done), "final_info": vector_infos.only(reported, done)}
        if stopped is not None:
            obs, infos = self._reset_rows(obs, infos, stopped)
        started = _with(vector_infos.only(infos, done), monitors.start(obs, infos, done))
        infos = vector_infos.joined(vector_infos.only(reported, ~done), started)
        infos |= final | {"_final_obs": done.copy(), "_final_info": done.copy()}
        return monitors.observe(obs), rewards, terminated, position.truncated, infos


class MonitoredVectorEnv(AttachedVectorEnv):
    """Made by `attach`. `monitor[name]` has a property's fields as arrays, and `masa_spec` is the spec."""

    _monitors: VectorMonitor

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        spec: Spec,
        label_fn: LabelFn | None = None,
        obs_type: str | None = None,
        batch_label_fn: LabelFn | None = None,
        **options: Any,
    ) -> None:
        self.masa_spec, self.options = spec, Options(spec, options)
        follow = partial(VectorMonitor, env, spec, obs_type=obs_type, options=self.options)
        stopper = "the terminate_on options" if self.options.terminates else ""
        super().__init__(env, spec, self.options.vocabulary, label_fn, batch_label_fn, stopper, follow)
        self.monitor = self._monitors.batch


def _autoreset_mode(env: gym.vector.VectorEnv) -> AutoresetMode:
    # The attribute comes first, since environments of one class can share, and overwrite, one metadata dict.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    if mode is None:
        raise UsageError(
            f"{type(env.unwrapped).__name__} does not say when it resets a finished member, and a wrong guess would "
            'mix episodes up: give it metadata={"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}, or '
            "SAME_STEP or DISABLED"
        )
    return AutoresetMode(mode)


def _check_partial_resets(env: gym.vector.VectorEnv, stopper: str) -> None:
    """Gymnasium's own wrappers take the reset of one member for a reset of all."""
    for layer in wrapper_chain(env):
        if isinstance(layer, gym.vector.VectorWrapper) and not is_stateless(layer):
            name = type(layer).__name__
            raise UsageError(
                f"{stopper} reset members behind {name}'s back, which would corrupt what it keeps: "
                f"attach first, and put {name} outside"
            )


_GO_OUTSIDE = ("DictInfoToList", "NumpyToTorch", "JaxToTorch")
_CANNOT_RESET_ONE = 'a native vector environment cannot reset one member, as {} needs: use vectorization_mode="sync"'


def _with(inner: Info, added: Info) -> Info:
    if not inner:
        return added
    moved = {mask_of(ENV_COST): inner[mask_of(COST)]} if mask_of(COST) in inner else {}
    if COST in inner:
        moved[ENV_COST] = inner[COST]
    if COSTS in inner and VIOLATED in inner and VIOLATED in added:  # the members have a spec of their own
        added = added | {VIOLATED: added[VIOLATED] | inner[VIOLATED]}
    return inner | moved | added
