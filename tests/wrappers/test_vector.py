"""A vector environment with a spec behaves as if each of its members had been wrapped."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from helpers import Script, spec_of

import masa_spec as ms
from masa_spec.runtime.batch.batch_labelling import row_of

RULES = """label far = obs.x[0] > 0.8 | info.wind > 0.9  signal effort = action + info.get("bonus", 0.5)
    safety s: G (a -> F<=2 !a)  recovering safety r: G (far -> O<=1 b)  task t: F (b & X c)  task u: G !far"""
BUDGETS = "budget w: sum(r + 0.5 * a, window=3) <= 1.5  budget e: mean(effort) <= 1"


class Wander(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(x=gym.spaces.Box(0, 1, (2,)), n=gym.spaces.Discrete(3, start=1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe({})

    def step(self, action):
        obs, info = self.observe({"wind": self.np_random.choice([0, 0, 0, 1]).item() and 0.95, "cost": 0.25})
        ends = self.np_random.random(2) < 0.1
        return obs, 1.0, bool(ends[0]), bool(ends[1]), info | ({"bonus": 1.0} if action else {})

    def observe(self, info):
        labels = {name for name in "abc" if self.np_random.random() < 0.4}
        return {"x": self.np_random.random(2, np.float32), "n": self.np_random.integers(1, 4)}, info | {
            "labels": labels
        }


def assert_same(ours, theirs, spec):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key, value in theirs.items():
            if key == "labels":
                assert [set(np.array(spec.labels)[row]) for row in ours[key]] == [set(labels or ()) for labels in value]
            elif key != "wind":  # which Gymnasium itself rounds to a whole number
                assert_same(ours[key], value, spec)
    elif isinstance(theirs, tuple) or (isinstance(theirs, np.ndarray) and theirs.dtype == object):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, spec)
    else:
        assert (ours is None and theirs is None) or (np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs))


def check_against_wrapped_members(kind, mode, make, spec, steps=120, **options):
    ours = ms.attach(kind([make] * 3, autoreset_mode=mode), spec, **options)
    theirs = SyncVectorEnv([lambda: ms.attach(make(), spec, **options)] * 3, autoreset_mode=mode)
    assert (ours.observation_space, ours.single_observation_space) == (
        theirs.observation_space,
        theirs.single_observation_space,
    )
    rng, results = np.random.default_rng(0), [(ours.reset(seed=1), theirs.reset(seed=1))]
    for step in range(steps):
        actions = rng.integers(2, size=3)
        results.append((ours.step(actions), theirs.step(actions)))
        done = (results[-1][0][2] | results[-1][0][3]) & (mode is AutoresetMode.DISABLED)
        if (mask := done | (rng.random(3) < 0.3) & (step % 7 == 0)).any():
            results.append((ours.reset(options={"reset_mask": mask}), theirs.reset(options={"reset_mask": mask})))
    for mine, other in results:  # only now, since nothing that was handed out may change
        assert mine[0] in ours.observation_space
        assert_same(mine, other, spec)
    ours.close()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"obs_type": "dict", "penalty": 2, "task_reward": 3, "cost": ["s", "w", "t"]},
        {"obs_type": "box", "terminate_on_violation": True, "penalty": {"t": 1, "e": 2}, "task_reward": {"u": 1}},
        {"terminate_on_success": ["t"], "terminate_on_violation": ["r"], "task_reward": 1},
        {"label_fn": lambda obs, info, action: {"a"} if action == 1 and obs["n"] > 1 else info["labels"] - {"a"}},
    ],
    ids=lambda options: ",".join(options),
)
def test_sync(mode, options):
    check_against_wrapped_members(SyncVectorEnv, mode, Wander, spec_of(f"{RULES} {BUDGETS}"), **options)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_async(mode):
    kind, spec = partial(AsyncVectorEnv, context="spawn"), spec_of(f"{RULES} {BUDGETS}")
    check_against_wrapped_members(kind, mode, Wander, spec, 50, obs_type="dict", terminate_on_violation=True)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_discrete_observations(mode):
    spec = spec_of("safety s: G (a -> X b) task t: F b & F c")
    check_against_wrapped_members(
        SyncVectorEnv, mode, lambda: Script("a", "b", "a", "c"), spec, 20, obs_type="discrete"
    )


@pytest.mark.parametrize("count", [5, 200])
def test_native(count):
    spec = ms.compile("""labels left  label tilted = abs(obs[2]) > 0.1 | sqrt(max(obs[-1], 0)) / 2 > 0.6
        safety s: G (tilted -> F<=3 !tilted)  budget b: sum(left) <= 9""")
    env = ms.attach(gym.make_vec("CartPole-v1", count), spec, batch_label_fn=lambda obs: {"left": obs[:, 0] < 0})
    episodes, ended, rng = [[row] for row in env.reset(seed=0)[0]], 0, np.random.default_rng(0)
    for _ in range(40):
        obs, _, terminated, truncated, infos = env.step(rng.integers(2, size=count))
        for i, episode in enumerate(episodes):
            episode.append(obs[i])
            if terminated[i] or truncated[i]:
                trace = [spec.labels_of(row) | ({"left"} if row[0] < 0 else set()) for row in episode]
                result = spec.run(trace, terminated=terminated[i])
                for name, fields in row_of(infos, i)["episode_spec"].items():
                    assert (fields["satisfied"], fields["cum_cost"]) == (result[name].satisfied, result[name].cum_cost)
                    assert env.monitor[name].verdict[i] == result[name].verdict
                episodes[i], ended = [], ended + 1
    assert ended >= count
    twin, actions = copy.deepcopy(env), np.ones(count, int)
    assert np.array_equal(twin.step(actions)[4]["violated"], env.step(actions)[4]["violated"])
    with pytest.raises(ms.UsageError, match="native"):
        env.reset(options={"reset_mask": np.arange(count) == 0})
    with pytest.raises(ms.UsageError, match="native"):
        ms.attach(gym.make_vec("CartPole-v1", count), spec, terminate_on_violation=True)
    env.unwrapped.state[2, 3] = np.nan
    env.unwrapped.prev_done[3] = False
    with pytest.raises(ms.LabelError, match=r"NaN \(in environment 3\)"):
        env.step(actions)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(actions)


def two(*labels, mode=AutoresetMode.NEXT_STEP, **extra):
    return SyncVectorEnv([lambda: Script("", ""), lambda: Script(*labels, **extra)], autoreset_mode=mode)


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        (two("", "x"), {}, r"not declared.*environment 1"),
        (two("", "ab"), {}, r"atmostone.*environment 1"),
        (two("", ""), {"label_fn": lambda obs: "a"}, "bare string"),
        (two("", ""), {"batch_label_fn": lambda obs: {"a": obs > 0}}, "no array is given for `b`, `c`"),
        (two("", ""), {"batch_label_fn": lambda obs: dict.fromkeys("abc", obs)}, "bool array"),
        (two("", ""), {"batch_label_fn": lambda obs: obs > 0}, "mapping"),
        (two("", "", mode=AutoresetMode.SAME_STEP), {"label_fn": lambda obs, env: ()}, "cannot be given `env`"),
        (two("", "", mode=AutoresetMode.DISABLED), {}, "environment 0 has finished"),
        (gym.make_vec("CartPole-v1", 2), {}, "nothing supplies"),
        (gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", 2)), {"label_fn": len}, "attach first"),
    ],
)
def test_mistakes(env, options, words):
    with pytest.raises(ms.MasaError, match=words):
        env = ms.attach(env, spec_of("assume atmostone(a, b) safety p: never c"), **options)
        env.reset()
        for _ in range(2):
            env.step(np.zeros(2, int))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_wrappers_inside_the_members_are_checked(mode):
    inner, clipping = (
        ms.compile("label paid = reward > 0.9 safety p: never paid"),
        partial(gym.wrappers.ClipReward, max_reward=0.5),
    )
    options = {"vector_kwargs": {"context": "spawn"}} if mode == "async" else {}
    env = gym.make_vec("CartPole-v1", 1, mode, wrappers=[partial(ms.attach, spec=inner), clipping], **options)
    for spec, words in ((inner, "ClipReward"), (spec_of("safety p: never a"), "would never hold")):
        with pytest.raises(ms.UsageError, match=words):
            ms.attach(env, spec)
    env.close()


def test_a_field_that_only_some_environments_give_is_missing():
    env = ms.attach(two("", "", speed=3), ms.compile("label fast = info.speed > 1 safety p: never fast"))
    assert env.reset()[1]["violated"].tolist() == [False, True]
    with pytest.raises(ms.LabelError, match=r"missing \(in environment 0\)"):
        env.step(np.zeros(2, int))
