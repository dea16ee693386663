"""Numbers in formulas, through the reader of one position and through those of batches."""

import math
import pickle

import cloudpickle
import gymnasium as gym
import jax
import numpy as np
import pytest
from helpers import Clock, play

import masa_spec as ms

OBS = np.array([[1.0, -2.5, 0.0], [4.0, 3.0, 0.5], [-1.0, 7.0, 2.5]])


def value_of(expression, obs, xp):
    spec = ms.compile(f"signal x = {expression}  budget p: sum(x) <= 1")
    with jax.enable_x64(True):
        state, _ = spec.observe(spec.initial_state(2, xp=xp), xp.asarray(np.stack([obs, obs])))
        in_batch = float(spec.status(state)["p"].value[1])
    by_machine = spec.observe_batch(obs[None, None])["p"].value[0]
    return spec.monitor().observe(obs), in_batch, by_machine


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        *((f"{name}(obs[1, 2])", getattr(np, name)(0.5)) for name in ("sin", "cos", "tan", "exp", "log", "tanh")),
        ("atan2(obs[0, 1], obs[2, 0]) + pi", math.atan2(-2.5, -1) + math.pi),
        ("floor(obs[0, 1]) + 10 * ceil(obs[0, 1]) + 100 * round(obs[2, 2])", 177),
        ("round(obs[2, 1] / 3, 2)", 2.33),
        ("obs[0, 1] % 2 + obs[1, 0] % -3", -0.5),
        ("-obs[1, 1] ** 2 + 2 ** 3 ** 2 + obs[1, 0] ** -0.5", 503.5),
        ("clip(obs[2, 1], 0, 5) + clip(obs[0, 1], -1, 1)", 4),
        ("log(obs[0, 2])", -math.inf),
        ("exp(1000 * obs[0, 0])", math.inf),
        ("isnan(sqrt(obs[0, 1])) + isnan(obs[0, 0] % obs[0, 2]) + isnan(obs[0, 1] ** 0.5) + isnan(obs[0, 0])", 3),
        ("where(obs[0, 2] != 0, obs[0, 2] / obs[0, 2], 7)", 7),
        ("sum(where(obs > 0, sqrt(obs), 0) ** 2)", 18),
        ("sum(obs[1:, 0])", 3),
        ("norm(obs[1, 0:2] - [1, -1])", 5),
        ("sum((obs[1:, 0:2] - obs[0, 0:2]) * [1, 10])", 151),
        ("max(abs(obs[:, -1] - obs[0, 0]))", 1.5),
        ("count(obs[1:, 0] < 5 & !(obs[1:, 1] > 5))", 1),
        ("count(obs[:, 0] > 0 -> obs[:, 1] > 0) + count(obs)", 10),
        ("any(obs[:, 0] < 0) + 2 * all(obs[:, 0] < 0) + 4 * all(obs[:, 2] >= 0)", 5),
        ("any(sqrt(obs[:, 0]) > 1) + 2 * all(sqrt(obs[:, 0]) > 1)", 1),
        ("count(obs[:, 0] > 0 & sqrt(obs[:, 0]) > 1)", 1),
        ("count(obs[0, 0] > 0, obs[0, 1] > 0, obs[1, 0] > 0) + any(obs[0, 1] > 0, obs[0, 2] > 0)", 2),
        ("(forall i in 0..2: obs[i, 2] >= 0) + 2 * (exists x in (obs[0, 0], obs[0, 1]): x < 0)", 3),
        ("(forall i in 0..2: forall j in i + 1..2: obs[i, 2] < obs[j, 2])", 1),
    ],
)
def test_values(expression, expected, xp):
    assert value_of(expression, OBS, xp) == pytest.approx((expected,) * 3, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("safety p: G (obs[0] > 0 -> obs[1] / obs[0] > 1)", False),
        ("safety p: never (obs[1] / obs[0] > 1 & obs[0] > 0)", False),
        ("safety p: G (obs[0] == 0 | obs[1] / obs[0] > 1 | obs[1] / obs[0] <= 1)", False),
        ("safety p: G (obs[0] > 0 -> obs[1] / obs[0] > 1 & F<=3 obs[0] > 1)", False),
        ("label x = obs[0] > 0 & obs[1] / obs[0] > 1  safety p: never x", False),
        ("labels moving  safety p: G (moving -> obs[1] / obs[0] > 1)", False),
        ("labels moving  safety p: G (!moving -> obs[1] / obs[0] > 1)", True),
        ("safety p: G (obs[0] >= 0 -> obs[1] / obs[0] > 1)", True),
        ("safety p: G (obs[0] > 0 -> F<=3 obs[1] / obs[0] > 1)", True),
        ("safety p: G (obs[0] > 0 -> obs[1] / obs[0] > 1)  safety q: never (obs[1] / obs[0] > 1)", True),
        ("safety p: never any(obs / obs > 1)", True),
        ("safety p: never (count(obs / obs > 1) > 0)", True),
        ("safety p: never (where(obs[1] / obs[0] > 1, obs[0], 0) > 1)", True),
        ("budget p: sum(obs[1] / obs[0] > 1) <= 1", True),
        ("signal x = obs[0]  budget p: sum(x / x > 1) <= 1", True),
        ("signal x = obs[0]  budget p: sum(x > 0 & x / x > 1) <= 1", False),
    ],
)
def test_a_nan_is_an_error_only_where_it_matters(text, is_error):
    spec = ms.compile(text)
    labels = dict.fromkeys(spec.vocabulary.declared, np.zeros((1, 1), bool))
    ways = (
        lambda: spec.monitor().observe([0.0, 0.0], labels=()) == 0,
        lambda: spec.observe_batch(np.zeros((1, 1, 2)), labels=labels)["p"].satisfied[0],
    )
    for way in ways:
        if is_error:
            with pytest.raises(ms.LabelError, match="NaN"):
                way()
        else:
            assert way()


def test_inline_comparisons_are_labels_after_the_named_ones():
    spec = ms.compile("""def close(i, gap) = obs[i, 0]   <  gap  # metres
        safety p: forall i in 1..2: never close(i + 0, 2 * obs[0, 0])
        labels a  label fast = obs[0, 1] > 3
        safety q: G (info.merged -> a | obs[1, 0] < 2 * obs[0, 0] | any(obs[:, 1] < 0))
        test t: {"info.merged"} expect q violated""")
    names = "obs[1, 0] < (2 * obs[0, 0])", "obs[2, 0] < (2 * obs[0, 0])", "info.merged", "any(obs[:, 1] < 0)"
    assert spec.labels == ("a", "fast", *names)
    assert spec.labels_of(OBS, info={"merged": 0}) == {names[1], names[3]}


def test_a_comparison_of_signals_in_a_budget_stays_a_cost():
    spec = ms.compile("signal v = obs  budget p: sum(v > 1) <= 1")
    status = spec.run([()] * 4, {"v": [2, 0, 2, 0]})["p"]
    assert (spec.labels, status.value, status.violated_at) == ((), 2, 2)


def test_a_test_need_not_list_the_comparisons_of_other_properties():
    spec = ms.compile("""labels a  label c = obs[1] > 0 & obs[2] > 0
        safety p: always (obs[0] > 1 -> F<=2 obs[0] <= 1 | obs[1] > 0)  safety q: never (a | c)
        test t: {a} {c} expect q violated at 0  test u: {"obs[0] > 1"}*3 expect p violated at 2""")
    assert ms.testing.run_tests(spec) == {"t": "", "u": ""}


def test_a_users_name_hides_a_new_word():
    spec = ms.compile("""labels forall, exists, period, import, signals, s, terminated, rise
        const pi = 3  def sin(x) = x  def count(x) = !x
        safety p: G (forall -> F<=2s) & G (period -> F<=pi exists) & G (import -> sin(signals) U<=pi count(rise))
        test t: {terminated} expect p satisfied""")
    assert spec.run([{"forall"}, (), (), ()])["p"].violated_at == 2


def test_rise_and_fall():
    spec = ms.compile("labels a  recovering safety up: never rise(a)  recovering safety down: never fall(a)")
    result = spec.run([{"a"}, (), {"a"}, {"a"}, (), {"a"}])
    assert [(status.violated_at, status.cum_cost) for status in result.values()] == [(2, 2), (1, 2)]


JERK = """period 0.5s  signal speed = obs[0]  signal accel = (speed - prev(speed)) / period
    signal jerk = (accel - prev(accel)) / period  signal change = sum(abs(obs - prev(obs)))
    safety p: always (abs(jerk) < 5)  task t: F (abs(jerk) < 5)  budget b: sum(change) <= 99"""


def test_prev_is_missing_as_long_as_what_it_reads_was():
    spec, obs = ms.compile(JERK), np.zeros(2)
    monitor, found = spec.monitor(), []
    for speed in (10, 20, 31, 50):
        obs[:] = speed  # the same array, as some environments give
        monitor.observe(obs)
        found.append((monitor["p"].satisfied, monitor["t"].satisfied, monitor["b"].cost))
    assert found == [(True, False, 0), (True, False, 20), (True, True, 22), (False, True, 38)]
    with pytest.raises(ms.UsageError, match="observe"):
        spec.labels_of(obs)
    with pytest.raises(ms.UsageError, match="prev"):
        ms.verify(spec, ms.Model([np.eye(2)], {}))


def test_prev_starts_anew_with_each_episode(tmp_path, monkeypatch):
    spec = ms.compile("safety p: always (obs[0] > prev(obs[0]))  safety q: never (prev(prev(obs[0])) > 1)")
    envs = ms.attach(gym.vector.SyncVectorEnv([lambda: Clock(2), lambda: Clock(3)]), spec)
    envs.reset()
    envs.step([0, 0])
    envs = pickle.loads(cloudpickle.dumps(envs))
    assert not any(envs.step([0, 0])[4]["violated"].any() for _ in range(12))
    monkeypatch.setattr("masa_spec.logs.formats._BLOCK", 64)
    (log := tmp_path / "log.csv").write_text("episode,obs[0]\n" + "".join(f"{i // 4},{i % 4}\n" for i in range(400)))
    assert ms.run_log(spec, log).holds


def test_observe_under_scan_with_resets():
    spec = ms.compile(JERK)
    speeds = jax.numpy.array([[10.0, 0], [20, 0], [31, 9], [50, 0], [0, 0], [100, 0]])[..., None]

    def step(state, inputs):
        state = spec.reset(state, inputs[1])
        state, costs = spec.observe(state, inputs[0])
        return state, costs[:, 0]

    state, _ = spec.observe(spec.initial_state(2, xp=jax.numpy), speeds[0])
    resets = jax.numpy.arange(1, 6)[:, None] == jax.numpy.array([4, 9])
    assert jax.lax.scan(step, state, (speeds[1:], resets))[1].T.tolist() == [[0, 0, 1, 0, 0], [0, 1, 0, 0, 0]]


SUPPLIED = "labels a  signals speed in [0, 9], gap  safety p: always (a -> speed < gap)  budget b: sum(speed) <= 5"


def test_declared_signals():
    spec = ms.compile(SUPPLIED)
    info = play(ms.attach(Clock(4), spec, lambda obs: {"a": True, "speed": obs[0], "gap": 2.5}))[-1][4]
    assert {name: own["violated_at"] for name, own in info["episode_spec"].items()} == {"p": 3, "b": 3}
    assert spec.run([{"a"}] * 4, {"speed": [0, 1, 2, 3], "gap": [2.5] * 4})["p"].violated_at == 3
    for given, words in (
        ({"speed": 1}, "`gap` is declared"),
        ({"speed": 10, "gap": 1}, "range"),
        ({"sped": 1}, "speed"),
    ):
        for inner in (Clock(), gym.vector.SyncVectorEnv([Clock])):
            with pytest.raises(ms.LabelError, match=words):
                env = ms.attach(inner, spec, lambda obs, given=given: given)
                env.reset()
                env.step([0])


def test_declared_signals_in_a_model():
    spec = ms.compile("signals row  safety p: always (row < 3)")
    model = ms.Model.from_env("FrozenLake-v1", lambda obs: {"row": obs // 4})
    result = ms.verify(spec, model)["p"]
    assert result.probability == 0 < result.worst


def test_observe_refuses_a_misspelt_field_and_changes_nothing():
    spec = ms.compile("safety p: never (info.sped > prev(obs))")
    monitor = spec.monitor()
    monitor.observe(5, info={"speed": 1})
    with pytest.raises(ms.LabelError, match="did you mean `speed`"):
        monitor.observe(0, info={"speed": 1})
    assert (monitor.observe(0, info={"sped": 3}), monitor.position) == (0, 1)
    with pytest.raises(ms.LabelError, match="did you mean `speed`"):
        spec.observe_batch(np.zeros((1, 2)), info={"speed": np.ones((1, 2))})
    state, _ = spec.observe(spec.initial_state(1), np.zeros(1), info={"speed": np.ones(1)})
    with pytest.raises(ms.LabelError, match="did you mean `speed`"):
        spec.observe(state, np.zeros(1), info={"speed": np.ones(1)})


def test_a_step_is_not_taken_for_the_reset():
    spec = ms.compile("safety p: never (action > 0)")
    with pytest.raises(ms.LabelError, match="observe the reset first"):
        spec.monitor().observe(0, action=1)
    with pytest.raises(ms.LabelError, match="add a first row"):
        spec.observe_batch(np.zeros((2, 5)), action=np.zeros((2, 4)))
    with pytest.raises(ms.LabelError, match="no `action` was given"):
        spec.observe_batch(np.zeros((2, 5)))


def test_any_number_of_comparisons_may_be_related():
    close = "def close(i) = obs[i, 0] > 0 & obs[i, 0] < obs[0, 0]"
    spec = ms.compile(f"{close}  safety p: forall i in 1..50: G (close(i) -> F<=2 !close(i))")
    assert spec.observe_batch(np.ones((2, 3, 51, 1)) - np.eye(51, 1, -50) * [[[[0.5]]], [[[0]]]])[
        "p"
    ].violated_at.tolist() == [2, -1]
    named = " ".join(f"label c{i} = obs[{i}] > 0 & obs[{i}] < obs[0]" for i in range(1, 13))
    spec = ms.compile(f"{named}  label all_of = forall i in 1..12: obs[i] > 0 & obs[i] < obs[0]  safety p: never c1")
    assert spec.run([{"all_of"}])["p"].satisfied  # too many outcomes, so they count as unrelated


def test_few_labels_over_many_comparisons_stay_related():
    spec = ms.compile("""label near = exists i in 0..63: obs[i] < 1  label close = exists i in 0..63: obs[i] < 2
        label ahead = forall i in 1..12: obs[i, 0] < obs[0, 0] & obs[i, 0] > 0  label first = obs[1, 0] < obs[0, 0]
        safety p: never near""")
    for labels in ({"near"}, {"ahead"}):
        with pytest.raises(ms.LabelError, match="infeasible"):
            spec.run([labels])
