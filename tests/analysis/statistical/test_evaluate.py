import random

import gymnasium as gym
import numpy as np
import pytest
from helpers import Script, spec_of
from scipy.stats import binom

import masa_spec as ms
from masa_spec.envs.colour_grid_world import cost_fn, label_fn
from masa_spec.util.intervals import bounded_mean, clopper_pearson


class Coin(Script):
    """`a` holds at position 1 with probability 0.3."""

    def __init__(self, terminates=True):
        super().__init__("", "", "", terminates=terminates)

    def info(self):
        return {"labels": {"a"} if self.t == 1 and self.np_random.random() < 0.3 else set()}


SPEC = spec_of("""
    pctl yes: P>=0.6 [ G !a ]  pctl no: P<=0.2 [ F a ]  pctl close: P<0.31 [ F a ]  pctl ask: P=? [ F a ]
    budget cheap: E[sum(2 * a)] <= 1  budget dear: E[sum(2 * a)] <= 0.3  safety rule: never a  safety kept: never b""")


def test_verdicts_and_intervals():
    report = ms.evaluate(SPEC, Coin, None, episodes=600, max_steps=2)
    assert [finding.holds for finding in report.values()] == [True, False, None, None, True, False, False, True]
    for name, exact in {"yes": 0.7, "no": 0.3, "ask": 0.3, "rule": 0.7}.items():
        low, high = report[name].interval
        assert low < exact < high < low + 0.11
    assert report["cheap"].value_interval[0] < 0.6 < report["cheap"].value_interval[1]
    assert (
        report["rule"].mean_cost == pytest.approx(1 - report["rule"].satisfied_share) == len(report["rule"].seeds) / 600
    )
    assert report["close"].more_episodes > 600 and "more episodes" in str(report) and not report.holds


def test_a_failure_replays_from_its_seed():
    for seed in ms.evaluate(SPEC, Coin, episodes=30)["rule"].seeds:
        assert ms.evaluate(SPEC, Coin, episodes=1, seed=seed)["rule"].seeds == (seed,)


def test_truncated_episodes_count_for_neither_side():
    report = ms.evaluate(SPEC, lambda: Coin(terminates=False), episodes=300)
    finding = report["yes"]
    assert (finding.holds, finding.interval[0], finding.more_episodes) == (None, 0, None)
    assert finding.undecided == 300 - len(finding.seeds) and "G<=" in str(report)
    assert report["no"].holds is False and report["no"].interval[1] == 1


def test_an_episode_that_an_option_ended_is_undecided():
    spec = spec_of("safety quick: G<=1 false pctl p: P>=0.5 [ G !b ]")
    report = ms.evaluate(None, lambda: ms.attach(Coin(), spec, terminate_on_violation=["quick"]), episodes=50)
    assert (report["p"].holds, report["p"].undecided) == (None, 50)


def test_a_label_that_never_held_is_pointed_out():
    report = ms.evaluate(ms.compile("labels bleu, ... safety p: never bleu"), "colour_grid_world", episodes=20)
    assert "`bleu` never held, and undeclared `blue`" in str(report)
    assert not report.holds and all(finding.holds is None for finding in report.values())


def global_policy(obs):
    return (random.randrange(5) + np.random.randint(5)) % 5


def own_policy(obs, rng):
    return rng.integers(5)


@pytest.mark.parametrize("policy", [None, global_policy, own_policy])
def test_the_result_is_the_same_for_any_number_of_jobs(policy):
    state = random.getstate()
    one, two = (
        ms.evaluate("examples/tour.masa", "colour_grid_world", policy, episodes=64, max_steps=30, n_jobs=n)
        for n in (1, 2)
    )
    assert one == two and 0 < one["no_blue"].satisfied_share < 1
    assert random.getstate() == state


def test_stopping_early():
    report = ms.evaluate(SPEC.select("yes", "no"), Coin, episodes=100_000, stop_early=True)
    assert (report["yes"].holds, report["no"].holds) == (True, False) and report.episodes < 3000


def test_an_environment_without_a_time_limit_is_cut():
    report = ms.evaluate("examples/tour.masa", "colour_grid_world", lambda obs: 3, episodes=3)
    assert (report.cut, report.max_steps) == (3, 1000) and "cut" in str(report)


def test_environments_that_bring_their_monitor():
    def attached():
        return ms.attach(gym.make("masa_spec/ColourGridWorld-v0"), "examples/tour.masa", obs_type="dict")

    assert (
        ms.evaluate(None, attached, lambda obs: obs["automaton"][2] + 3, episodes=5, max_steps=9)["arrive"].mean_cost
        == 1
    )
    for alpha, holds in ((0.9, True), (0.3, False)):
        options = {"label_fn": label_fn, "cost_fn": cost_fn, "alpha": alpha}
        report = ms.evaluate(
            None, lambda o=options: ms.make_env("colour_grid_world", "pctl", 4, **o), lambda obs: 2, episodes=200
        )
        assert report["pctl"].holds is holds and report["pctl"].interval[0] < 0.9**4 < report["pctl"].interval[1]
    with pytest.raises(ms.UsageError, match="attach or make_env"):
        ms.evaluate(None, Coin)


@pytest.mark.parametrize("chance", [0.001, 0.05, 0.3, 0.5])
def test_intervals_cover_as_often_as_they_claim(chance):
    counts = np.arange(101)
    weights = binom.pmf(counts, 100, chance)
    exact = [clopper_pearson(k, 0, 100, 0.1) for k in counts]
    betting = [bounded_mean(np.array([0.0, 1.0]), np.array([100 - k, k]), (0, 1), 0.1) for k in counts]
    for intervals in (exact, betting):
        assert weights @ [low <= chance <= high for low, high in intervals] >= 0.9
        assert weights @ [high - low for low, high in intervals] < 0.35


def test_a_typo_is_caught_in_a_rule_that_only_a_selected_budget_counts():
    spec = ms.compile("labels bleu, ... recovering safety r: never bleu budget few: sum(r) <= 0").select("few")
    report = ms.evaluate(spec, "colour_grid_world", episodes=20)
    assert (report.holds, report.unseen) == (False, ["bleu"])
