"""`solve` against linear programs over occupancy measures, which share no code with it."""

import json
import runpy

import gymnasium as gym
import numpy as np
import pytest
from helpers import run, spec_of
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array, kron

import masa_spec as ms

TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def generated(seed, size=7, actions=3, leak=0.1):
    """State 0 is the start, and the last state is terminal. Every action ends the episode with at least `leak`."""
    rng = np.random.default_rng(seed)
    moves = rng.random((actions, size, size)) * (rng.random((actions, size, size)) < 1.3 / size)
    for matrix in moves:
        matrix[np.arange(size), rng.integers(size, size=size)] += 0.5
    moves *= (1 - leak) / moves.sum(axis=2, keepdims=True)
    moves[..., -1] += leak
    labels = {name: np.isin(np.arange(size), [i + 1, rng.integers(1, size)]) for i, name in enumerate("abc")}
    available = rng.random((size, actions)) < 0.8
    available[np.arange(size), rng.integers(actions, size=size)] = True
    return list(moves), labels, 0, np.arange(size) == size - 1, rng.normal(size=(size, actions)), available


def by_occupancy(spec, arguments, discount=1.0, horizon=None):
    """The variables are how often each action is taken in each pair of a monitor's state and the model's."""
    moves, labels, _, terminal, rewards, available = arguments
    limits = {name: float(spec[name].allowed_failures or 0) for name in spec.names if name not in spec.budgeted}
    limits |= {name: spec[name].limit for name in spec.expectations}
    wanted = [name for name in limits if spec[name].asks_for_failures]  # under `P<=`
    limits |= {name: float(spec[name].bound.limit) - 1 for name in wanted}
    signs = np.array([-1 if name in wanted else 1 for name in limits])

    def arrive(before, state):
        """The monitor and what it charges, which is 1 for a new violation."""
        monitor, is_last = before.copy(), terminal[state] or before.position + 1 == horizon
        monitor.step({name for name in labels if labels[name][state]}, last=is_last, terminated=terminal[state])
        failed = monitor.violated_at.keys() - before.violated_at.keys()
        weights = {
            name: spec[name].aggregate.discount ** monitor.position if horizon else 1 for name in spec.expectations
        }
        return monitor, signs * np.array(
            [monitor.costs[n] * weights[n] if n in weights else n in failed for n in limits], float
        )

    first, at_start = arrive(spec.monitor(), 0)
    waiting, numbers, flows, gains, costs = [(first, 0)], {}, [], [], []
    carried = 1 if horizon else discount
    for here, (monitor, state) in enumerate(waiting):
        for action in np.flatnonzero(available[state]):
            flows.append((1, here, len(gains)))
            costs.append(np.zeros(len(limits)))
            for target in np.flatnonzero(chances := moves[action][state]):
                after, charged = arrive(monitor, target)
                costs[-1] += carried * chances[target] * charged
                if not after.ended:
                    key = after.key(), target, horizon and after.position
                    if numbers.setdefault(key, len(waiting)) == len(waiting):
                        waiting.append((after, target))
                    flows.append((-carried * chances[target], numbers[key], len(gains)))
            gains.append(rewards[state, action] * (discount**monitor.position if horizon else 1))
    data, *where = zip(*flows, strict=True)
    room, start = np.array(list(limits.values())) - at_start, np.arange(len(waiting)) == 0
    best = linprog(np.negative(gains), np.transpose(costs), room, csr_array((data, where)), start, options=TIGHT)
    return -best.fun if best.success else None


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("pctl p: P>=0.6 [ G !a ]", {}),
        ("pctl p: P>=0.4 [ F a ]  pctl q: P<=0.55 [ F b ]  budget e: E[sum(c)] <= 1.3", {}),
        ("safety s: never (a & Y a)  budget e: E[sum(b - 0.5 * c)] <= 0.3", {}),
        ("recovering safety r: G (a -> F<=2 b)  budget e: E[sum(r)] <= 0.2", {}),
        ("pctl p: P>=0.7 [ sum(a) <= 1 ]  budget s: sum(b, window=2) <= 1", {}),
        ("pctl p: P<=0.8 [ sum(a) <= 1 ]", {}),
        ("budget e: E[sum(a, discount=0.9)] <= 0.6  safety s: never (b & Y b)", {"discount": 0.9}),
        ("pctl p: P>=0.6 [ G<=4 !a ]  budget e: E[sum(b, discount=0.5)] <= 0.3", {"discount": 0.9, "horizon": 5}),
        ("task t: G (a -> F b)  pctl p: P>=0.4 [ mean(c) <= 0.2 ]", {"horizon": 4}),
        ("safety s: G (a -> F<=3 b)  budget e: E[sum(c)] <= 0.9", {"horizon": 5}),
    ],
)
def test_against_a_linear_program(text, options):
    spec, solved = spec_of(text), 0
    for seed in range(12):
        arguments = generated(seed, leak=0 if "horizon" in options and seed % 2 else 0.1)
        model, expected = ms.Model(*arguments), by_occupancy(spec, arguments, **options)
        if not all((column & model.entered).any() for column in model.labels.values()):
            continue
        if expected is None:
            with pytest.raises(ms.NoSafePolicyError, match="no policy can keep"):
                ms.solve(spec, model, **options)
            continue
        best, solved = ms.solve(spec, model, **options), solved + 1
        checked = ms.verify(spec, model, best.policy, **options)
        assert best.value == pytest.approx(expected, abs=1e-6)
        assert checked.expected_return == pytest.approx(best.value, abs=1e-9)
        for name in set(spec.names) - spec.budgeted.keys():
            assert checked[name].holds is best[name].holds is not False
            assert checked[name].holds or "window" in text
    assert solved >= 3


@pytest.mark.parametrize("path", ["G !a", "G<=4 !a"])
def test_a_discounted_return_under_a_bound_that_is_not_discounted(path):
    """Half of the episodes end at each step, so 30 steps are as good as all."""
    for seed in range(3):
        arguments = generated(seed, leak=0.5)
        arguments[1]["a"] = np.isin(np.arange(7), [1, 2])
        model = ms.Model(*arguments)
        low, high = (
            r.probability
            for r in ms.verify(spec_of(f"pctl p: Pmin=? [ {path} ] pctl q: Pmax=? [ {path} ]"), model).values()
        )
        spec = spec_of(f"pctl p: P>={0.1 * low + 0.9 * high} [ {path} ]")
        best = ms.solve(spec, model, discount=0.7)
        assert best.value == pytest.approx(by_occupancy(spec, arguments, 0.7, 30), abs=1e-6) and best["p"].holds


def test_a_slippery_grid():
    transitions, labels = runpy.run_path("benchmarks/grids.py")["slippery_grid"](14, "any way", 0.1)
    ended = labels["goal"] | labels["hazard"]
    rewards = np.column_stack([100 * (matrix @ labels["goal"]) - 1 for matrix in transitions])
    risks = np.column_stack([matrix @ labels["hazard"] for matrix in transitions])
    model = ms.Model(transitions, labels, 0, ended, rewards)
    flows = (kron(eye_array(196), np.ones((1, 4))) - model.stacked().T).tocsr()[~ended][:, np.repeat(~ended, 4)]
    least = 1 - ms.verify(ms.compile("labels hazard, goal pctl p: Pmax=? [ !hazard U goal ]"), model)["p"].probability
    limit, start = 1.0001 * least, np.arange(flows.shape[0]) == 0
    exact = linprog(-rewards[~ended].ravel(), [risks[~ended].ravel()], [limit], flows, start, options=TIGHT)
    best = ms.solve(ms.compile(f"labels hazard, goal pctl p: P<={limit} [ F hazard ]"), model)
    assert best.value == pytest.approx(-exact.fun, rel=1e-6) and exact.ineqlin.marginals[0] < 0
    assert best["p"].holds and best["p"].probability == pytest.approx(limit)


def test_a_safest_policy_that_earns_next_to_nothing():
    transitions, labels = runpy.run_path("benchmarks/grids.py")["slippery_grid"](50, "any way", 0.1, 1)
    rewards = np.column_stack([matrix @ labels["goal"] for matrix in transitions])
    model = ms.Model(transitions, labels, 0, labels["goal"] | labels["hazard"], rewards)
    best = ms.solve(ms.compile("labels goal, hazard  budget p: E[sum(hazard, discount=0.99)] <= 0.02"), model, 0.99)
    assert best.holds and best["p"].expected_cost == pytest.approx(0.02) and best.value > 0.01


LAKE = "label hole = obs == 5 | obs == 7 | obs == 11 | obs == 12 "


def play(best, env, episodes):
    """The mean return, and the share of episodes with a violation."""
    player, rng, totals = best.player(env), np.random.default_rng(0), np.zeros(2)
    for seed in range(episodes):
        (obs, _), ended = env.reset(seed=seed), False
        while not ended:
            obs, reward, terminated, truncated, info = env.step(player(obs, rng))
            totals[0], ended = totals[0] + reward, terminated or truncated
        totals[1] += info["violated"]
    return totals / episodes


@pytest.mark.parametrize("text", ["pctl p: P>=0.9 [ G !hole ]", "pctl p: P>=0.9 [ sum(action == 3) <= 2 ]"])
def test_the_policy_can_be_played(text):
    spec, lake = ms.compile(LAKE + text), gym.make("FrozenLake-v1", max_episode_steps=30)
    best = ms.solve(spec, ms.Model.from_env(lake))
    assert play(best, ms.attach(lake, spec), 500) == pytest.approx([best.value, 1 - best["p"].probability], abs=0.05)


def test_a_policy_that_stays_for_ever_in_some_episodes():
    """The top row is safe, and leaving it reaches the goal with 14/17. Only a coin at the start gets both."""
    spec, model = ms.compile(LAKE + "pctl p: P>=0.9 [ G !hole ]"), ms.Model.from_env("FrozenLake-v1")
    best = ms.solve(spec, model, horizon=np.inf)
    checked = ms.verify(spec, model, best.policy, np.inf)
    assert best.value == pytest.approx(0.1 * 14 / 3) == checked.expected_return and checked.holds
    env = ms.attach(gym.make("FrozenLake-v1", max_episode_steps=300), spec)
    assert play(best, env, 150) == pytest.approx([best.value, 0.1], abs=0.1)
    with pytest.raises(ms.UsageError, match="the Spec and the Model that were solved"):
        ms.verify(spec, ms.Model.from_env("FrozenLake-v1"), best.policy)


def test_the_array_is_by_the_states_that_attach_shows():
    spec = ms.compile(
        "pctl q: Pmax=? [ F obs == 0 ]  safety s: never (reward < -1)  task t: F (obs == 5 & F terminated)"
    )
    best = ms.solve(spec, ms.Model.from_env("CliffWalking-v1"))
    env = ms.attach(gym.make("CliffWalking-v1"), spec, obs_type="discrete")
    (obs, _), policy, total, ended = env.reset(), best.policy.reshape(-1, 4), 0, False
    while not ended:
        obs, reward, ended, _, info = env.step(policy[obs].argmax())
        total += reward
    assert total == best.value == -17 and info["episode_spec"]["t"]["satisfied"] and best["s"].holds


def one_state(rewards, **labels):
    """Action i leads to state i."""
    moves = [np.tile(row, (2, 1)) for row in np.eye(2)]
    return ms.Model(moves, {name: np.array(own) for name, own in labels.items()}, rewards=np.tile(rewards, (2, 1)))


def test_a_bound_that_can_only_just_be_met():
    coin = ms.Model([np.full((2, 2), 0.5), [[0, 1], [0, 1]]], {"a": [False, True]}, rewards=[[0, 1], [0, 1]])
    assert ms.solve(spec_of("pctl p: P>=0.5 [ X !a ]"), coin, horizon=2).value == pytest.approx(1)
    with pytest.raises(ms.NoSafePolicyError, match=r"fails with probability 0\.5, where less than 0\.5 is allowed"):
        ms.solve(spec_of("pctl p: P>0.5 [ X !a ]"), coin, horizon=2)


@pytest.mark.parametrize(
    ("text", "rewards", "options", "words"),
    [
        ("safety p: never a", [1, 0], {}, "gaining"),
        ("safety p: never a", [-1, 0], {}, "gaining or losing for ever"),
        ("safety p: never a", [0, 0], {"discount": 0}, "discount=0"),
        ("safety p: always a", [0, 0], {}, "`p` can fail"),
        ("budget p: E[sum(1)] <= 5", [0, 0], {}, "grow for ever"),
        ("budget p: E[mean(a)] <= 0.5", [0, 0], {}, "of a `sum`"),
        ("budget p: mean(a) <= 0.5", [0, 0], {}, "needs a horizon"),
        ("pctl p: P>=0.5 [ X P>0.5 [ F a ] ]", [0, 0], {}, "nested"),
        ("safety p: never b", [0, 0], {}, "`b` holds in no state"),
        ("safety p: never a", [0, 0], {"horizon": 10**9}, "shorter horizon"),
    ],
)
def test_what_it_refuses(text, rewards, options, words):
    with pytest.raises(ms.UsageError, match=words):
        ms.solve(spec_of(text), one_state(rewards, a=[False, True], b=[False, False]), **options)


def test_a_player_must_see_every_step():
    spec = ms.compile(LAKE + "safety p: never hole")
    best, env = ms.solve(spec, ms.Model.from_env("FrozenLake-v1")), ms.attach(gym.make("FrozenLake-v1"), spec)
    player = best.player(env)
    env.reset(seed=0)
    env.step(player())
    env.step(3)
    with pytest.raises(ms.UsageError, match="exactly once"):
        player()
    with pytest.raises(ms.UsageError, match="the spec that was solved"):
        best.player(gym.make("FrozenLake-v1"))


def test_command_line(tmp_path):
    (file := tmp_path / "lake.masa").write_text(LAKE + "const least = 0.9  pctl p: P>=least [ G !hole ]")
    result = run("solve", file, "--env", "FrozenLake-v1", "--json", "--save", tmp_path / "policy.npy")
    report, policy = json.loads(result.stdout), np.load(tmp_path / "policy.npy")
    checked = ms.verify(file, ms.Model.from_env("FrozenLake-v1"), policy)
    assert (result.exit_code, report["properties"]["p"]["probability"]) == (0, pytest.approx(0.9))
    assert checked.holds and checked.expected_return == pytest.approx(report["value"])
    file.write_text(LAKE + "pctl p: P>=0.9 [ F obs == 15 ]")
    result = run("solve", file, "--env", "FrozenLake-v1")
    assert result.exit_code == 1 and "fails with probability 0.176471" in result.stdout
