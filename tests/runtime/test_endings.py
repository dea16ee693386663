"""An episode that terminates owes its deadlines, in every tool."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Script, play, run, spec_of
from q_learning import QLearner

import masa_spec as ms
from masa_spec import testing
from masa_spec.learning import Counterfactuals, Shield

DEADLINE = spec_of("safety p: G (a -> F<=3 b)")


class Road(gym.Env):
    """State 1 is on fire, and action 1 there crashes. Action 0 walks on, and help comes too late for half of those."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)
    P: ClassVar = {
        0: [[(1.0, 1, 0.0, False)]] * 2,
        1: [[(0.5, 2, 0.0, False), (0.5, 3, 0.0, False)], [(1.0, 5, 0.0, True)]],
        2: [[(1.0, 4, 1.0, True)]] * 2,
        3: [[(1.0, 4, 1.0, True)]] * 2,
        **{end: [[(1.0, end, 0.0, True)]] * 2 for end in (4, 5)},
    }
    initial_state_distrib = np.eye(6)[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        options = self.P[self.state][action]
        _, self.state, reward, ended = options[self.np_random.integers(len(options))]
        return self.state, reward, ended, False, {}


def test_q_learning_no_longer_gains_by_crashing():
    def crashes(deadline):
        spec = ms.compile(f"safety p: G (obs == 1 -> {deadline})")
        learner = QLearner(ms.attach(Road(), spec, obs_type="discrete", penalty=10.0), exploring=0.2, rate=0.02)
        return np.mean([steps == 2 for steps, _ in learner.episodes(3000)][-500:])

    assert crashes("!G<=2 obs != 2") > 0.8  # excused, as every deadline once was
    assert crashes("F<=2 obs == 2") < 0.2


def test_evaluate_falsify_verify_and_the_shield():
    spec = ms.compile("safety p: G (obs == 1 -> F<=5 obs == 4)")
    assert ms.evaluate(spec, Road, lambda _: 1, episodes=5)["p"].holds is False
    found = testing.falsify(Road, spec)
    assert found.terminated and "terminated while a deadline" in str(found.explain())
    result = ms.verify(spec, ms.Model.from_env(Road()))["p"]
    assert (result.holds, result.probability, result.worst) == (False, 0, 1)
    assert ms.verify(spec, ms.Model.from_env(Road()), result.policy)["p"].holds
    shield = Shield(ms.attach(Road(), spec))
    shield.reset(seed=0)
    assert shield.step(0)[4]["action_mask"].tolist() == [True, False]


def test_verify_tells_apart_what_one_state_number_owes():
    spec = spec_of("safety p: G (a -> F<=1 b) & G (c -> !G<=1 !b)")
    labels = {"a": np.eye(6, dtype=bool)[1], "c": np.eye(6, dtype=bool)[2], "b": np.eye(6, dtype=bool)[4]}
    moves = np.eye(6)[[1, 3, 3, 3, 4, 5]]
    moves[0, [1, 2]] = 0.5
    result = ms.verify(spec, ms.Model([moves], labels, terminal=np.arange(6) >= 3))["p"]
    assert spec["p"].automaton.step(0, {"a"}) == spec["p"].automaton.step(0, {"c"})
    assert result.probability == 1  # the next position is the last one allowed, so neither is excused
    longer = spec_of("safety p: G (a -> F<=2 b) & G (c -> !G<=2 !b)")
    assert ms.verify(longer, ms.Model([moves], labels, terminal=np.arange(6) >= 3))["p"].probability == pytest.approx(
        0.5
    )


COUNTED = """recovering safety r: G (a -> F<=3 b)  safety stop: never c
    budget n: sum(r, window=4) <= 0  budget d: sum(c + 2 * r, discount=0.5) <= 9"""


@pytest.mark.parametrize("rules", [COUNTED, "recovering safety r: G (a -> F<=3 b)  safety stop: never c"])
@pytest.mark.parametrize("truncates", [False, True])
def test_an_option_that_ends_the_episode_owes_them_too(rules, truncates):
    spec, labels = spec_of(rules), ["", "a", "c"] + [""] * (not truncates)
    expected = spec.run(map(set, labels[:3]), terminated=True)
    assert expected["r"].violated_at == 2
    *_, reward, terminated, _, info = play(ms.attach(Script(*labels), spec, terminate_on_violation=True, penalty=1))[-1]
    assert terminated and info["costs"] == {name: status.cost for name, status in expected.items()}
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP):
        inner = SyncVectorEnv([lambda: Script(*labels), lambda: Script(*[""] * 9)], autoreset_mode=mode)
        envs = ms.attach(inner, spec, terminate_on_violation=True, penalty=1)
        envs.reset()
        _, rewards, ended, _, infos = [envs.step([0, 0]) for _ in range(2)][-1]
        summary = infos.get("final_info", infos)["episode_spec"]
        assert (rewards.tolist(), ended.tolist()) == ([reward, 1], [True, False])
        assert {name: summary[name]["cum_cost"][0] for name in spec} == {n: s.cum_cost for n, s in expected.items()}


def test_counterfactuals_owe_them():
    env = Counterfactuals(ms.attach(Script("", "", terminates=True), DEADLINE, obs_type="discrete"))
    costs = {step.obs // 100: step.cost for step in play(env)[-1][4]["counterfactuals"]}
    assert costs[0] == 0 and costs[DEADLINE["p"].automaton.step(0, {"a"})] == 1


@pytest.mark.parametrize(
    ("columns", "last", "owed"),
    [
        ("terminated,truncated", "1,0", True),
        ("terminated,truncated", "1,1", True),
        ("terminated,truncated", "0,1", False),
        ("Done,step", "1,1", True),
        ("done,truncated", "1,1", False),
        ("x,y", "0,0", False),
    ],
)
def test_logs(columns, last, owed, tmp_path):
    (log := tmp_path / "log.csv").write_text(f"episode,a,b,c,{columns}\n0,0,0,0,0,0\n0,1,0,0,{last}\n1,0,0,0,0,0\n")
    assert ms.run_log(DEADLINE, log)["p"].failed == owed
    (file := tmp_path / "p.masa").write_text(DEADLINE.module.source.text)
    assert ("!G<=k !b" in run("explain", file, log).output) == owed


def test_test_statements_and_explain():
    spec = spec_of("""safety p: G (a -> F<=3 b)
        test cut: {} {a} {} expect p satisfied  test crash: {} {a} {} terminated expect p violated at 2""")
    assert testing.run_tests(spec) == {"cut": "", "crash": ""}
    cause = ms.explain(spec, [set(), {"a"}, set()], terminated=True).causes["p"]
    assert (cause.violated_at, cause.triggered_at) == (2, 1) and "within_unless_ended" in cause.reason


def test_the_end_changes_no_state_and_a_violation_is_counted_once():
    spec = spec_of("recovering safety r: G (a -> F<=1 b)")
    assert spec.run([{"a"}, {"a"}], terminated=True)["r"].cum_cost == 1
    assert DEADLINE.run([{"a"}], terminated=True)["p"].state == DEADLINE.run([{"a"}])["p"].state


def test_a_rule_that_is_satisfied_for_good_owes_nothing():
    for formula, satisfied in (("G (a -> F[1:3] true)", True), ("G (a -> F[1:3] true) & never c", False)):
        spec = spec_of(f"safety p: {formula}")
        assert spec.run([{"a"}], terminated=True)["p"].satisfied == satisfied
        assert testing.reference(spec, [{"a"}], terminated=True) == {"p": satisfied}
