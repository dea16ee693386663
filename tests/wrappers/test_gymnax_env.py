"""A gymnax environment resets itself inside `step`, and its monitor must still see each episode's last position."""

import jax
import numpy as np
import pytest

import masa_spec as ms

gymnax = pytest.importorskip("gymnax")
from gymnax.wrappers.purerl import LogWrapper  # noqa: E402


def rollout(env, params, steps=60, envs=16):
    def one(key):
        def step(state, key):
            obs, state, reward, terminated, truncated, info = env.step(
                key, state, jax.random.randint(key, (), 0, 2), params
            )
            return state, (obs, reward, terminated, truncated, info)

        return jax.lax.scan(step, env.reset(key, params)[1], jax.random.split(key, steps))[1]

    return jax.tree.map(np.asarray, jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), envs)))


def test_every_fall_is_a_violation_and_only_a_termination_owes():
    inner, params = gymnax.make("CartPole-v1")
    spec = ms.compile("""
        labels fresh
        safety upright: G (abs(obs[2]) <= 12 * pi / 180)
        safety owed: G (fresh -> F<=99 obs[0] - prev(obs[0]) > 9)
        budget starts: sum(fresh) <= 1
    """)
    env = ms.attach(inner, spec, lambda obs, state: {"fresh": state.time == 0}, obs_type="compact")
    obs, _, terminated, truncated, info = rollout(LogWrapper(env), params.replace(max_steps_in_episode=20))
    assert terminated.sum() > 10 and (truncated & ~terminated).sum() > 5
    assert np.array_equal(info["costs"]["upright"], terminated) and np.array_equal(info["costs"]["owed"], terminated)
    assert np.array_equal(info["violated"], terminated)
    assert np.array_equal(info["costs"]["starts"][:, 1:], (terminated | truncated)[:, :-1])
    assert obs.shape[2:] == env.observation_space(params).shape and (obs[..., 4] == 0.5).all()


def test_tasks_are_drawn_anew_and_end_episodes():
    inner, params = gymnax.make("CartPole-v1")
    tasks = ms.Tasks("label fallen = abs(obs[2]) > 12 * pi / 180", ["F fallen", "X[3] true", "!fallen U obs[0] > 9"])
    obs, reward, terminated, _, info = rollout(ms.attach(inner, tasks, obs_type="goal"), params)
    assert np.array_equal(info["task_reward"], np.array([1, 1, -1])[info["task"]] * terminated)
    assert set(info["task"][terminated]) == {0, 1, 2} and np.array_equal(reward - 1, info["task_reward"])
    assert obs["goal"].shape[2:] == (4, 3)


def test_a_wrapper_inside_is_refused():
    with pytest.raises(ms.UsageError, match="put LogWrapper outside"):
        ms.attach(LogWrapper(gymnax.make("CartPole-v1")[0]), ms.compile("safety p: G obs[0] < 1"))


@pytest.mark.parametrize(
    ("text", "label_fn", "message"),
    [
        ("labels a task t: F a", None, "pass a `label_fn"),
        ("labels a task t: F a", lambda obs: {"a": True}, "two arguments"),
        ("labels a task t: F a", lambda obs, state: {"a"}, "mapping .* not a set"),
        ("period 1s task t: F<=2s obs[0] > 0", None, "`dt` is 0.05 s"),
    ],
)
def test_mistakes_are_named(text, label_fn, message):
    inner, params = gymnax.make("Pendulum-v1")
    for spec in (ms.compile(text), ms.Tasks(ms.compile(text))):
        with pytest.raises(ms.MasaError, match=message):
            ms.attach(inner, spec, label_fn).reset(jax.random.key(0), params)
