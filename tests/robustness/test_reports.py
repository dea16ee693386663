"""Margins in the tools: reports, timelines, rewards and the search for failures."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import Clock, run

import masa_spec as ms
from masa_spec import testing
from masa_spec.learning import RobustnessReward
from masa_spec.testing import falsifying

TEXT = "labels a  signal x = obs[0]  safety p: G (x < 9)  safety q: G !a  budget b: max(x) <= 8"
HEIGHTS = {"first": [1, 7, 2], "second": [0, 3, 8.5, 4], "third": [5, 1]}


class Heights(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,), float), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.left = list(list(HEIGHTS.values())[seed % 3])
        return np.array([self.left.pop(0)], float), {"labels": set()}

    def step(self, action):
        return np.array([self.left.pop(0)], float), 0.0, not self.left, False, {"labels": set()}


@pytest.mark.parametrize("attached", [False, True])
def test_evaluate_reports_the_closest_call(attached):
    spec = ms.compile(TEXT)
    report = ms.evaluate(
        *(None, lambda: ms.attach(Heights(), spec)) if attached else (spec, Heights), episodes=41, seed=4
    )
    margins = [9 - max(list(HEIGHTS.values())[record.seed % 3]) for record in report.records]
    found = report["p"].robustness
    assert (found.least, found.median, found.episode, found.position) == (0.5, np.median(margins), 4, 2)
    assert report["q"].robustness is None and report["b"].robustness.least == -0.5
    assert "p: the least margin is 0.5 (seed 4, position 2)" in str(report)
    assert [record["outcomes"]["p"]["robustness"] for record in json.loads(report.to_json())["records"]] == margins


@pytest.fixture
def files(tmp_path):
    rows = [f"{name},0,{height}" for name, heights in HEIGHTS.items() for height in heights]
    (tmp_path / "log.csv").write_text("\n".join(["episode,a,obs[0]", *rows]))
    (tmp_path / "s.masa").write_text(TEXT)
    return tmp_path / "s.masa", tmp_path / "log.csv"


def test_run_reports_the_closest_call(files):
    output = run("run", *files).output
    assert "p: the least margin is 0.5 (episode second, position 2), and the median 2." in output
    assert "b: the least margin is -0.5 (episode second), and the median 1." in output and "q: the least" not in output


@pytest.mark.parametrize("body", ["G (obs[0] > 1 -> F[3:9] obs[0] < -1)", "G (obs[0] > 1 -> F<=900 G<=3 obs[0] < 0)"])
def test_a_long_log_has_the_margins_of_its_whole_episodes(body):
    pyarrow = pytest.importorskip("pyarrow")
    spec, obs = ms.compile(f"safety p: {body}"), np.random.default_rng(0).normal(size=(3, 2000, 1))
    table = pyarrow.table({"episode": np.repeat(range(3), 2000), "obs[0]": obs.ravel()})
    found, expected = (
        ms.run_log(spec, pyarrow.Table.from_batches(table.to_batches(700)))["p"],
        spec.robustness(obs)["p"],
    )
    assert (found.robustness.least, found.robustness.median) == (expected.min(), np.median(expected))


def test_explain_and_draw_show_signals_thresholds_and_margins(files, tmp_path):
    assert json.loads(run("explain", *files, "--json").output)["margins"] == {
        "p": [9, 6, 0.5, 0.5],
        "b": [8, 5, -0.5, -0.5],
    }
    assert "▁▃█▄  0 to 8.5, against 9" in run("explain", *files).output
    assert run("draw", *files, "-o", tmp_path / "t.svg").exit_code == 0
    assert "margin of p, which ends at 0.5" in (tmp_path / "t.svg").read_text(encoding="utf-8")


def test_explain_takes_readings_and_keeps_names_as_text():
    spec = ms.compile('label "_$x^$" = reward < obs[0]  safety p: G ("_$x^$" | any(obs > 5))')
    timeline = ms.explain(spec, obs=[[1.0], [2.0], [3.0]], reward=[0, 1, 4])
    assert timeline.margins == {"p": [np.inf, 1, -1]} and timeline.causes["p"].violated_at == 2
    assert [curve.values[1:] for curve in timeline.signals] == [[1, 4], [-3, -2]]
    assert "_$x^$" in timeline._repr_svg_()
    with pytest.raises(ms.UsageError, match="either"):
        ms.explain(spec, [set()], obs=[[1.0]])


def test_payments_add_up_to_the_change_in_the_clipped_margin():
    spec = ms.compile("task far: F obs[0] >= 7  safety near: G (obs[0] < 9.5)")
    env = RobustnessReward(ms.attach(Clock(pay=0), spec, robustness=True), clip=2, scale=10)
    for _ in range(2):
        env.reset()
        assert sum(env.step(0)[1] for _ in range(10)) == 10 * ((2 - 0.5) - (-2 + 2))
    with pytest.raises(ms.UsageError, match="robustness=True"):
        RobustnessReward(ms.attach(Clock(), spec))


class Needle(gym.Env):
    """Shows, at its end, how far the actions were from one narrow profile."""

    observation_space, action_space = gym.spaces.Box(0, 99, (1,), float), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.errors = []
        return np.array([9.0]), {}

    def step(self, action):
        self.errors.append((action[0] - [0.3, -0.6, 0.8, 0.1][len(self.errors) // 5]) ** 2)
        return (
            np.array([np.mean(self.errors) if self.errors[19:] else 9.0], float),
            0.0,
            bool(self.errors[19:]),
            False,
            {},
        )


def test_falsify_follows_the_margin(monkeypatch):
    spec = ms.compile("safety idle: G (obs[0] < 9.001)  safety p: G (obs[0] > 0.001)")
    found = testing.falsify(Needle, spec, max_steps=20, effort=10_000)
    assert found.violated == ("p",) and found.explain().margins["p"][-1] <= 0
    monkeypatch.setattr(falsifying, "can_optimise", lambda space: False)
    assert testing.falsify(Needle, spec, max_steps=20, effort=10_000) is None
