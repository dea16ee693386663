import json
import runpy
from fractions import Fraction
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from helpers import run, spec_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array, vstack

import masa_spec as ms
from masa_spec.analysis.model_checking import certified_bounds
from masa_spec.analysis.model_checking import topological as layers


def random_model(seed, size=6, actions=2, terminal=False):
    rng = np.random.default_rng(seed)
    matrices = rng.integers(1, 4, (actions, size, size)) * (rng.random((actions, size, size)) < 1.2 / size)
    for matrix in matrices:
        matrix[np.arange(size), rng.integers(size, size=size)] += 1
    labels = {name: rng.random(size) < 0.3 for name in "abc"}
    ends = (rng.random(size) < 0.2 * terminal) & (np.arange(size) > 0)
    return ms.Model([csr_array(m / m.sum(axis=1, keepdims=True)) for m in matrices], labels, terminal=ends)


def until_in_a_chain(chain, left, right):
    """By linear algebra, once the states that cannot get there are known."""
    able = right.copy()
    for _ in range(len(chain)):
        able |= left & (chain @ able > 0)
    free = able & ~right
    values = right.astype(float)
    values[free] = np.linalg.solve(np.eye(free.sum()) - chain[free][:, free], chain[free] @ right)
    return values


def assert_bounds(result, exact):
    assert result.lower - 1e-12 <= exact[0] <= result.upper + 1e-12 and result.upper - result.lower <= 1e-6
    assert np.allclose(result.values, exact, rtol=0, atol=1e-6)


@given(st.integers(0, 10**6))
def test_until_against_every_policy(seed):
    model = random_model(seed)
    dense, left, right = np.stack([model.matrix(a).toarray() for a in range(2)]), ~model.labels["a"], model.labels["b"]

    def under(policy):
        return until_in_a_chain(dense[policy, np.arange(6)], left, right)

    every = np.array([under(np.array(policy)) for policy in product(range(2), repeat=6)])
    results = ms.verify(
        spec_of("pctl low: Pmin=? [ !a U b ] pctl high: Pmax=? [ !a U b ] pctl no: Pmax=? [ a R !b ]"), model
    )
    assert_bounds(results["no"], 1 - every.min(axis=0))
    for name, exact in (("low", every.min(axis=0)), ("high", every.max(axis=0))):
        assert_bounds(results[name], exact)
        assert_bounds(results[name], under(results[name].policy))
        assert ((results[name].values == 0) == (exact < 1e-12)).all()
        assert ((results[name].values == 1) == (exact > 1 - 1e-12)).all()


def over_histories(model, spec, steps, score, best):
    """The optimum by a monitor on every path, where the policy sees the whole history."""
    dense = [model.matrix(a).toarray() for a in range(model.num_actions)]

    def arrive(monitor, state, left):
        monitor, last = monitor.copy(), not left or model.terminal[state]
        labels = {name for name, column in model.labels.items() if column[state]}
        monitor.step(labels, last=last, terminated=model.terminal[state])
        if last:
            return score(monitor[spec.names[-1]])
        later = {t: arrive(monitor, t, left - 1) for t in np.flatnonzero(sum(m[state] for m in dense))}
        return best(sum(m[state, t] * value for t, value in later.items()) for m in dense)

    return [arrive(spec.monitor(), state, steps) for state in range(model.num_states)]


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    "statement",
    [
        "pctl p: Pmin=? [ G<=2 (a -> X (b | Y c)) ]",
        "safety p: G (a -> F<=2 b)",
        "recovering safety p: G (a -> X b) & G !c",
        "safety p: G (a -> F<=2 b) & G (c -> !G<=2 !b)",  # whose state does not show what termination owes
        "recovering safety r: G (a -> F<=2 b) budget p: sum(2 * r + c) <= 1",
        "task p: G (a -> F b) & F c",
        "budget p: sum(a - 0.5 * b, discount=0.9) <= 1",
        "recovering safety r: G (a -> X b) budget p: sum(2 * r + c) <= 1",
    ],
)
def test_finite_episodes_against_a_monitor_on_every_path(statement, tiled, monkeypatch):
    monkeypatch.setattr(layers, "_WORTH_TILING", 0 if tiled else 1000)
    for seed in range(4):
        model, spec = (
            random_model(seed, 120 if tiled and seed == 0 else 5, terminal="pctl" not in statement),
            spec_of(statement),
        )
        result, budget = ms.verify(spec, model, horizon=3)["p"], "budget" in statement

        def score(status, budget=budget):
            return status.value if budget else float(status.satisfied == ("pctl" in statement))

        assert_bounds(result, over_histories(model, spec, 3, score, min))
        assert "pctl" in statement or result.worst == pytest.approx(over_histories(model, spec, 3, score, max)[0])


def grid(side, hazards):
    rng, states = np.random.default_rng(side), np.arange(side * side)
    row, column = np.divmod(states, side)
    moves = [
        np.clip(row + d, 0, side - 1) * side + np.clip(column + r, 0, side - 1)
        for d, r in ((0, 1), (1, 0), (0, -1), (-1, 0))
    ]
    steps = [csr_array((np.ones(len(states)), (states, move)), shape=(len(states),) * 2) for move in moves]
    labels = {"a": (rng.random(len(states)) < hazards) & (states > 0), "b": states == states[-1]}
    return ms.Model([0.8 * step + 0.05 * sum(steps) for step in steps], labels)


@pytest.mark.parametrize(("hazards", "block"), [(0.01, 10**6), (0.15, 10**6), (0.05, 200)])
def test_a_slippery_grid_against_linear_programming(hazards, block, monkeypatch):
    monkeypatch.setattr(certified_bounds, "_BLOCK", block)
    monkeypatch.setattr(certified_bounds, "_ROUNDS_WORTH_A_SOLVE", 3)
    model, spec = grid(24, hazards), spec_of("pctl p: Pmax=? [ !a U b ] pctl q: Pmax=? [ !a U<=3000 b ]")
    goal, decided = model.labels["b"], model.labels["a"] | model.labels["b"]
    rows = vstack([(model.matrix(a) - eye_array(576)).tocsr()[~decided] for a in range(4)])
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    exact = linprog(np.ones(576), rows, np.zeros(rows.shape[0]), bounds=np.c_[goal, goal | ~decided], options=tight).x
    results = ms.verify(spec, model)
    assert np.allclose(results["p"].values, exact, rtol=0, atol=1e-6) and results["p"].upper - results["p"].lower < 1e-6
    assert results["p"].lower - 1e-4 < results["q"].lower <= results["p"].upper
    assert ms.verify(spec, model, results["p"].policy)["p"].upper >= results["p"].lower


@pytest.mark.parametrize("seed", range(6))
def test_plateaus_with_places_to_stay_for_ever(seed):
    slippery_grid = runpy.run_path("benchmarks/grids.py")["slippery_grid"]
    spec = ms.compile("labels hazard, goal pctl p: Pmax=? [ !hazard U goal ]")
    result = ms.verify(spec, ms.Model(*slippery_grid(90, "sideways", 0.14, seed)))["p"]
    assert result.upper - result.lower <= 1e-6


@pytest.mark.parametrize("length", [10, 22, 80])
def test_a_chain_that_fools_value_iteration(length):
    """From the middle, each arm must be walked with no slip: it takes 2^length steps, and the answer is 0.7."""
    size, matrix = 2 * length + 1, np.zeros((2 * length + 1,) * 2)
    matrix[0, [1, length + 1]] = 0.7, 0.3
    for state in range(1, size):
        matrix[state, [state] if state % length == 0 else [0, state + 1]] = 1 if state % length == 0 else 0.5
    result = ms.verify(spec_of("pctl p: P>=0.69999 [ F a ]"), ms.Model([matrix], {"a": np.arange(size) == length}))["p"]
    assert result.lower <= 0.7 <= result.upper < result.lower + 1e-6 and result.holds


def test_almost_sure_is_not_sure():
    model = ms.Model([np.array([[1, 1e-20], [0, 1]])], {"a": np.array([False, True])})
    spec = spec_of(
        "pctl p: P>=1 [ G<=3 !a ] pctl q: P>0 [ F<=3 a ] pctl r: P>=1 [ F a ] safety s: G<=3 !a pctl t: P>=1 [ X true ]"
    )
    assert [result.holds for result in ms.verify(spec, model).values()] == [False, True, True, False, True]


def test_nested_bounds_and_those_too_close_to_call():
    chain = np.array([[0, 0.2, 0.8, 0, 0], [0, 0, 0, 0.9, 0.1], [0, 0, 0, 0.5, 0.5], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
    model = ms.Model([chain], {"a": np.arange(5) == 3})
    text = (
        "pctl p: P=? [ X P>0.6 [ X a ] ] pctl q: P=? [ X !P<0.6 [ F a ] ] pctl r: P>0.5 [ X (P>=0.5 [ F a ] <-> true) ]"
    )
    p, q, r = ms.verify(spec_of(text), model).values()
    assert (p.probability, q.probability, r.lower, r.upper) == pytest.approx((0.2, 0.2, 0.2, 1))
    assert r.holds is None and "too close" in r.note


def test_toy_text_tables():
    lake = ms.verify("examples/frozen_lake.masa", ms.Model.from_env("FrozenLake-v1"), horizon=np.inf)
    assert lake["crossing"].lower <= Fraction(14, 17) <= lake["crossing"].upper
    assert (lake["dry"].probability, lake["dry"].worst, lake["dry"].holds) == (0, 1, False)
    taxi = gym.make("Taxi")

    def label_fn(state):
        *_, passenger, destination = taxi.unwrapped.decode(state)
        return {"a"} if passenger == destination else set()

    model = ms.Model.from_env(taxi, label_fn)
    results = ms.verify(
        spec_of("pctl p: Pmax=? [ F<=18 a ] pctl q: Pmax=? [ F<=17 a ] pctl r: Pmax=? [ F (a & X !a) ]"), model
    )
    assert (model.initial > 0).sum() == 300 and results["p"].probability == 1 > results["q"].probability > 0.9
    assert results["r"].probability == 0  # the table itself would drive on after the delivery


def test_a_policy_with_memory_does_as_promised():
    spec = ms.compile("labels purple, green, blue, ... pctl p: Pmax=? [ !blue U<=14 (purple & (F<=5 green)) ]")
    result = ms.verify(spec, ms.Model.from_env("colour_grid_world"))["p"]

    def make():
        return ms.attach(gym.make("masa_spec/ColourGridWorld-v0", max_episode_steps=20), spec, obs_type="dict")

    low, high = ms.evaluate(None, make, lambda obs: result.policy[obs["automaton"], obs["orig"]], episodes=600)[
        "p"
    ].interval
    assert 0.8 < low < result.probability < high


def test_intervals_from_episodes_cover_the_exact_value():
    spec = ms.compile("labels blue, ... pctl p: P>=0.5 [ G<=4 !blue ] budget e: E[sum(blue)] <= 1")
    exact = ms.verify(spec, ms.Model.from_env("colour_grid_world"), np.full(81, 2), horizon=4)
    options = {"policy": lambda obs: 2, "episodes": 30, "confidence": 0.8, "max_steps": 4}
    reports = [ms.evaluate(spec, "colour_grid_world", seed=seed, **options) for seed in range(100)]
    covered = [r["p"].interval[0] <= exact["p"].probability <= r["p"].interval[1] for r in reports]
    assert 80 <= sum(covered) < 100
    assert sum(r["e"].value_interval[0] <= exact["e"].expected_cost <= r["e"].value_interval[1] for r in reports) >= 80


STAY, A = np.eye(2), {"a": np.array([False, True])}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ms.Model([STAY, np.array([[1, 0], [0.5, 0.4]])], A), "state 1 and action 1 sum to 0.9"),
        (lambda: ms.Model([np.array([[1.5, -0.5], [0, 1]])], A), "state 0 and action 0 include -0.5"),
        (lambda: ms.Model([STAY * np.nan], A), "state 0 and action 0"),
        (lambda: ms.Model(csr_array(STAY), A), "list"),
        (lambda: ms.Model([STAY, np.eye(3)], A), "action 1"),
        (lambda: ms.Model([STAY], {"a": [1]}), r"bool\[2\]"),
        (lambda: ms.Model([STAY], A, initial=2), "initial"),
        (lambda: ms.Model.from_env("CartPole-v1"), "no table"),
        (lambda: ms.verify(spec_of("pctl p: P=? [ F a ]"), ms.Model([STAY] * 2, A)), "Pmin"),
        (lambda: ms.verify(spec_of("safety p: never b"), ms.Model([STAY], A)), "no label `b`"),
        (lambda: ms.verify(spec_of("assume !a safety p: never a"), ms.Model([STAY], A)), "state 1.*assume"),
        (lambda: ms.verify(spec_of("safety p: never a"), ms.Model([STAY], A), [0, 1]), "action 1 in state 1"),
        (lambda: ms.verify(spec_of("safety p: never a"), ms.Model([STAY], A), [[1.0], [0.5]]), "state 1"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ms.MasaError, match=words):
        call()


def test_what_cannot_be_told_is_not_established():
    model = ms.Model([np.full((2, 2), 0.5)], A)
    spec = spec_of("budget each: sum(a) <= 2 budget mean: E[sum(a)] <= 2 task t: G !a")
    assert [result.holds for result in ms.verify(spec, model).values()] == [
        False,
        False,
        None,
    ]  # the totals are infinite
    assert [result.holds for result in ms.verify(spec, model, horizon=3).values()] == [None, True, False]


def test_command_line():
    result = run("verify", "examples/frozen_lake.masa", "--env", "FrozenLake-v1", "--json", "--values")
    crossing = json.loads(result.stdout)["properties"]["crossing"]
    assert (result.exit_code, crossing["probability"], len(crossing["values"])) == (1, pytest.approx(14 / 17), 16)
    assert run("verify", "examples/cartpole.masa", "--env", "FrozenLake-v1").exit_code == 2


def test_a_policy_may_see_the_automata():
    spec = ms.compile("labels purple, blue, ... safety p: never blue  pctl q: Pmax=? [ F<=20 (purple & F<=9 blue) ]")
    model, alone = ms.Model.from_env("colour_grid_world"), spec.select("q")
    best = ms.verify(alone, model)["q"]
    assert best.policy.ndim == 2
    for policy in (best.policy, best.policy.ravel(), np.eye(5)[best.policy]):
        assert ms.verify(alone, model, policy)["q"].values == pytest.approx(best.values, abs=1e-9)
    both = ms.verify(spec, model, np.repeat(best.policy, 2, axis=0))  # the first property is the lowest digit
    assert both["q"].probability == pytest.approx(best.probability) and both["p"].probability >= best.probability
    with pytest.raises(ms.UsageError, match="to see the automata's"):
        ms.verify(spec, model, best.policy)
