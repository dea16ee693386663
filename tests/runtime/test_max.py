"""`max(c)` in every tool, against values worked out by hand."""

import json
import math
from typing import NamedTuple

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Buttons, Script, as_rows, play, run, spec_of
from hypothesis import find
from pettingzoo import ParallelEnv
from scipy.sparse import csr_array

import masa_spec as ms
from masa_spec import testing
from masa_spec.learning import Counterfactuals, Lagrangian, Shield


class Case(NamedTuple):
    cost: str
    bound: str
    trace: list[str]
    costs: list[float]
    values: list[float]
    violated_at: int | None

    @property
    def spec(self):
        return spec_of(f"budget p: max({self.cost}) {self.bound} budget e: E[max({self.cost})] {self.bound}")

    @property
    def labels(self):
        return list(map(set, self.trace))

    @property
    def shares(self):
        limit = float(self.bound.split()[1])
        return pytest.approx([(limit - value) / (abs(limit) or 1) for value in self.values])


CASES = {
    "the sum is over": Case("a + 2 * b", "<= 2", ["", "a", "b", "a"], [0, 1, 2, 1], [0, 1, 2, 2], None),
    "position 0": Case("a + 2 * b", "< 2", ["b", "", "a"], [2, 0, 1], [2, 2, 2], 0),
    "all negative": Case("a + 2 * b - 4", "<= -2", ["", "b", "a"], [-4, -2, -3], [-4, -2, -2], None),
    "zero after negative": Case("-a - b", "< 0", ["ab", "a", "", "a"], [-2, -1, 0, -1], [-2, -1, 0, 0], 2),
    "the sum is under": Case("a - 5 * b", "<= 0.5", ["b", "a", "b"], [-5, 1, -5], [-5, 1, 1], 1),
    "decimals": Case("0.1 * a + 0.2 * b + c", "<= 0.3", ["a", "ab", "b"], [0.1, 0.3, 0.2], [0.1, 0.3, 0.3], None),
    "strict": Case("0.1 * a + 0.7 * b", "< 0.8", ["b", "ab", ""], [0.7, 0.8, 0], [0.7, 0.8, 0.8], 1),
    "thirds": Case("-a / 3 - b", "<= -0.34", ["b", "a", "b"], [-1, -1 / 3, -1], [-1, -1 / 3, -1 / 3], 1),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


def at(case, position=math.inf):
    """`violated_at` after a position, as arrays have it."""
    return case.violated_at if case.violated_at is not None and case.violated_at <= position else -1


@every_case
def test_one_episode(case):
    spec = case.spec
    monitor = spec.monitor()
    assert (monitor["p"].value, monitor["p"].satisfied) == (0, True)
    for t, labels in enumerate(case.labels):
        monitor.step(labels)
        status = monitor["p"]
        assert (status.cost, status.value, monitor["e"].value) == (case.costs[t], case.values[t], case.values[t])
        assert status.cum_cost == pytest.approx(sum(case.costs[: t + 1]))
        assert status.verdict is (ms.Verdict.PENDING if at(case, t) < 0 else ms.Verdict.VIOLATED)
    assert spec.run(case.labels)["p"].violated_at == case.violated_at
    assert testing.reference(spec, case.labels) == {"p": case.violated_at is None, "e": True}


@every_case
def test_batches_and_logs(case, tmp_path):
    spec, size = case.spec, len(case.trace)
    result = spec.run_batch(np.tile(as_rows(spec, case.labels), (size, 1, 1)), np.arange(size) + 1)["p"]
    assert result.value.tolist() == case.values
    assert result.violated_at.tolist() == [at(case, t) for t in range(size)]
    rows = [{"episode": n, "labels": list(labels)} for n in (size, 1) for labels in case.trace[:n]]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    report = ms.run_log(spec, tmp_path / "log.jsonl")
    assert report["p"].failed == (at(case) >= 0) + (at(case) == 0)
    assert report["e"].mean_value == pytest.approx((case.values[-1] + case.values[0]) / 2)


@every_case
def test_pure_steps(case, xp):
    spec = case.spec
    state, step = spec.initial_state(1, xp=xp), jax.jit(spec.step) if xp is jax.numpy else spec.step
    for _ in range(2):
        values, shares = [], []
        for row in as_rows(spec, case.labels):
            state, _ = step(state, xp.asarray(row[None]))
            values.append(float(spec.status(state)["p"].value[0]))
            shares.append(float(spec.features(state)[0, 0]))
        assert (values, shares) == (pytest.approx(case.values), case.shares)
        assert spec.status(state)["p"].violated_at.tolist() == [at(case)]
        state = spec.reset(state, xp.asarray([True]))


@pytest.mark.parametrize(
    ("signal", "value", "violated_at"),
    [([-3.5, -1.5, -2], -1.5, -1), ([-2, 0, -2], 0, 1), ([-math.inf, -2, -math.inf], -2, -1)],
)
def test_signals(signal, value, violated_at, xp):
    spec, labels = ms.compile("signal v = obs budget p: max(v) <= -1"), np.zeros((1, 3, 0), bool)
    state = spec.initial_state(1, xp=xp)
    for v in signal:
        state, _ = spec.step(state, xp.asarray(labels[:, 0]), signals={"v": xp.asarray([float(v)])})
    for status in (spec.status(state)["p"], spec.run_batch(labels, signals={"v": np.array([signal])})["p"]):
        assert (status.value.tolist(), status.violated_at.tolist()) == ([value], [violated_at])
    status = spec.run([()] * 3, {"v": signal})["p"]
    assert (status.value, status.violated_at) == (value, None if violated_at < 0 else violated_at)


class Solo(ParallelEnv):
    metadata, possible_agents = {}, ["me"]

    def __init__(self, inner):
        self.inner = inner

    def observation_space(self, agent):
        return self.inner.observation_space

    def reset(self, seed=None, options=None):
        self.agents = ["me"]
        return tuple({"me": item} for item in self.inner.reset())

    def step(self, actions):
        return tuple({"me": item} for item in self.inner.step(0))


@every_case
def test_single_and_multi_agent_environments(case):
    single = ms.attach(Script(*case.labels), case.spec, obs_type="dict")
    team = ms.attach(Solo(Script(*case.labels)), case.spec, obs_type="dict")
    of_team = [team.reset(), *(team.step({"me": 0}) for _ in case.trace[1:])]
    for steps in (play(single), play(single), [[item["me"] for item in step] for step in of_team]):
        assert [step[0]["budget"][0] for step in steps] == case.shares
        assert all(step[0] in single.observation_space for step in steps)
        assert [step[-1]["violated"] for step in steps] == [at(case, t) >= 0 for t in range(len(steps))]
        assert steps[-1][-1]["episode_values"] == {"e": case.values[-1]}


@every_case
def test_vector_environments(case):
    members = SyncVectorEnv([lambda: Script(*case.labels)] * 2, autoreset_mode=AutoresetMode.NEXT_STEP)
    envs = ms.attach(members, case.spec, obs_type="dict")
    steps = [envs.reset(), *(envs.step([0, 0]) for _ in range(2 * len(case.trace) - 1))]
    for episode in (steps[: len(case.trace)], steps[len(case.trace) :]):
        assert [step[0]["budget"][1, 0] for step in episode] == case.shares
        assert episode[-1][-1]["episode_values"]["e"].tolist() == [case.values[-1]] * 2
        assert episode[-1][-1]["episode_spec"]["p"]["violated_at"].tolist() == [at(case)] * 2


@every_case
def test_evaluate(case):
    report = ms.evaluate(case.spec, lambda: Script(*case.labels), episodes=50, max_steps=10)
    low, high = report["e"].interval
    assert report["p"].holds is (case.violated_at is None)
    assert report["e"].mean_value == pytest.approx(case.values[-1])
    assert low <= case.values[-1] <= high
    assert report["e"].holds in (None, case.violated_at is None)


def test_evaluate_bounds_an_expectation_by_one_cost():
    spec = spec_of("budget loose: E[max(a + 2 * b)] <= 1.5 budget tight: E[max(a + 2 * b)] <= 0.5")
    report = ms.evaluate(spec, lambda: Script(*"aaaaa"), episodes=100, max_steps=1000)
    assert (report["loose"].holds, report["tight"].holds, report["loose"].mean_cost) == (True, False, 5)


@pytest.mark.parametrize(
    ("bound", "holds"),
    [
        ("E[max(0.1 * a + 0.7 * b)] < 0.8", None),
        ("E[max(0.1 * a + 0.2 * b)] <= 0.3", True),
        ("E[max(-0.1 * a - 0.7 * b)] <= -0.8", None),
        ("E[mean(0.1 * a + 0.7 * b)] < 0.8", None),
        ("E[sum(0.7 * a)] < 2.1", None),
    ],
)
def test_rounding_does_not_decide_an_expectation_that_equals_its_limit(bound, holds):
    report = ms.evaluate(spec_of(f"budget e: {bound}"), lambda: Script("ab", "ab", "ab"), episodes=20, max_steps=2)
    assert report["e"].holds is holds


def test_a_range_past_the_largest_float_is_infinite():
    report = ms.evaluate(
        spec_of("budget e: E[sum(1e299 * a)] <= 1"), lambda: Script("b", "b"), max_steps=10**12, episodes=2
    )
    assert report["e"].interval == (0, math.inf)


class Choice(gym.Env):
    """Action i leads to state i, for three steps."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {"labels": {"a"}}

    def step(self, action):
        return int(action), 0.0, False, False, {"labels": {"abc"[action]}}


MODEL = ms.Model(
    [csr_array(np.tile(row, (3, 1))) for row in np.eye(3)], dict(zip("abc", np.eye(3, dtype=bool), strict=True))
)


@pytest.mark.parametrize("bound", ["max(a + 2 * b) <= 1", "max(-a - b) <= -2", "max(b) <= 0.5"])
def test_verify_never_judges_it_by_the_expected_sum(bound):
    """By staying at `a`, the sums are 4, -4 and 0, and the greatest costs 1, -1 and 0."""
    aggregate, limit = bound.split(" <= ")
    spec = spec_of(f"budget p: {bound} budget e: E[{aggregate}] <= {limit}")
    for result in ms.verify(spec, MODEL, np.zeros(3, int), horizon=3).values():
        assert result.holds is None
        assert "use `evaluate`" in result.note


@pytest.mark.parametrize(
    ("bound", "mask"),
    [("max(a + 2 * b) <= 1", [True, False, True]), ("max(-a - 0.5 * b) < 0", [True, True, False])],
)
def test_a_shield_allows_each_cost_within_the_limit_any_number_of_times(bound, mask):
    env = Shield(ms.attach(Choice(), spec_of(f"budget p: {bound}")), MODEL)
    env.reset()
    for action in [0, 1, 2] * 3:
        assert env.action_masks().tolist() == mask
        assert not env.step(action)[4]["violated"]


@pytest.mark.parametrize(
    ("bound", "rises"),
    [
        ("E[max(a + b)] <= 1.5", False),
        ("E[max(-a - b)] <= -1.5", True),
        ("max(a + b) <= 1", False),
        ("max(a) < 1", True),
    ],
)
def test_a_penalty_follows_the_greatest_cost_and_not_the_sum(bound, rises):
    env = Lagrangian(ms.attach(Script(*"aaaa"), spec_of(f"budget p: {bound}")))
    play(env)
    assert (env.penalties["p"] > 0) is rises


def test_counterfactuals_keep_the_real_value():
    spec = spec_of("task t: F c budget p: max(-a - b) <= 1 budget q: max(a + b) <= 1")
    for obs, *_, info in play(Counterfactuals(ms.attach(Script("ab", "a", "", "a"), spec, obs_type="dict")))[1:]:
        assert {tuple(each.next_obs["budget"]) for each in info["counterfactuals"]} == {tuple(obs["budget"])}
    assert obs["budget"].tolist() == [1, -1]


@pytest.mark.filterwarnings("ignore::masa_spec.SpecWarning")
@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("budget p: max(a + b) <= 2", ["always-holds"]),
        ("budget p: max(a + b) < 2", []),
        ("assume atmostone(a, b) budget p: E[max(a + b)] <= 1", ["always-holds"]),
        ("budget p: max(a - 3) <= -2", ["always-holds"]),
        ("budget p: max(-a) <= -1", []),
        ("budget p: max(a) < 0", ["never-holds"]),
        ("budget p: max(a - b) <= 0 task t: F (a & !b)", ["conflict"]),
        ("budget p: max(a + b) <= 1 task t: F (a & X F a)", []),
    ],
)
def test_lint(text, codes):
    assert [warning.code for warning in ms.lint(spec_of(text))] == codes


def test_searches():
    spec = spec_of("budget p: max(-a - 0.5 * b) < 0 safety same: G (a | b) safety stronger: G a")
    assert ms.equivalent(spec, "p", "same")
    assert ms.implies(spec, "stronger", "p")
    assert ms.implies(spec, "p", "stronger").trace == [{"b"}]
    assert find(testing.traces(spec, violating="p"), lambda trace: True) == [set()]
    assert all(x & {"a", "b"} for x in find(testing.traces(spec, satisfying="p", min_size=9), lambda trace: True))
    testing.check_monitor(lambda trace: any(not x & {"a", "b"} for x in trace), spec, "p")
    with pytest.raises(AssertionError, match="violates `p`"):
        testing.check_monitor(lambda trace: not any(x & {"a", "b"} for x in trace), spec, "p")
    assert "position 1: its value is 0, and its limit 0" in str(ms.explain(spec.select("p"), [{"a"}, set(), {"a"}]))


def test_falsify():
    assert testing.falsify(Buttons(), spec_of("budget p: max(a + 2 * b - 3) < -1")).actions == [1]
    assert testing.falsify(Buttons(), spec_of("budget p: max(a + 2 * b) <= 2"), effort=500) is None


def test_it_takes_one_cost_and_no_option():
    for call, message in (("max(a, window=3)", "has no option `window`"), ("max(a, b)", "takes one cost")):
        with pytest.raises(ms.SpecError, match=message):
            spec_of(f"budget p: {call} <= 1")


def test_commands(tmp_path):
    spec, log = tmp_path / "spec.masa", tmp_path / "log.csv"
    spec.write_text("labels blue, ... budget p: max(-blue) < 0 budget e: E[max(blue - 2)] <= -1.5")
    log.write_text("episode,blue\n1,1\n1,1\n1,0\n2,0\n")
    assert run("check", spec, "--strict").exit_code == 0
    assert "episode 1, position 2" in (shown := run("run", spec, log).output)
    assert "e: the mean is -1.5," in shown
    grid = "--env", "colour_grid_world", "--json"
    found = json.loads(run("eval", spec, *grid, "--episodes", 30, "--max-steps", 1).stdout)["properties"]
    assert (found["p"]["holds"], found["e"]["holds"], found["e"]["mean_value"]) == (False, True, -2)
    found = json.loads(run("verify", spec, *grid, "--horizon", 5).stdout)["properties"]
    assert [own["holds"] for own in found.values()] == [None, None]
