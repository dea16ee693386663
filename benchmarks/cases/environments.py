"""What each wrapper adds to a step."""

from functools import partial

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

import masa_spec as ms
from masa_spec import wrappers

from .workloads import EPISODE, RULES, Job, Replay, case, defining, installed, label_fn, names, spec, stepping

gym.register("Replay-v0", Replay)


def attached(count: int, labels: int = 20, **options) -> Job:
    return stepping(ms.attach(Replay(), spec(count, labels), label_fn(labels), **options), Replay())


def beside_masa(count: int, shown: int) -> Job:
    """MASA has one constraint to an environment, so it gets one automaton for all the labels to keep off."""
    ours = ms.attach(
        Replay(),
        ms.compile(f"labels {', '.join(names(count))}, ... safety p: never ({' | '.join(names(count))})"),
        label_fn(shown),
        "dict",
    )
    if not (ltl := installed("masa.common.ltl")):
        return stepping(ours, Replay())
    dfa, guards = ltl.DFA([0, 1], 0, [1]), list(map(ltl.Atom, names(count)))
    while guards[1:]:
        guards = [*guards[2:], ltl.Or(*guards[:2])]
    dfa.add_edge(0, 1, guards[0])
    return stepping(ours, Replay(), masa_env("ltl_safety", "LTLSafetyEnv", label_fn(shown), dfa=dfa, obs_type="dict"))


def masa_env(module: str, kind: str, labels, limit: bool = False, **options):
    if not (theirs := installed("masa.common.wrappers")):
        return None
    env = installed("masa.common.labelled_env").LabelledEnv(
        theirs.TimeLimit(Replay(), EPISODE) if limit else Replay(), labels
    )
    env = theirs.ConstraintMonitor(getattr(installed(f"masa.common.constraints.{module}"), kind)(env, **options))
    return theirs.RewardMonitor(env) if limit else env


def made(constraint: str, kind: str, options: dict, labels: int) -> Job:
    ours = ms.make_env("Replay-v0", constraint, EPISODE, label_fn=label_fn(labels), **options)
    return stepping(ours, Replay(), masa_env(constraint, kind, label_fn(labels), limit=True, **options))


def vectors(width: int) -> Replay:
    return Replay(
        np.random.default_rng(0).normal(size=(997, width)).astype(np.float32), gym.spaces.Box(-9, 9, (width,))
    )


def dicts(width: int) -> Replay:
    inner = vectors(width)
    space = gym.spaces.Dict(joints=inner.observation_space, room=gym.spaces.Discrete(7))
    return Replay([{"joints": row, "room": i % 7} for i, row in enumerate(inner.observations)], space)


def images(pixels: int) -> Replay:
    frames = np.random.default_rng(0).integers(256, size=(31, pixels // 100, 100, 3), dtype=np.uint8)
    return Replay(frames, gym.spaces.Box(0, 255, frames.shape[1:], np.uint8))


def seeing(make, compiled: ms.Spec, size: int, obs_type: str | None) -> Job:
    return stepping(ms.attach(make(size), compiled, obs_type=obs_type), make(size))


def on_images(pixels: int, label: str) -> Job:
    return seeing(images, ms.compile(f"label lit = {label}  safety p: G (lit -> F<=9 !lit)"), pixels, "dict")


def helper(name: str, make, size: int) -> Job:
    """MASA's wrappers of the same name."""
    theirs = installed("masa.common.wrappers")
    return stepping(getattr(wrappers, name)(make(size)), make(size), theirs and getattr(theirs, name)(make(size)))


def listed(normalised: bool, size: int) -> Job:
    def stack(module):
        envs = module.VecWrapper([vectors(8) for _ in range(size)])
        return module.VecNormWrapper(envs) if normalised else envs

    theirs = installed("masa.common.wrappers")
    return stepping(stack(wrappers), None, theirs and stack(theirs), [0] * size)


def vector(make, compiled: ms.Spec, size: int, **options) -> Job:
    def run(envs):
        envs.reset(seed=0)
        return lambda: [envs.step(actions) and None for _ in range(100)]

    actions = np.zeros(size, int)
    return Job(run(ms.attach(make(size), compiled, **options)), None, 100, run(make(size)))


class Crowd(ParallelEnv):
    def __init__(self, size: int) -> None:
        self.possible_agents, self.at = list(range(size)), 0

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.at, never = self.at + 1, dict.fromkeys(self.agents, False)
        obs = {agent: (self.at + 31 * agent) % 9973 for agent in self.agents}
        return obs, dict.fromkeys(self.agents, 0.0), never, never, {agent: {} for agent in self.agents}


def synchronous(size: int):
    return gym.vector.SyncVectorEnv([Replay] * size)


def cost(labels) -> float:
    return 1.0 if "x0" in labels else 0.0


case("attach", 20, "properties", lambda n: partial(ms.attach, Replay(), spec(n), label_fn(), "dict"))
case("attached step", 1, "properties", partial(attached, labels=3))
case("attached step", 20, "properties", attached)
case("attached step, one rule", 3, "labels", lambda n: beside_masa(n, n), "MASA")
case("attached step, 5000 new undeclared labels", 3, "labels", partial(beside_masa, shown=5000), "MASA")
case("attached step, dict", 20, "properties", partial(attached, obs_type="dict"))
case("attached step, box and penalty", 20, "properties", partial(attached, obs_type="box", penalty=1))
case(
    "attached step, discrete",
    1,
    "properties",
    lambda n: stepping(ms.attach(Replay(), spec(n, kinds=RULES), label_fn(), "discrete"), Replay()),
)
case("attached step, defined labels", 50, "labels", lambda n: seeing(vectors, defining(n), n, None))
case("attached step, a dict made a box", 50, "numbers", lambda n: seeing(dicts, defining(5, "obs.joints"), n, "box"))
case("attached step, one pixel of an image", 7000, "pixels", partial(on_images, label="obs[3][4][0] > 128"))
case("attached step, a whole image", 7000, "pixels", partial(on_images, label="max(obs) > 254 & sum(obs) > 9"))
case("vector step, synchronous", 8, "members", lambda n: vector(synchronous, spec(5), n, label_fn=label_fn()))
case(
    "vector step, 8 members",
    20,
    "properties",
    lambda n: vector(synchronous, spec(n), 8, label_fn=label_fn(), obs_type="dict"),
)
case(
    "vector step, native",
    400,
    "members",
    lambda n: vector(partial(gym.make_vec, "CartPole-v1"), defining(4), n, obs_type="box"),
)
case("PettingZoo step", 2, "agents", lambda n: stepping(ms.attach(Crowd(n), spec(5), label_fn()), Crowd(n), action={}))
for constraint, kind, options in (
    ("cmdp", "CumulativeCostEnv", {"cost_fn": cost, "budget": 25.0}),
    ("prob", "ProbabilisticSafetyEnv", {"cost_fn": cost, "alpha": 0.1}),
    ("pctl", "PCTLEnv", {"cost_fn": cost, "alpha": 0.1}),
    ("reach_avoid", "ReachAvoidEnv", {"avoid_label": "x0", "reach_label": "x1"}),
):
    case(f"make_env step, {constraint}", 50, "labels", partial(made, constraint, kind, options), "MASA")
case(
    "LabelledEnv step",
    50,
    "labels",
    lambda n: stepping(
        ms.LabelledEnv(Replay(), label_fn(n)),
        Replay(),
        (masa := installed("masa.common.labelled_env")) and masa.LabelledEnv(Replay(), label_fn(n)),
    ),
    "MASA",
)
case("OneHotObsWrapper step", 81, "states", partial(helper, "OneHotObsWrapper", lambda n: Replay(range(n))), "MASA")
case(
    "FlattenDictObsWrapper step",
    50,
    "numbers",
    partial(helper, "FlattenDictObsWrapper", lambda n: wrappers.OneHotObsWrapper(dicts(n))),
    "MASA",
)
case("NormWrapper step", 50, "numbers", partial(helper, "NormWrapper", vectors), "MASA")
case("VecWrapper step", 2, "members", partial(listed, False), "MASA")
case("VecNormWrapper step", 2, "members", partial(listed, True), "MASA")
