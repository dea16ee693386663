"""Mistakes that could read as "safe", through each way of running."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from enum import Enum

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from helpers import Script, spec_of

import masa_spec as ms
from masa_spec import testing

NEVER_A = spec_of("safety p: never a")


def test_jax_keeps_a_nan_in_a_large_reduction():
    import jax.numpy as jnp

    obs = np.zeros((4096, 4), np.float32)
    obs[7] = np.nan
    for function in ("max", "min"):
        with pytest.raises(ms.LabelError, match="NaN in row 7"):
            ms.compile(f"label a = {function}(obs) > 1 safety p: never a").label_array(jnp.asarray(obs))


def test_a_masked_number_is_no_number():
    spec, obs = ms.compile("label a = obs[0] > 1 safety p: never a"), np.ma.array([0.0, 0.0], mask=[True, False])
    labels = np.ma.array(np.zeros((1, 2, 1), bool), mask=[[[False], [True]]])
    for read in (lambda: spec.labels_of(obs), lambda: spec.label_array(obs[None]), lambda: spec.run_batch(labels)):
        with pytest.raises(ms.LabelError, match=r"(?i)nan"):
            read()


def test_a_stop_iteration_does_not_end_a_search():
    actions = iter([0] * 45)
    with pytest.raises(RuntimeError):
        ms.evaluate(NEVER_A, lambda: Script([], []), lambda obs: next(actions))
    with pytest.raises(RuntimeError):
        testing.check_monitor(lambda trace: next(actions), NEVER_A, "p")


class Failing(Script):
    def step(self, action):
        result = super().step(action)
        if self.t == 1:
            raise OSError
        return result


@pytest.mark.parametrize("kind", ["single", "vector", "make_env"])
def test_a_position_that_the_environment_lost_is_not_stepped_over(kind):
    if kind == "make_env":
        gym.register("Failing-v0", lambda: Failing([], ["a"], []))
        env = ms.make_env("Failing-v0", "cmdp", 9, label_fn=lambda info: info["labels"], cost_fn=len, budget=0)
    else:
        failing = Failing([], ["a"], [])
        env = ms.attach(failing if kind == "single" else SyncVectorEnv([lambda: failing]), NEVER_A)
    env.reset()
    for error in (OSError, gym.error.ResetNeeded):
        with pytest.raises(error):
            env.step([0] if kind == "vector" else 0)


@pytest.mark.parametrize("labels", [{Enum("Label", "bomb").bomb}, frozenset({b"bomb"}), b""])
def test_make_env_takes_only_strings_for_labels(labels):
    env = ms.make_env("colour_grid_world", "cmdp", 9, label_fn=lambda obs: labels, cost_fn=len, budget=0)
    with pytest.raises(ms.LabelError):
        env.reset()


class Reporting(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(-9, 9, (2,))

    def __init__(self, **info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        return 0, dict(self.info)

    def step(self, action):
        return 0, 0.0, False, False, dict(self.info)


def together(text, *infos):
    members = [lambda info=info: Reporting(**info) for info in infos]
    return ms.attach(SyncVectorEnv(members), ms.compile(f"{text} safety p: never bomb"))


def test_batching_changes_no_label_and_no_reading():
    for first in ([], ["ok"]):
        env = together("labels bomb, ...", {"labels": np.array(first, str)}, {"labels": np.array(["bomb"])})
        assert env.reset()[1]["violated"].tolist() == [False, True]
    for infos in ([{"x": False}, {"x": None}], [{"x": np.zeros(3)}, {"x": np.ones(1)}]):
        with pytest.raises(ms.LabelError):
            together("label bomb = sum(info.x) > 2", *infos).reset()
    env = together("label bomb = action[0] > 1", {}, {})
    env.reset()
    assert env.step((np.array([0, 0]), np.array([5, 0])))[4]["violated"].tolist() == [False, True]


def test_an_inner_spec_is_not_lost():
    def inner():
        return ms.attach(Script(["a"], []), NEVER_A)

    outer = spec_of("safety q: never b")
    assert ms.attach(SyncVectorEnv([inner]), outer).reset()[1]["violated"].all()
    with pytest.raises(ms.UsageError, match="two monitors"):
        ms.evaluate(None, lambda: ms.attach(inner(), outer))


def test_a_model_is_of_the_environment_that_was_given():
    lake = gym.make("FrozenLake-v1")
    with pytest.raises(ms.UsageError, match="leaves out what TransformAction does"):
        ms.Model.from_env(gym.wrappers.TransformAction(lake, lambda action: 3 - action, lake.action_space))
    with pytest.raises(ms.LabelError, match="a `label_fn`"):
        ms.verify(NEVER_A, ms.Model.from_env(lake))
    with pytest.raises(ms.LabelError, match="`A` differs from `a`"):
        ms.verify(NEVER_A, ms.Model([[[1]]], {"a": [False], "A": [True]}))
    faint = ms.Model([np.eye(2), [[1, 1e-200], [0, 1]]], {"a": [False, True]})
    assert ms.verify(NEVER_A, faint, np.array([[1, 1e-200]] * 2))["p"].probability == 1


@pytest.mark.parametrize(("typo", "label"), [("bmob", "bomb"), ("blua", "blue"), ("kye", "key"), ("goals", "goal")])
def test_a_near_miss_under_an_open_spec_is_told(typo, label):
    spec = ms.compile(f"labels {typo}, ... safety p: never {typo}")
    with pytest.warns(ms.SpecWarning, match=f"`{label}` is a letter away from `{typo}`"):
        assert ms.evaluate(spec, lambda: Script([], [label]), episodes=2)["p"].holds is None


def test_a_near_miss_is_told_in_a_long_label():
    tail = "abc" * 100
    with pytest.warns(ms.SpecWarning, match="is a letter away"):
        ms.compile(f"labels bomb{tail}, ... safety p: never bomb{tail}").monitor().step({f"bmob{tail}"})


@pytest.mark.filterwarnings("error")
def test_labels_that_really_differ_pass_quietly():
    spec = ms.compile('labels room1, up, wall, "at(b)", ... safety p: never room1')
    assert spec.run([{"room2", "us", "ball", "at(c)", "rooms12"}])["p"].satisfied


def test_control_characters_in_a_name_reach_no_terminal():
    spec = ms.compile('labels "a\x1b[2J" safety "p\x9b\u202e": never "a\x1b[2J"')
    with pytest.raises(ms.LabelError) as error:
        spec.run([{"a\x1b[2K"}])
    report = ms.evaluate(spec, lambda: Script([], []), episodes=1)
    for text in (
        str(error.value),
        repr(spec),
        repr(spec.monitor()),
        str(report),
        spec[spec.names[0]].automaton.to_hoa(),
    ):
        assert text.replace("\n", "").isprintable()


def test_threads_and_hash_seeds_change_no_result():
    def policy(obs):
        time.sleep(0)
        return np.random.randint(5)

    def costs(_):
        spec = ms.compile("labels blue, ... budget b: sum(blue) <= 1")
        return ms.evaluate(spec, "colour_grid_world", policy, episodes=100, max_steps=40)["b"].seeds

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(costs, range(3))) == {costs(0)}
    program = """if True:
        import masa_spec as ms
        spec = ms.load("examples/office_world.masa")
        print([spec[name].automaton.to_hoa() for name in spec], list(map(str, ms.lint(spec))))
        try: spec.run([{b"x", b"y", b"z"}])
        except ms.LabelError as error: print(error)
    """
    runs = [
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"
    ]
    assert runs[0] == runs[1]
