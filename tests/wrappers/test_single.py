import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import Script, play, spec_of

import masa_spec as ms
from masa_spec.envs import colour_grid_world

SPEC = spec_of("safety s: G (a -> X b) task t: F c budget w: sum(0.5 * a) <= 2")


def column(steps, key):
    return [step[4][key] for step in steps]


def test_info():
    steps = play(ms.attach(Script("a", "", "b", cost=7, mine=1), SPEC))
    assert steps[0][4] == {
        **{"labels": {"a"}, "cost": 0.5, "costs": {"s": 0, "t": 0, "w": 0.5}, "violated": False},
        **{"env_cost": 7, "mine": 1},
    }
    assert (column(steps, "cost"), column(steps, "violated")) == ([0.5, 1, 1], [False, True, True])
    assert ["episode_spec" in step[4] for step in steps] == [False, False, True]
    assert steps[-1][4]["episode_spec"] == {
        "s": {"satisfied": False, "cum_cost": 1, "violated_at": 1},
        "t": {"satisfied": False, "cum_cost": 1, "violated_at": 2},
        "w": {"satisfied": True, "cum_cost": 0.5, "violated_at": -1},
    }


class Quiet(Script):
    def info(self):
        return {}


class SixValues(Quiet):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward, 2.0, *rest


def test_infos_are_never_shared_and_stay_violated():
    steps = play(ms.attach(Quiet(*"12345"), SPEC, lambda obs: {"a"} if obs == 0 else set()))
    assert column(steps, "violated") == [False, True, True, True, True]
    steps[2][4]["costs"]["s"] = steps[2][4]["cost"] = 9
    assert (steps[3][4]["costs"]["s"], steps[3][4]["cost"]) == (0, 0)


def test_a_six_value_step_keeps_its_cost():
    steps = play(ms.attach(SixValues(*"123"), ms.compile("signal hit = info.cost budget p: sum(0.5 * hit) <= 1")))
    assert (column(steps[1:], "env_cost"), column(steps, "cost")) == ([2, 2], [0, 1, 1])
    assert steps[-1][4]["episode_spec"]["p"]["violated_at"] == 2


def test_label_sources():
    def label_fn(obs, info, action, env):
        return ["a"] if (obs, env.t, action, info["mine"]) == (1, 1, 0, 5) else []

    mixed = spec_of("label late = obs >= 2 safety p: never (late & b)")
    assert column(play(ms.attach(Script("c", "", "", mine=5), mixed, label_fn)), "labels") == [set(), {"a"}, {"late"}]
    assert column(play(ms.attach(Script("c", "", "b"), mixed)), "labels") == [{"c"}, set(), {"b", "late"}]
    defined = ms.compile("label late = truncated safety p: never late")
    assert column(play(ms.attach(Script("x", "y"), defined)), "labels") == [set(), {"late"}]
    with pytest.raises(ms.LabelError, match="nothing supplies them"):
        ms.attach(Quiet("", ""), SPEC).reset()
    with pytest.raises(ms.LabelError, match="defined in the spec"):
        ms.attach(Quiet("", ""), mixed, lambda obs: {"late"}).reset()


@pytest.mark.parametrize("bad", ["a", None, {"aa"}, ZeroDivisionError])
def test_after_a_failed_step_the_episode_cannot_go_on(bad):
    env = ms.attach(Quiet(*"1234"), SPEC, lambda obs: set() if obs != 1 else 1 / 0 if bad is ZeroDivisionError else bad)
    env.reset()
    with pytest.raises((ms.LabelError, ZeroDivisionError)):
        env.step(0)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_no_step_before_reset_or_after_the_end():
    env = ms.attach(Script("", ""), SPEC)
    for _ in range(2):
        with pytest.raises(ms.MasaError, match="reset"):
            env.step(0)
        play(env)


def test_dict_observation():
    steps = play(ms.attach(Script("a", "ac", "b"), SPEC, obs_type="dict"))
    assert [(s[0]["orig"], *s[0]["automaton"], *s[0]["budget"]) for s in steps] == [
        (0, 1, 0, 0.75),
        (1, 2, 1, 0.5),
        (2, 2, 1, 0.5),
    ]
    drifting = spec_of("budget m: mean(a) <= 0.5 budget w: sum(a, window=2) <= 0")
    steps = play(ms.attach(Script("a", "", "", ""), drifting, obs_type="dict"))
    assert np.allclose([s[0]["budget"] for s in steps], [[-1, -1], [0, -1], [1 / 3, 0], [0.5, 0]])
    assert "automaton" not in steps[0][0]
    inner = ms.attach(Script("", "a"), SPEC.select("s"), obs_type="dict")
    assert play(ms.attach(inner, SPEC.select("w"), obs_type="dict"))[1][0] == {
        "orig": 1,
        "automaton": 1,
        "budget": 0.75,
    }
    with pytest.raises(ms.UsageError, match="overwrite"):
        ms.attach(inner, SPEC, obs_type="dict")


def test_box_and_discrete_observations():
    box = play(ms.attach(Script("", "ac"), SPEC, obs_type="box"))[1][0]
    assert (box.dtype, box[:100].argmax(), list(box[100:])) == (np.float32, 1, [0, 1, 0, 0, 1, 0.75])
    env = ms.attach(Script("", "ac"), SPEC.select("s", "t"), obs_type="discrete")
    assert (play(env)[1][0], env.observation_space.n) == (100 * (1 + 3 * 1) + 1, 600)


@pytest.mark.parametrize(
    ("options", "rewards", "terminated"),
    [
        ({"penalty": 2}, [-2, 0, 1, 1], False),
        ({"penalty": 2, "cost": ["s"]}, [-1, 1, 1, 1], False),
        ({"penalty": {"w": 4}}, [-1, -1, 1, 1], False),
        ({"task_reward": 5}, [1, 1, 6, 1], False),
        ({"terminate_on_violation": True, "penalty": {"t": 10}}, [-9], True),
        ({"terminate_on_violation": ["w"]}, [1, 1, 1, 1], False),
        ({"terminate_on_success": True, "task_reward": {"t": 2}}, [1, 1, 3], True),
    ],
)
def test_options(options, rewards, terminated):
    steps = play(ms.attach(Script("a", "", "a", "bc", ""), SPEC, **options))
    assert ([step[1] for step in steps[1:]], steps[-1][2]) == (rewards, terminated)
    assert "episode_spec" in steps[-1][4]


def test_what_is_decided_at_reset_or_only_at_the_end():
    steps = play(ms.attach(Script("c", "", ""), SPEC, task_reward=5, terminate_on_success=True))
    assert [step[1:3] for step in steps[1:]] == [(6, True)]
    assert play(ms.attach(Script("a", "a"), spec_of("task t: G a"), task_reward=5))[-1][1] == 6
    counted = spec_of("recovering safety r: never a budget w: sum(r) <= 1")
    assert len(play(ms.attach(Script("", "a", "a", "", ""), counted, terminate_on_violation=True))) == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalti": 1}, "did you mean `penalty`"),
        ({"penalty": {"x": 1}}, "no property"),
        ({"penalty": float("nan")}, "finite"),
        ({"penalty": -1}, "subtracted"),
        ({"terminate_on_violation": {"s": False}}, "list of property names"),
        ({"label_fn": lambda obs, reward: ()}, "may also name"),
        ({"cost": ["ss"]}, "did you mean `s`"),
        ({"task_reward": {"s": 1}}, "not a `task`"),
        ({"obs_type": "Dict"}, "did you mean `dict`"),
        ({"obs_type": "discrete"}, "budget"),
        ({"label_fn": "a"}, "not a function"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ms.MasaError, match=words):
        ms.attach(Script(), SPEC, **options)


def test_stacked_specs_hide_nothing_from_each_other():
    defining = ms.compile("label late = obs > 0 safety p: never late")
    with pytest.raises(ms.UsageError, match="`a` would never hold"):
        ms.attach(ms.attach(Script("", "a"), defining), SPEC)
    with pytest.raises(ms.UsageError, match="attach first"):
        ms.attach(ms.attach(Script("", "a"), SPEC.select("s"), obs_type="discrete"), defining)
    stacked = ms.attach(ms.attach(Script("a", "", ""), SPEC.select("s")), SPEC.select("w"))
    assert column(play(stacked), "violated") == [False, True, True]


def test_normalised_readings_are_refused():
    normalised = gym.wrappers.TimeLimit(gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), 9)
    for spec, label_fn in ((ms.compile("label a = obs[0] > 1 safety p: never a"), None), (SPEC, lambda obs: set())):
        with pytest.raises(ms.UsageError, match="attach first"):
            ms.attach(normalised, spec, label_fn)
    assert len(play(ms.attach(normalised, ms.compile("label a = action == 1 safety p: never a")))) > 1


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("obs_type", [None, "dict", "box"])
@pytest.mark.parametrize(
    ("name", "path"), [("masa_spec/ColourGridWorld-v0", "tour"), ("masa_spec/ContCartPole-v0", "cartpole")]
)
def test_gymnasium_accepts_the_wrapper_and_it_copies_mid_episode(name, path, obs_type):
    env = ms.attach(gym.make(name, max_episode_steps=12), f"examples/{path}.masa", obs_type=obs_type, penalty=1)
    check_env(env)
    env.reset(seed=1)
    actions = [env.action_space.sample() * 0 + (2 if "Grid" in name else 0) for _ in range(12)]
    env.step(actions[0])
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    for action in actions[1:]:
        step = env.step(action)
        assert step[0] in env.observation_space
        assert all(gym.utils.env_checker.data_equivalence(twin.step(action), step) for twin in twins)
    assert gym.make(env.spec).masa_spec.names == env.masa_spec.names


def test_a_copy_gives_label_fn_its_own_environment():
    spec = ms.load("examples/tour.masa")
    env = ms.attach(
        colour_grid_world.ColourGridWorld(0.0), spec, lambda obs, env: colour_grid_world.label_fn(env.state)
    )
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    assert [twin.step(2)[4]["violated"] for _ in range(4)] == [False, False, False, True]


def test_one_spec_serves_every_obs_type_at_once():
    spec = spec_of("safety p: never a  safety q: never b")
    seen = [play(ms.attach(Script([], ["b"]), spec, obs_type=kind))[-1][0] for kind in ("dict", "discrete", "box")]
    assert (seen[0]["automaton"].tolist(), seen[1], seen[2][100:].tolist()) == ([0, 1], 201, [1, 0, 0, 1])


def test_it_copies_whatever_the_inner_info_held():
    env = ms.attach(Script([], [], []), spec_of("safety p: never a"))
    env.env.info = lambda: {"labels": {"b": 1}.keys()}
    env.reset(), env.step(0)
    assert copy.deepcopy(env).step(0)[4]["labels"] == {"b"}
