"""Workers play the episodes that one process would."""

import random
import sys
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import Clock

import masa_spec as ms

SPEC = ms.compile("label high = action == 1 safety p: never high")
SHARED = np.random.default_rng(0)


def from_a_global(obs):
    return int(SHARED.random() < 0.5)


class Stateful:
    """As a JAX policy that splits its own key."""

    key = 1

    def __call__(self, obs):
        self.key = self.key * 48271 % (2**31 - 1)
        return self.key % 2


def from_numpy():
    own = np.random.default_rng(0)
    return lambda obs: int(own.random() < 0.5)


def from_random():
    own = random.Random(0)
    return lambda obs: int(own.random() < 0.5)


def from_the_module():
    SHARED.bit_generator.state = np.random.default_rng(0).bit_generator.state
    return from_a_global


def failures(policy, n_jobs, env=None, spec=SPEC):
    return ms.evaluate(spec, env or partial(Clock, 1), policy, episodes=130, n_jobs=n_jobs)["p"].seeds


@pytest.mark.parametrize("make_policy", [from_numpy, from_random, from_the_module, Stateful])
def test_a_policy_that_keeps_a_generator_is_not_copied(make_policy):
    alone = failures(make_policy(), 1)
    with pytest.warns(RuntimeWarning, match="one process"):
        assert failures(make_policy(), 2) == alone
    assert 40 < len(alone) < 90


def test_an_environment_that_keeps_a_generator_is_not_copied():
    class Noisy(Clock):
        def __init__(self):
            super().__init__(1)
            self.rng = np.random.default_rng(0)

        def step(self, action):
            return *super().step(action)[:4], {"noise": self.rng.random()}

    spec = ms.compile("label loud = info.noise > 0.5 safety p: never loud")
    with pytest.warns(RuntimeWarning, match="one process"):
        assert failures(None, 2, Noisy, spec) == failures(None, 1, Noisy, spec)


@pytest.mark.parametrize("policy", [None, lambda obs, rng: rng.integers(2), lambda obs: np.random.randint(2)])
def test_a_policy_that_follows_the_seed_stays_in_the_workers(policy):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert failures(policy, 2) == failures(policy, 1)


@pytest.mark.parametrize("name", ["Unheard-v0", "FrozenLake-v1"])
@pytest.mark.parametrize("entry_point", [Clock, "__main__:Clock"])
def test_workers_make_what_the_caller_registered(name, entry_point, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Clock", Clock, raising=False)
    for length in (3, 7):
        monkeypatch.setitem(
            gym.registry, name, gym.envs.registration.EnvSpec(name, entry_point, kwargs={"length": length})
        )
        for env in (name, partial(gym.make, name)):
            assert ms.evaluate(SPEC, env, episodes=6, n_jobs=2).mean_return == length
