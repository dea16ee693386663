"""What monitoring adds to a step of a trivial environment, beside MASA-Safe-RL 0.3.6.

    pip install --no-deps masa-safe-rl==0.3.6 && pip install pettingzoo tqdm
    python benchmarks/step_overhead.py

Overhead is the time per step, resets included, less that of the bare environment. Both sides get the same `label_fn`.
"""

import random
import resource
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from masa.common import ltl
from masa.common.constraints.cmdp import CumulativeCostEnv
from masa.common.constraints.ltl_safety import LTLSafetyEnv
from masa.common.labelled_env import LabelledEnv
from masa.common.wrappers import ConstraintMonitor, RewardMonitor, TimeLimit
from timing import best_times

import masa_spec as ms

EPISODE, STEPS = 1000, 50_000
_random = random.Random(0)
LABELS = [_random.choices([(), ("a",), ("b",), ("c",), ("a", "c")], [50, 10, 25, 10, 5])[0] for _ in range(997)]
FROZEN = [frozenset(labels) for labels in LABELS]
ROWS = list(np.random.default_rng(0).normal(size=(997, 4)).astype(np.float32))
RULE = "safety p: G (a -> F[0:40] b)"
BUDGET = "budget q: sum(a) <= 250"
FIVE = f"{RULE} {BUDGET} safety r: never (b & c) task t: F (a & X F c) recovering safety u: G (c -> O a)"
FIVE_RULES = FIVE.replace(BUDGET, "reach_avoid q: reach c avoid (a & b)")
DEFINED = "label a = obs[0] > 1 label b = obs[1] < 0 label c = abs(obs[2]) > 1.5 label d = obs[3] > 2"
OF_FOUR = "safety p: G (a -> F[0:40] b) safety q: never (c & d & a & !b)"


class Trivial(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(len(LABELS)), gym.spaces.Discrete(1)

    def __init__(self, observations=range(len(LABELS))):  # noqa: B008
        self.observations, self.at = list(observations), 0

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observations[self.at], {}

    def step(self, action):
        self.at, self.steps = (self.at + 1) % 997, self.steps + 1
        return self.observations[self.at], 0.0, False, self.steps == EPISODE, {}


class Informative(Trivial):
    """With an `info` of its own, as most environments have."""

    def step(self, action):
        self.at, self.steps = (self.at + 1) % 997, self.steps + 1
        return self.observations[self.at], 0.0, False, self.steps == EPISODE, {"labels": FROZEN[self.at], "x": 1}

    def reset(self, *, seed=None, options=None):
        return super().reset()[0], {"labels": FROZEN[self.at]}


class Unmonitored(gym.Wrapper):
    """The least that any wrapper could add: it calls `label_fn`, looks the set up, and builds the `info`."""

    reports = {s: ({"labels": s, "cost": 0.0, "costs": None, "violated": False}, {"q": 0.0}) for s in FROZEN}  # noqa: RUF012
    idle = reports[frozenset()]

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        report, costs = self.reports[frozenset(labels)] if (labels := label_fn(obs)) else self.idle
        info = report.copy()
        info["costs"] = costs.copy()
        return obs, reward, terminated, truncated, info


gym.register("Trivial-v0", Trivial)


def label_fn(obs):
    return set(LABELS[obs])


def ready_made(obs):
    return FROZEN[obs]


def cost_fn(labels):
    return 1.0 if "a" in labels else 0.0


def four_labels(obs):
    labels = set()
    if obs[0] > 1:
        labels.add("a")
    if obs[1] < 0:
        labels.add("b")
    if abs(obs[2]) > 1.5:
        labels.add("c")
    if obs[3] > 2:
        labels.add("d")
    return labels


def deadline_dfa(module):
    """`RULE`, wired by hand."""
    dfa = module.DFA(list(range(42)), 0, [41])
    dfa.add_edge(0, 1, module.And(module.Atom("a"), module.Neg(module.Atom("b"))))
    for state in range(1, 41):
        dfa.add_edge(state, 0, module.Atom("b"))
        dfa.add_edge(state, state + 1, module.Neg(module.Atom("b")))
    return dfa


def ours(properties: str, obs_type: str | None = None, label_fn: Callable | None = label_fn, env=Trivial) -> gym.Env:
    return ms.attach(env(), ms.compile(f"labels a, b, c {properties}"), label_fn, obs_type)


def masa_dfa(env: gym.Env, label_fn: Callable = label_fn) -> gym.Env:
    return ConstraintMonitor(LTLSafetyEnv(LabelledEnv(env, label_fn), dfa=deadline_dfa(ltl), obs_type="dict"))


def masa_budget(env: gym.Env, label_fn: Callable = label_fn) -> gym.Env:
    return ConstraintMonitor(CumulativeCostEnv(LabelledEnv(env, label_fn), cost_fn=cost_fn, budget=250.0))


def stepping(env: gym.Env, steps: int = STEPS) -> Callable[[], None]:
    def run() -> None:
        step = env.step
        for _ in range(steps // EPISODE):
            env.reset()
            for _ in range(EPISODE):
                step(0)

    return run


def main() -> None:
    make = {"label_fn": label_fn, "env_id": "Trivial-v0", "max_episode_steps": EPISODE}
    pairs = {
        "DFA, dict observation / MASA": (ours(RULE, "dict"), masa_dfa(Trivial())),
        "budget / MASA": (ours(BUDGET), masa_budget(Trivial())),
        "DFA / MASA, ready-made label sets": (ours(RULE, "dict", ready_made), masa_dfa(Trivial(), ready_made)),
        "budget / MASA, ready-made label sets": (ours(BUDGET, None, ready_made), masa_budget(Trivial(), ready_made)),
        "no monitor at all / MASA's budget": (Unmonitored(Trivial()), masa_budget(Trivial())),
        "DFA / MASA, with an inner info": (ours(RULE, "dict", env=Informative), masa_dfa(Informative())),
        "budget / MASA, with an inner info": (ours(BUDGET, env=Informative), masa_budget(Informative())),
        "budget, labels from info / MASA": (ours(BUDGET, None, None, Informative), masa_budget(Informative())),
        "five properties / one": (ours(FIVE), ours(RULE)),
        "five rules / one, dict observation": (ours(FIVE_RULES, "dict"), ours(RULE, "dict")),
        "four rules and a budget / one, dict": (ours(FIVE, "dict"), ours(RULE, "dict")),
        "make_env, DFA / MASA": (
            ms.make_env(constraint="ltl_safety", dfa=deadline_dfa(ms), obs_type="dict", **make),
            RewardMonitor(masa_dfa(TimeLimit(Trivial(), EPISODE))),
        ),
        "make_env, budget / MASA": (
            ms.make_env(constraint="cmdp", cost_fn=cost_fn, budget=250.0, **make),
            RewardMonitor(masa_budget(TimeLimit(Trivial(), EPISODE))),
        ),
        "four defined labels / label_fn": (
            ms.attach(Trivial(ROWS), ms.compile(f"{DEFINED} {OF_FOUR}")),
            ms.attach(Trivial(ROWS), ms.compile(f"labels a, b, c, d {OF_FOUR}"), four_labels),
        ),
    }
    print(f"{'':38}{'first ns':>10}{'second ns':>10}{'first/second':>14}{'second/first':>14}")
    for name, (first, second) in pairs.items():
        bare = type(first.unwrapped)()
        times = best_times({"bare": stepping(bare), "first": stepping(first), "second": stepping(second)}, 15)
        a, b = ((times[side] - times["bare"]) / STEPS * 1e9 for side in ("first", "second"))
        print(f"{name:38}{a:10.0f}{b:10.0f}{a / b:14.2f}{b / a:14.2f}")
    env = ours(f"{FIVE} budget w: sum(c, window=100) <= 90", "dict")
    for total, steps in (("one", 1_000_000), ("ten", 9_000_000)):
        stepping(env, steps)()
        print(f"peak memory after {total} million steps: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss} kB")


if __name__ == "__main__":
    main()
