"""Each task of a set behaves as it does compiled alone, in every way of running."""

import pickle
import warnings

import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Script, play
from hypothesis import given
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec.envs.letter_world import DECLARATIONS, LETTERS
from masa_spec.learning import avoidance_tasks, partial_order_tasks
from masa_spec.testing.formula_texts import formulas

EXCLUSIVE = "labels a, b, c  assume atmostone(a, b, c)"
PAYS = {ms.Verdict.PENDING: 0, ms.Verdict.SATISFIED: 1, ms.Verdict.VIOLATED: -1}
CONJUNCTS = st.one_of(
    formulas("abc", 2).flatmap(lambda body: st.sampled_from([f"F ({body})", f"G ({body})", f"initially ({body})"])),
    st.tuples(
        st.sampled_from(["!{} U {}", "F ({} & F {})", "F<=2 {} & F<=2 {}", "then({}, {})"]), st.permutations("abc")
    ).map(lambda drawn: drawn[0].format(*drawn[1])),
)
TASKS = st.lists(st.lists(CONJUNCTS.map("({})".format), min_size=1, max_size=2).map(" & ".join), min_size=1, max_size=4)


def alone(header, formula, trace, repeat):
    """The reward and `done` after each position."""
    monitor, done, found = ms.compile(f"{header} task t: {formula}").monitor(), False, []
    for labels in trace:
        monitor.step(labels)
        reward = 0 if done else PAYS[monitor["t"].verdict]
        done = done or reward < 0 or (reward > 0 and not repeat)
        if reward > 0 and repeat:
            monitor.reset()
        found.append((reward, done))
    return found


def stepped(tasks, trace, xp=np):
    state, found = tasks.initial_state(np.arange(len(tasks)), xp=xp), []
    step = jax.jit(tasks.step) if xp is jax.numpy else tasks.step
    for labels in trace:
        state, reward, done = step(state, xp.asarray([[name in labels for name in tasks.labels]] * len(tasks)))
        found.append(list(zip(reward.tolist(), done.tolist(), strict=True)))
    return [list(own) for own in zip(*found, strict=True)]


@given(st.sampled_from(["labels a, b, c", EXCLUSIVE, "labels a, b, c  assume a -> b"]), TASKS, st.booleans(), st.data())
def test_each_task_behaves_as_it_does_alone(header, texts, repeat, data):
    header += "  def then(x, y) = F (x & X (!c U y))"
    tasks = ms.Tasks(header, texts, repeat)
    trace = data.draw(st.lists(st.sampled_from(tasks.letters), min_size=2, max_size=10))
    expected = [alone(header, text, trace, repeat) for text in texts]
    assert stepped(tasks, trace) == expected
    spec = ms.compile(header + "".join(f" task t{i}: {text}" for i, text in enumerate(texts)))
    assert stepped(ms.Tasks(spec, repeat=repeat), trace) == expected
    env = ms.attach(Script(*trace), tasks)
    for index, own in enumerate(expected):
        env.reset(options={"task": index})
        for at in range(1, len(trace)):
            _, reward, terminated, _, info = env.step(0)
            assert (reward - 1, terminated, info["task"]) == (own[at][0] + own[0][0] * (at == 1), own[at][1], index)
            if terminated:
                break


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
@pytest.mark.parametrize("repeat", [False, True])
def test_other_libraries(library, repeat):
    xp, tasks = pytest.importorskip(library), ms.Tasks(EXCLUSIVE, ["F a & F (b & F c)", "!c U a", "!a U c"], repeat)
    trace = [{"b"}, set(), {"a"}, {"c"}, {"a"}]
    assert stepped(tasks, trace, xp) == stepped(tasks, trace)
    state = tasks.reset(tasks.initial_state([0, 0], xp=xp), xp.asarray([False, True]), xp.asarray([99, 2]))
    assert np.array_equal(tasks.features(state), tasks.features(tasks.initial_state([0, 2])))


def features(tasks, trace, task=0):
    """The label sets that are nearer, further and fatal."""
    state = tasks.initial_state([task])
    for labels in trace:
        state, *_ = tasks.step(state, {name: np.array([name in labels]) for name in tasks.labels})
    marks = tasks.features(state)[0].T
    return [" ".join("".join(sorted(tasks.letters[i])) or "-" for i in np.flatnonzero(own)) for own in marks]


@pytest.mark.parametrize(
    ("text", "trace", "expected"),
    [
        ("!c U (a & F b)", "", ["a", "", "c"]),
        ("F (a & F b) & F c", "a", ["b c", "", ""]),
        ("F (a & X b) & F c", "a", ["b", "- c", ""]),
        ("F<=1 a & F<=2 (b & F c)", ".", ["a", "", "- b c"]),
        ("F<=2 a & F<=2 b", "", ["a b", "", ""]),
    ],
)
def test_features(text, trace, expected):
    for tasks in (ms.Tasks(EXCLUSIVE, [text]), ms.Tasks(ms.compile(f"{EXCLUSIVE} task t: {text}"))):
        assert features(tasks, trace) == expected


def test_the_tables_and_the_order_of_letters():
    tasks = ms.Tasks("labels a, b", ["F a & F (a & X b)"])
    assert tasks.letters == (set(), {"a"}, {"b"}, {"a", "b"})
    states = tasks.transitions[tasks.starts[0], 1]
    assert tasks.distances[tasks.starts[0]].tolist() == [1, 2] and tasks.distances[states].tolist() == [0, 1]
    assert tasks.verdicts[states].tolist() == [ms.Verdict.SATISFIED, ms.Verdict.PENDING]


@pytest.mark.parametrize("sample", [avoidance_tasks, partial_order_tasks])
def test_wide_tasks_stay_small_and_can_be_met(sample):
    with warnings.catch_warnings(action="error"):
        tasks = ms.Tasks(DECLARATIONS, sample(LETTERS, 10, depth=5, width=12))
    assert tasks.starts.shape[1] == 12 and len(tasks.transitions) < 10_000
    state, total = tasks.initial_state(np.arange(10)), 0
    for _ in range(60):
        nearer = tasks.features(state)[..., 0].argmax(axis=1)
        state, reward, _ = tasks.step(state, np.eye(13, 12, -1, bool)[nearer])
        total += reward
    assert total.tolist() == [1] * 10


def test_readings_and_what_reset_leaves_out():
    tasks = ms.Tasks("labels a", ["info.v < 3 U a", "F obs >= 2", "F (forall a in (obs > 0, obs > 1): a)"])

    class Late(Script):
        def info(self):
            return super().info() | ({"v": self.t} if self.t else {})

    env = ms.attach(Late(set(), set(), {"a"}, set()), tasks)
    for index in range(3):
        env.reset(options={"task": index})
        assert [env.step(0)[1:3] for _ in range(2)] == [(1, False), (2, True)]


@pytest.mark.parametrize(
    ("header", "texts", "message"),
    [
        (EXCLUSIVE, ["F a", "F (a & F bb)"], r"(?s)<task 1>:1:\d+: error.*F \(a & F bb\).*did you mean"),
        (EXCLUSIVE, ["F a", "F b", "a &"], "<task 2>"),
        (EXCLUSIVE, ["F a  task other: F b"], r"<task 0>.*more than one formula"),
        (EXCLUSIVE, ["F a", "F (a & F[40:90] G<=30 b & X[50] c)"], "needs the automaton of `#1`"),
        ("labels " + ", ".join(f"x{i}" for i in range(200)), ["F x1"], "(?s)4,096.*assume"),
        (EXCLUSIVE + " safety s: G !c", ["F a"], "property `s`"),
        (EXCLUSIVE, "F a", "not a list"),
        (ms.compile(EXCLUSIVE + " safety s: G !c task t: F a"), None, "`s` is no task"),
    ],
)
def test_errors(header, texts, message):
    with pytest.raises(ms.MasaError, match=message):
        ms.Tasks(header, texts)


def test_a_task_that_cannot_pay_warns():
    with pytest.warns(ms.SpecWarning, match="2 tasks can never.*task 1"):
        ms.Tasks(EXCLUSIVE, ["F a", "G !b & F a", "F (a & b)"])


def test_bad_ids_and_labels_raise_or_under_jit_never_pay():
    tasks, a, both = ms.Tasks(EXCLUSIVE, ["F a"], repeat=True), np.array([[True, False, False]]), np.ones((1, 3), bool)
    for ids in ([1], [-1], [0.0]):
        with pytest.raises(ms.UsageError, match=r"ids"):
            tasks.initial_state(ids)
    with pytest.raises(ms.LabelError, match="break `assume"):
        tasks.step(tasks.initial_state([0]), both)
    step = jax.jit(lambda ids, labels: tasks.step(tasks.initial_state(ids), labels)[1:])
    assert [np.ravel(step(np.array([i]), labels)).tolist() for i, labels in ((0, a), (1, a), (-1, a), (0, both))] == [
        [1, 0], [0, 1], [0, 1], [0, 1],
    ]  # fmt: skip


def world():
    return ms.envs.make("letter_world", max_episode_steps=12)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("repeat", [False, True])
def test_a_vector_environment_is_its_members_attached_one_by_one(mode, repeat):
    tasks = ms.Tasks(DECLARATIONS, [*avoidance_tasks(LETTERS, 20, depth=(1, 2)), "F !a"], repeat)
    whole = ms.attach(SyncVectorEnv([world] * 3, autoreset_mode=mode), tasks, obs_type="goal")
    each = SyncVectorEnv([lambda: ms.attach(world(), tasks, obs_type="goal")] * 3, autoreset_mode=mode)
    assert whole.observation_space == each.observation_space
    results, rewards = [envs.reset(seed=5) for envs in (whole, each)], set()
    for actions in np.random.default_rng(0).integers(4, size=(150, 3)):
        ours, theirs = (
            (*own[:-1], own[-1]["task"], own[-1].get("final_info", own[-1]).get("is_success")) for own in results
        )
        np.testing.assert_equal(ours, theirs)
        results = [envs.step(actions) for envs in (whole, each)]
        rewards.update(results[0][1])
    assert rewards >= {-1, 0, 1}
    assert whole.reset(options={"task": [3, 1, 2]})[1]["task"].tolist() == [3, 1, 2]


def test_the_task_follows_the_seed_or_the_sampler():
    tasks = ms.Tasks(DECLARATIONS, partial_order_tasks(LETTERS, 50))
    env = ms.attach(ms.envs.make("letter_world"), tasks, obs_type="goal")
    drawn = [env.reset(seed=seed)[1]["task"] for seed in (*range(9), *range(9))]
    assert drawn[:9] == drawn[9:] and len(set(drawn)) > 5
    assert np.array_equal(env.reset(seed=1)[0]["orig"], world().reset(seed=1)[0])
    check_env(env, skip_render_check=True)
    assert play(pickle.loads(pickle.dumps(env)))[-1][4] == play(env)[-1][4]
    assert ms.attach(world(), tasks, sample=lambda rng: 7).reset()[1]["task"] == 7
    with pytest.raises(ms.UsageError, match="no task 50"):
        env.reset(options={"task": 50})


def test_evaluate_gives_the_success_rate_and_the_tasks_that_fail_most():
    tasks = ms.Tasks(EXCLUSIVE, ["F a", "F b", "F (a & F c)"])
    report = ms.evaluate(tasks, lambda: Script(set(), {"a"}, {"c"}), obs_type="goal", episodes=60)
    (worst,) = report.failing_tasks
    assert worst[:2] == (1, "F b") and worst.failed == worst.episodes == round(60 * (1 - report.success_rate)) > 5
    assert "Task 1, `F b`, failed" in str(report) and "F b" in report.to_html() and '"task": 2' in report.to_json()


@pytest.mark.parametrize("label_fn", [None, lambda obs: {"a"} if obs == 2 else set()])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_spec_outside_sees_the_environments_labels_and_the_tasks_ends(mode, label_fn):
    def make():
        return Script(set(), {"lava"}, {"a"}, set(), set())

    tasks = ms.Tasks("labels a, ...", ["F a"])
    inner = make() if mode is None else SyncVectorEnv([make], autoreset_mode=mode)
    env = ms.attach(ms.attach(inner, tasks, label_fn), ms.compile("labels lava, ... safety dry: never lava"))
    env.reset(seed=0)
    first, second = (env.step(0 if mode is None else np.zeros(1, int)) for _ in range(2))
    assert (first[4]["cost"], first[2], second[1], second[2]) == (1, False, 2, True)
    assert "episode_spec" in second[4].get("final_info", second[4])


def test_a_spec_inside_would_miss_the_ends_and_is_refused():
    tasks, spec = ms.Tasks(EXCLUSIVE, ["F a"]), ms.compile("labels b, ... safety p: never b")
    single = ms.attach(Script(set()), spec)
    for env in (single, SyncVectorEnv([lambda: single]), ms.attach(SyncVectorEnv([lambda: Script(set())]), spec)):
        with pytest.raises(ms.UsageError, match="attach the tasks first"):
            ms.attach(env, tasks)
