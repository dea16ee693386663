"""`attach` for a gymnax environment.

Its `step` resets a finished episode and gives the new one's observation, so a monitor outside would miss the last
position of each. This one sits beneath that, in `step_env` and `reset_env`.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnax.environments import environment, spaces

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime import info as keys
from masa_spec.runtime.arrays import Array, jax_arrays
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.runtime.status import SUMMARY_FIELDS
from masa_spec.spec import Spec
from masa_spec.tasks import Tasks
from masa_spec.util.text import listed
from masa_spec.wrappers.stack import check_period
from masa_spec.wrappers.task_choice import GOAL, check_obs_type

GymnaxLabelFn = Callable[[Any, Any], Any]  # from an observation and a state


class AttachedState(NamedTuple):
    """`monitor` is a pure state with one row. `carried` is what position 0 cost or paid, for the first step."""

    inner: Any
    monitor: Any
    carried: Array


class _Attached(environment.Environment):
    def __init__(self, env: Any, spec: Spec | Tasks, label_fn: GymnaxLabelFn | None) -> None:
        if not isinstance(env, environment.Environment):
            raise UsageError(f"attach to the gymnax environment itself, and put {type(env).__name__} outside")
        if not hasattr(env, "is_truncated"):
            raise UsageError("this gymnax does not tell a termination from a truncation: pip install 'gymnax>=1'")
        check_period(env.default_params, spec)
        _check_label_fn(label_fn, spec)
        self.env, self._label_fn = env, label_fn

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    def action_space(self, params: Any = None) -> Any:
        return self.env.action_space(params or self.default_params)

    def is_truncated(self, state: AttachedState, params: Any) -> Array:
        return self.env.is_truncated(state.inner, params)

    def _position(self, obs: Any, inner: Any, *step: Any) -> Position:
        """A batch of one. `step` is the `info`, the action, the reward and the two ends."""
        labels = None if self._label_fn is None else self._label_fn(obs, inner)
        if self._label_fn is not None and not isinstance(labels, Mapping):
            raise LabelError(
                f"in gymnax, label_fn must give a mapping from labels to truth values, not a {type(labels).__name__}"
            )
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], Position(obs, *step)._replace(labels=labels))


class MonitoredGymnax(_Attached):
    """Made by `attach`, for a `Spec`."""

    def __init__(
        self, env: Any, spec: Spec, label_fn: GymnaxLabelFn | None = None, obs_type: str | None = None
    ) -> None:
        super().__init__(env, spec, label_fn)
        if obs_type not in (None, "box", "compact"):
            raise UsageError(f'for gymnax, obs_type is None, "box" or "compact", not {obs_type!r}')
        self.masa_spec, self._obs_type = spec, obs_type

    def observation_space(self, params: Any = None) -> Any:
        if self._obs_type is None:
            return self.env.observation_space(params or self.default_params)
        obs, _ = jax.eval_shape(self.reset_env, jax.random.key(0), params or self.default_params)
        return spaces.Box(-jnp.inf, jnp.inf, obs.shape, jnp.float32)

    def reset_env(self, key: Array, params: Any) -> tuple[Any, AttachedState]:
        obs, inner = self.env.reset_env(key, params)
        monitor, costs = self._read(self.masa_spec.initial_state(1, jnp), self._position(obs, inner))
        return self._observed(obs, monitor), AttachedState(inner, monitor, costs)

    def step_env(self, key: Array, state: AttachedState, action: Any, params: Any) -> tuple[Any, ...]:
        spec, (obs, inner, reward, terminated, info) = (
            self.masa_spec,
            self.env.step_env(key, state.inner, action, params),
        )
        ends = jnp.asarray(terminated, bool), self.env.is_truncated(inner, params)
        monitor, costs = self._read(state.monitor, self._position(obs, inner, info, action, reward, *ends))
        status, each = spec.status(monitor).properties, dict(zip(spec.names, costs + state.carried, strict=True))
        outcomes = {name: {field: getattr(status[name], field)[0] for field in SUMMARY_FIELDS} for name in spec.names}
        added = {
            keys.COST: sum(each[name] for name in spec.counted),
            keys.COSTS: each,
            keys.VIOLATED: jnp.stack([status[name].violated_at[0] >= 0 for name in spec.names]).any(),
            keys.EPISODE_SPEC: outcomes,
        } | ({keys.ENV_COST: info[keys.COST]} if keys.COST in info else {})
        following = AttachedState(inner, monitor, jnp.zeros_like(costs))
        return self._observed(obs, monitor), following, reward, terminated, info | added

    def _read(self, monitor: Any, position: Position) -> tuple[Any, Array]:
        monitor, costs = self.masa_spec.observe(monitor, **position._asdict())
        return monitor, costs[0]

    def _observed(self, obs: Any, monitor: Any) -> Any:
        if self._obs_type is None:
            return obs
        features = self.masa_spec.features(monitor, compact=self._obs_type == "compact")[0]
        return jnp.concatenate([*map(jnp.ravel, jax.tree.leaves(obs)), features], dtype=jnp.float32)


class TaskGymnax(_Attached):
    """Made by `attach`, for `Tasks`. `sample` maps a JAX key to an index."""

    def __init__(
        self,
        env: Any,
        tasks: Tasks,
        label_fn: GymnaxLabelFn | None = None,
        obs_type: str | None = None,
        sample: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(env, tasks, label_fn)
        check_obs_type(obs_type)
        if tasks.vocabulary.predicates.has_prev:
            raise UsageError("in gymnax, tasks cannot use `prev`: work such a label out in the `label_fn`")
        self.tasks, self._obs_type = tasks, obs_type
        self._sample = sample or (lambda key: jax.random.randint(key, (), 0, len(tasks)))

    def observation_space(self, params: Any = None) -> Any:
        original = self.env.observation_space(params or self.default_params)
        goal = spaces.Box(0, 1, (len(self.tasks.letters), 3), jnp.float32)
        return original if self._obs_type is None else spaces.Dict({"orig": original, GOAL: goal})

    def reset_env(self, key: Array, params: Any) -> tuple[Any, AttachedState]:
        obs, inner = self.env.reset_env(key, params)
        blank = self.tasks.initial_state(jnp.reshape(self._sample(jax.random.fold_in(key, 1)), (1,)))
        monitor, paid = self._read(blank, self._position(obs, inner))
        return self._observed(obs, monitor), AttachedState(inner, monitor, paid)

    def step_env(self, key: Array, state: AttachedState, action: Any, params: Any) -> tuple[Any, ...]:
        obs, inner, reward, terminated, info = self.env.step_env(key, state.inner, action, params)
        ends = jnp.asarray(terminated, bool), self.env.is_truncated(inner, params)
        monitor, paid = self._read(state.monitor, self._position(obs, inner, info, action, reward, *ends))
        paid, following = paid + state.carried, AttachedState(inner, monitor, jnp.zeros_like(paid))
        added = {keys.TASK: monitor.ids[0], keys.TASK_REWARD: paid}
        return self._observed(obs, monitor), following, reward + paid, ends[0] | monitor.done[0], info | added

    def _read(self, monitor: Any, position: Position) -> tuple[Any, Array]:
        arrays, vocabulary = jax_arrays(), self.tasks.vocabulary
        supplied = inputs.supplied_columns(vocabulary, position.labels, (1,), arrays)
        with arrays.wide():
            reader = vocabulary.predicates.for_arrays(arrays)
            columns, _ = reader.read(position._replace(labels=supplied), 1, position.action is None)
        labels = inputs.stacked([(columns | supplied)[name] for name in vocabulary.alphabet.labels], (1,), arrays)
        engine = self.tasks.engine(arrays)
        monitor, paid, _ = engine.step(monitor, engine.letters_of(labels))
        return monitor, paid[0]

    def _observed(self, obs: Any, monitor: Any) -> Any:
        return obs if self._obs_type is None else {"orig": obs, GOAL: self.tasks.features(monitor)[0]}


def _check_label_fn(label_fn: GymnaxLabelFn | None, spec: Spec | Tasks) -> None:
    if label_fn is None:
        if spec.vocabulary.declared:
            raise LabelError(f"the spec declares {listed(spec.vocabulary.declared)}: pass a `label_fn(obs, state)`")
        return
    try:
        inspect.signature(label_fn).bind("obs", "state")
    except TypeError:
        raise UsageError("in gymnax, label_fn takes two arguments: `obs` and `state`") from None
