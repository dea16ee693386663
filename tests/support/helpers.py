import gymnasium as gym
import numpy as np
from typer.testing import CliRunner

import masa_spec as ms
from masa_spec.cli import app


class Script(gym.Env):
    """Shows `labels[t]` in `info` at position t, and then ends. The observation is t."""

    observation_space, action_space = gym.spaces.Discrete(100), gym.spaces.Discrete(2)

    def __init__(self, *labels, terminates=False, **extra):
        self.labels, self.terminates, self.extra = labels, terminates, extra

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, self.info()

    def step(self, action):
        self.t += 1
        last = self.t == len(self.labels) - 1
        return self.t, 1.0, last and self.terminates, last and not self.terminates, self.info()

    def info(self):
        return {"labels": set(self.labels[self.t]), **self.extra}


def spec_of(properties):
    return ms.compile(f"labels a, b, c\n{properties}")


def play(env):
    """The reset, in the shape of a step, and every step of one episode."""
    obs, info = env.reset(seed=0)
    steps = [(obs, 0.0, False, False, info)]
    while not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(0))
    return steps


def as_rows(spec, trace):
    return np.array([[label in labels for label in spec.labels] for labels in trace])


class Clock(gym.Env):
    """Shows [t] at position t, pays `pay` a step, and terminates after `length` steps."""

    observation_space = gym.spaces.Box(0, 1000, (1,))

    def __init__(self, length=10, pay=1.0, actions=None):
        self.length, self.pay, self.action_space = length, pay, actions or gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), self.pay, self.t >= self.length, False, {}


NEVER_A = spec_of("safety p: never a")


def run(*args):
    return CliRunner().invoke(app, list(map(str, args)))


class Buttons(gym.Env):
    """The observation says nothing, so only the automaton can guide a search."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {"labels": set()}

    def step(self, action):
        return 0, 0.0, False, False, {"labels": {"abc"[action]}}


def on_gates(text, max_states):
    """With so few states allowed, rules run on counters and buffers. None if one cannot."""
    try:
        return ms.compile(text, max_states=max_states)
    except ms.SpecError as error:
        assert "past the limit" in str(error)
        return None
