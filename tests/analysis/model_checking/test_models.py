"""Rewards, missing actions, labels on steps, and models that are read from a simulator."""

import copy
import random
import runpy
from functools import partial
from itertools import product
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import spec_of
from scipy.sparse import eye_array

import masa_spec as ms
from masa_spec.learning import Shield


def sparse_model(seed, size):
    """Mostly forward moves, so that it has many components. Each state has some of three actions."""
    rng, moves = np.random.default_rng(seed), np.zeros((3, size, size))
    for action, state in product(range(3), range(size)):
        targets = np.clip(state + rng.integers(-2, 6, rng.integers(1, 4)), 0, size - 1)
        np.add.at(moves[action, state], targets, rng.dirichlet(np.ones(len(targets))))
    available = rng.random((size, 3)) < seed % 3 / 3
    available[np.arange(size), rng.integers(3, size=size)] = True
    return moves, {name: rng.random(size) < 0.06 for name in "ab"}, available


@pytest.mark.parametrize("seed", range(12))
def test_missing_actions_and_many_components(seed):
    """A policy is found without the search by components, so its probability checks that search too."""
    moves, labels, available = sparse_model(seed, 150)
    model = ms.Model(list(moves * available.T[..., None]), labels, available=available)
    padded = ms.Model(
        list(np.where(available.T[..., None], moves, moves[available.argmax(axis=1), range(150)])), labels
    )
    paths = "!a U b", "G !a", "!a U<=25 b", "G (a -> F<=2 b)"
    for query, path in product(("Pmin", "Pmax"), paths):
        spec = spec_of(f"pctl p: {query}=? [ {path} ]")
        result = ms.verify(spec, model)["p"]
        for other in (ms.verify(spec, padded)["p"], ms.verify(spec, model, result.policy)["p"]):
            assert result.values == pytest.approx(other.values, rel=1e-6, abs=0)
            assert ((result.values == 1) == (other.values == 1)).all()
    assert len(model.rows.targets) == (moves * available.T[..., None] > 0).sum()


def test_a_long_way_into_a_small_hard_component():
    """A line of 5000 states leads to three, among which a policy can move for ever or leave with a third."""
    size = 5005
    line = eye_array(size, k=1).tolil()
    line[5002], line[5003], line[5004] = (np.arange(size) == state for state in (5000, 5003, 5004))
    leaving = line.copy()
    leaving[5002, [5000, 5003, 5004]] = 0, 1 / 3, 2 / 3
    model = ms.Model([line, leaving], {"a": np.arange(size) == 5003})
    high, low = ms.verify(spec_of("pctl p: Pmax=? [ F a ]  pctl q: Pmin=? [ F a ]"), model).values()
    assert high.lower <= 1 / 3 <= high.upper < high.lower + 1e-7 and low.upper == 0


SWAP, A = [np.eye(2), np.eye(2)[::-1]], {"a": np.array([False, True])}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ms.Model(SWAP, A, rewards=[1, 2]), r"float\[2, 2\]"),
        (lambda: ms.Model(SWAP, A, rewards=[[0, 0], [np.nan, 0]]), "state 1 and action 0 is nan"),
        (lambda: ms.Model(SWAP, A, available=[[True, True], [False, False]]), "state 1 has no available action"),
        (
            lambda: ms.verify(spec_of("safety p: never a"), ms.Model(SWAP, A, available=np.eye(2) > 0), [1, 1]),
            "available",
        ),
        (lambda: ms.verify(ms.compile("safety p: never (reward < 0)"), ms.Model(SWAP, A)), "pass `rewards=`"),
        (lambda: ms.verify(ms.compile("safety p: never truncated"), ms.Model(SWAP, A)), "reads more than"),
        (lambda: ms.solve(spec_of("safety p: never a"), ms.Model(SWAP, A)), "pass `rewards=`"),
        (
            lambda: ms.solve(
                ms.compile("safety p: never obs == 5"),
                ms.Model.from_env(gym.wrappers.ClipReward(gym.make("Taxi"), 0, 1)),
            ),
            "leave out what ClipReward does",
        ),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ms.MasaError, match=words):
        call()


def test_expected_totals_with_no_horizon():
    """Action 0 ends the episode half of the time, and action 1 stays where it is."""
    model = ms.Model([[[0.5, 0.5], [0, 1]], np.eye(2)], A, terminal=[False, True], rewards=[[3, -1], [9, 9]])
    spec = spec_of("budget e: E[sum(!a)] <= 2.5  budget d: E[sum(!a, discount=0.5)] <= 2.5  budget z: E[sum(a)] <= 1.5")
    found = [(r.expected_cost, r.worst, r.holds) for r in ms.verify(spec, model).values()]
    assert found == [(2, np.inf, False), (pytest.approx(4 / 3), 2, True), (0, 1, True)]
    assert ms.verify(spec, model).expected_return is None and ms.verify(spec, model, [0, 0]).holds
    cases = [([0, 0], {}), ([1, 1], {}), ([1, 1], {"discount": 0.75}), ([0, 0], {"horizon": 2})]
    assert [ms.verify(spec, model, policy, **own).expected_return for policy, own in cases] == [6, -np.inf, -4, 4.5]
    swinging = ms.verify(spec_of("budget e: E[sum(2 * a - 1)] <= 5"), ms.Model(SWAP[1:], A))["e"]
    assert swinging.holds is None and "needs a horizon" in swinging.note


class Table(gym.Env):
    """A random toy-text table, in which the same move can pay differently."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)
    initial_state_distrib = np.eye(4)[0]

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.P = {
            s: {
                a: [
                    (p, t, rng.integers(-1, 2), t == 3)
                    for p, t in zip((0.25, 0.75), rng.integers(4, size=2), strict=True)
                ]
                for a in range(2)
            }
            for s in range(4)
        }


@pytest.mark.parametrize(
    "text",
    [
        "safety p: always (reward >= 0)",
        "safety p: G (action == 1 -> F<=2 reward > 0)",
        "label still = action == 0  label moving = action != 0  task p: F (!still & obs != 1) & G (still | moving)",
        "task p: reward < 1 U terminated",
        "signal r = reward  pctl p: Pmin=? [ sum(r) <= 0 ]",
        "pctl p: Pmin=? [ sum(action == 0 | reward < 0) <= 1 ]",
        "signal c = reward * action + obs  label end = terminated  budget p: E[sum(c + end, discount=0.5)] <= 1",
    ],
)
def test_labels_on_steps_against_a_monitor_on_every_path(text):
    spec = ms.compile(text)

    def least(table, monitor, state):
        if monitor.ended:
            return monitor["p"].value if "budget" in text else float(monitor["p"].satisfied == ("pctl" in text))
        totals = [0, 0]
        for action in range(2):
            for chance, target, reward, ends in table[state][action]:
                twin = monitor.copy()
                twin.observe(target, {}, action, reward, ends, monitor.position == 2)
                totals[action] += chance * least(table, twin, target)
        return min(totals)

    for seed in range(8):
        model, monitor = ms.Model.from_env(env := Table(seed)), spec.monitor()
        monitor.observe(0)
        result = ms.verify(spec, model, horizon=3)["p"]
        assert result.values.shape == (4,) and result.values[0] == pytest.approx(least(env.P, monitor, 0))
        if result.policy is not None:
            assert ms.verify(spec, model, result.policy, 3)["p"].values == pytest.approx(result.values)


def test_the_cliff_and_illegal_moves_can_be_named():
    cliff = ms.compile("label fell = reward == -100  pctl p: Pmax=? [ !fell U terminated ]  pctl q: Pmin=? [ X fell ]")
    model = ms.Model.from_env("CliffWalkingSlippery-v1")
    best = ms.verify(cliff.select("p"), model)["p"]
    assert best.probability == 1 == ms.verify(cliff.select("p"), model, best.policy)["p"].probability
    assert ms.verify(cliff, model, np.zeros(48, int))["q"].probability == pytest.approx(1 / 3)  # the same state, or not
    nested = ms.compile(
        "pctl p: Pmax=? [ F P>0 [ X (reward == -100) ] ]  pctl q: Pmax=? [ F (action == 1 & P<=0 [ X terminated ]) ]"
    )
    assert [r.probability for r in ms.verify(nested, model).values()] == [0, 1]
    for name, rule in (("CliffWalkingSlippery-v1", "never (reward == -100)"), ("Taxi", "always (reward > -10)")):
        make = partial(ms.attach, spec=ms.compile(f"safety p: {rule}"))
        assert ms.evaluate(None, lambda: make(gym.make(name)), episodes=3, max_steps=100)["p"].holds is False  # noqa: B023
        assert ms.evaluate(None, lambda: Shield(make(gym.make(name))), episodes=20, max_steps=100)["p"].holds  # noqa: B023


def test_a_shield_keeps_a_budget_on_a_signal_and_masks_missing_actions():
    spec = ms.compile("signal loss = -reward  budget p: sum(loss) <= 150")
    env = Shield(ms.attach(gym.make("CliffWalking-v1", max_episode_steps=10), spec))
    env.reset()
    assert [env.step(1)[1] for _ in range(3)] == [-100, -1, -1]
    table = ms.Model.from_env("CliffWalking-v1")
    model = ms.Model(
        [*map(table.matrix, range(4))], {}, 36, table.terminal, table.rewards, np.tile(np.arange(4) < 3, (48, 1))
    )
    env = Shield(
        ms.attach(gym.make("CliffWalking-v1"), ms.compile("safety p: never reward < -1 safety q: never obs == 0")),
        model,
    )
    assert env.reset()[1]["action_mask"].tolist() == [True, False, True, False] and env.step(3)[4]["shield_replaced"]


class MasaLike(gym.Env):
    """Laid out as MASA's tabular environments are. Action 1 moves on half of the time, and costs 1."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, dense):
        self.has_transition_matrix, self.has_successor_states_dict, self._start_state = dense, not dense, 0
        self.matrix = np.stack([np.eye(3), [[0.5, 0, 0], [0.5, 0.5, 0], [0, 0.5, 1]]], axis=2)

    def get_transition_matrix(self):
        return self.matrix

    def get_successor_states_dict(self):
        return dict.fromkeys(range(3), (0, 1, 2)), {(s, a): self.matrix[:, s, a] for s in range(3) for a in range(2)}

    def step(self, action):
        self._state = self.np_random.choice(3, p=self.matrix[:, self._state, action])
        return self._state, 10 * (self._state == 2) - action, self._state == 2, False, {}


@pytest.mark.parametrize("dense", [True, False])
def test_masas_tables(dense):
    model = ms.Model.from_env(env := MasaLike(dense), lambda state: {"a"} if state == 2 else set())
    assert model.terminal.tolist() == [False, False, True] and model.rewards.tolist() == [[0, -1], [0, 4], [0, 0]]
    assert ms.solve(spec_of("task t: F a"), model).value == pytest.approx(6) and not hasattr(env, "_state")


class Corridor(gym.Env):
    """Shows a picture. Action 0 turns round and 1 walks; cell 0 is lava, and cell 4 the goal."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (5,)), gym.spaces.Discrete(2)

    def __init__(self, slips=lambda env: False, tiring=0):
        self.slips, self.tiring = slips, tiring

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.facing, self.steps = 1, -1, 0
        return self.picture(), {"labels": set()}

    def picture(self):
        return np.eye(5, dtype=np.float32)[self.cell] * self.facing

    def step(self, action):
        self.facing *= 1 if action else -1
        self.cell, self.steps = self.cell + action * self.facing * (not self.slips(self)), self.steps + 1
        labels = {"a"} if self.cell == 0 else set()
        return self.picture(), -1 - self.tiring * self.steps, self.cell in (0, 4), False, {"labels": labels}


def place(env):
    return env.unwrapped.cell, env.unwrapped.facing


def test_exploring_and_a_shield_on_pictures():
    env = gym.wrappers.TimeLimit(Corridor(), 30)
    model, spec = ms.Model.explore(env, state_fn=place), spec_of("safety p: never a  task t: F obs[4] > 0")
    best = ms.solve(spec, model)
    assert (model.num_states, model.horizon, best.value) == (8, 30, -4) and not hasattr(env.unwrapped, "cell")
    attached = ms.attach(env, spec)
    assert ms.evaluate(None, lambda: attached, best.player(attached), episodes=2).mean_return == -4
    assert ms.evaluate(None, lambda: Shield(attached, model), episodes=50)["p"].holds
    with pytest.raises(ms.UsageError, match="never came to the state"):
        Shield(attached, model, state_fn=lambda env: (9, 9)).reset()
    numbered = ms.Model([*map(model.matrix, range(2))], model.labels, terminal=model.terminal)
    numbers = {key: number for (key, _), number in model.state_numbers.items()}
    attached = ms.attach(env, spec_of("safety p: never a"))
    with pytest.raises(ms.UsageError, match="pass a `state_fn`"):
        Shield(attached, numbered)
    shield = Shield(attached, numbered, state_fn=lambda env: numbers[place(env)])
    assert shield.reset()[1]["action_mask"].tolist() == [True, False]


def test_a_shielded_random_agent_keeps_out_of_minigrids_lava():
    pytest.importorskip("minigrid")
    lava = SimpleNamespace(**runpy.run_path("benchmarks/lava.py"))
    model = ms.Model.explore(lava.layout(), lava.labels, state_fn=lava.state)
    shielded = Shield(ms.attach(lava.layout(), lava.SPEC, lava.labels), model)
    assert lava.episodes_in_lava(shielded, 10) == 0 < lava.episodes_in_lava(lava.layout(), 10)


def test_exploring_gives_the_table():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    model = ms.Model.explore(lake, state_fn=lambda env: env.unwrapped.s)
    spec = ms.compile("safety p: never obs == 9")
    assert ms.solve(spec, model, 0.9).value == pytest.approx(ms.solve(spec, ms.Model.from_env(lake), 0.9).value)


class Uncopied(Corridor):
    def __deepcopy__(self, memo):
        twin = copy.copy(self)
        twin.reset()
        return twin


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        (Corridor(lambda env: env.np_random.random() < 1e-9), {}, "draws random numbers"),
        (Corridor(lambda env: random.random() < 1e-9), {}, "draws random numbers"),
        (Corridor(), {"state_fn": lambda env: env.cell}, "leaves out something"),
        (Corridor(lambda env: env.steps > 1), {}, "leaves out something"),
        (Corridor(), {"label_fn": lambda action: {"a"} if action else set()}, "different labels"),
        (Corridor(), {"state_fn": lambda env: [env.cell]}, "hashable"),
        (Corridor(), {"max_states": 7}, "over 7 states"),
        (Corridor(tiring=1), {}, "rewards depend on more"),
        (Uncopied(), {}, "in another state"),
        ("Pendulum-v1", {}, "Discrete"),
    ],
)
def test_what_exploring_refuses(env, options, words):
    with pytest.raises(ms.UsageError, match=words):
        ms.solve(spec_of("safety p: never a"), ms.Model.explore(env, **{"state_fn": place} | options))


SHARED = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (lambda env: env.place == 2, "truncates the episode at position 2"),
        (lambda env: SHARED.random() > 2, "draws random numbers"),
        (lambda env: env.action_space.sample() > 2, "draws random numbers"),
    ],
)
def test_exploring_refuses_steps_that_a_table_would_not_show(cut, message):
    class Corridor(gym.Env):
        def __init__(self):
            self.action_space, self.observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(6)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return 0, {}

        def step(self, action):
            self.place += action
            return self.place, 0.0, self.place == 5, bool(cut(self)), {}

    with pytest.raises(ms.UsageError, match=message):
        ms.Model.explore(Corridor(), state_fn=lambda env: env.place)


def test_a_player_stops_at_the_horizon_that_was_solved_for():
    spec = ms.compile("safety p: never obs == 15")
    env = ms.attach(gym.make("FrozenLake-v1"), spec)
    play = ms.solve(spec, ms.Model.from_env("FrozenLake-v1"), horizon=1).player(env)
    env.step(play(env.reset(seed=0)[0]))
    with pytest.raises(ms.UsageError, match="past the 1 steps"):
        play()
