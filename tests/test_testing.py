"""The tools that users test with."""

import json
import subprocess
import sys
import xml.etree.ElementTree as xml

import gymnasium as gym
import pytest
from helpers import Script, spec_of
from hypothesis import find, given, reject, settings
from hypothesis import strategies as st
from test_cli import run
from test_semantics import reference_for

import masa_spec as ms
from masa_spec import testing


@given(testing.specs(), st.data())
def test_traces_do_as_asked_or_none_exists(text, data):
    spec = ms.compile(text)
    letters, bad = reference_for(spec).letters, data.draw(st.sets(st.sampled_from(spec.names)))
    good = [name for name in spec.names if name not in bad]

    def as_asked(trace):
        return {name for name, ok in testing.reference(spec, trace).items() if not ok} == bad

    try:
        strategy = testing.traces(spec, good, bad, min_size=2, max_size=4)
    except ms.UsageError as error:
        if "no episode" not in str(error):
            reject()
        results = (spec.run([x, y]) for x in letters for y in letters)
        assert all({name for name in spec.names if not result[name].satisfied} != bad for result in results)
    else:
        trace = data.draw(strategy)
        assert 2 <= len(trace) <= 4 and as_asked(trace)


def test_a_rare_trace_comes_at_once_and_shrinks():
    names = [f"a{i}" for i in range(30)]
    spec = ms.compile(f"labels {', '.join(names)}, x safety p: G !({' & '.join(names)} & X[3] x)")
    assert find(testing.traces(spec, violating="p"), lambda _: True) == [set(names), set(), set(), {"x"}]
    with pytest.raises(ms.UsageError, match="no episode of 1 to 3 positions violates `p`"):
        testing.traces(spec, violating="p", max_size=3)


@settings(max_examples=30)
@given(testing.specs(labels=("p0", "G", "at(r, a)", "x")))
def test_specs_compile_with_any_labels(text):
    assert set(ms.compile(text).labels) == {"p0", "G", "at(r, a)", "x"}


def deadline_dfa(steps):
    dfa = ms.DFA(range(steps + 2), 0, [steps + 1])
    dfa.add_edge(0, 1, ms.And(ms.Atom("a"), ms.Neg(ms.Atom("b"))))
    for state in range(1, steps + 1):
        dfa.add_edge(state, 0, ms.Atom("b"))
        dfa.add_edge(state, state + 1, ms.Neg(ms.Atom("b")))
    return dfa


@pytest.mark.parametrize("kind", [lambda dfa: dfa, lambda dfa: dfa.check])
def test_check_monitor_catches_an_off_by_one(kind):
    spec = spec_of("safety p: G (a -> F<=20 b)")
    testing.check_monitor(kind(deadline_dfa(20)), spec, "p")
    for steps, words in ((19, r"\{a\} \{\}\*19 satisfies"), (21, r"\{a\} \{\}\*20 violates")):
        with pytest.raises(AssertionError, match=words):
            testing.check_monitor(kind(deadline_dfa(steps)), spec, "p")


def test_check_monitor_on_other_kinds_and_other_labels():
    spec = spec_of("task t: F a budget m: mean(a) <= 0.5")
    testing.check_monitor(lambda trace: 2 * sum("a" in x for x in trace) > len(trace), spec, "m")
    with pytest.raises(AssertionError, match=r"^\{a, c\} satisfies"):
        testing.check_monitor(lambda trace: not any("a" in x and "c" not in x for x in trace), spec, "t")
    with pytest.raises(ms.UsageError, match="None"):
        testing.check_monitor(lambda trace: None, spec, "t")


class Buttons(gym.Env):
    """The observation says nothing, so only the automaton can guide a search."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {"labels": set()}

    def step(self, action):
        return 0, 0.0, False, False, {"labels": {"abc"[action]}}


def test_falsify_follows_the_automaton_to_a_combination():
    code = "abcbbacabccbaabcacbb"
    pressed = " & ".join(f"X[{i}] {x}" for i, x in enumerate(code))
    spec = spec_of(f"assume atmostone(a, b, c) safety p: never ({pressed})")
    assert "".join("abc"[action] for action in testing.falsify(Buttons, spec, max_steps=60).actions) == code
    assert testing.falsify(Buttons(), spec, max_steps=19, effort=3000) is None


@pytest.mark.parametrize(
    ("env", "text"),
    [
        ("CartPole-v1", "label far = obs[0] > 0.5 safety p: never far"),
        ("masa_spec/ContCartPole-v0", "signal e = sum(action * action) budget p: sum(e, window=5) <= 4.5"),
        ("masa_spec/ColourBombGridWorld-v0", "labels bomb, green, ... safety p: G (green -> G !bomb)"),
    ],
)
def test_a_counterexample_replays(env, text):
    found = testing.falsify(env, ms.compile(text))
    replay = ms.attach(gym.make(env), ms.compile(text))
    replay.reset(seed=found.seed)
    assert [replay.step(action)[4]["violated"] for action in found.actions] == [False] * (len(found.actions) - 1) + [
        True
    ]


def test_falsify_notices_an_environment_that_ignores_its_seed():
    episodes = iter([Script("", "a")] + [Script("", "")] * 9)

    class Fickle(Script):
        def reset(self, **options):
            self.labels = next(episodes).labels
            return super().reset(**options)

    with pytest.raises(ms.UsageError, match="does not follow its seed"):
        testing.falsify(Fickle(), spec_of("safety p: never a"))


LINTS = [
    ("safety p: G (a | !a)", "always-holds", True),
    ("task p: F a | G !a", "always-holds", True),
    ("pctl p: P>=0 [ G !a ]", "always-holds", True),
    ("pctl p: P>1 [ G !a ]", "never-holds", True),
    ("assume atmostone(a, b) budget p: sum(a + b, window=3) <= 3", "always-holds", True),
    ("budget p: sum(a, discount=0.5) <= 2", "always-holds", True),
    ("budget p: mean(a) <= 1", "always-holds", True),
    ("budget p: sum(-a) <= 0", "always-holds", True),
    ("safety p: G (a & X !a)", "never-holds", True),
    ("pctl p: P<0.5 [ F (a | !a) ]", "never-holds", True),
    ("assume atmostone(a, b) safety p: G (a & b -> X c) & G !c", "dead-trigger", True),
    ("safety p: G (a & H !a -> X c) & G !c", "dead-trigger", False),
    ("task p: always a -> F b", "ungrouped", True),
    ("task p: G F a", "last-step-only", True),
    ("task p: F G a", "last-step-only", True),
    ("recovering safety p: G (a -> X b) & G !c", "restart-drops", True),
    ("safety p: never a task q: F a", "conflict", False),
    ("budget p: sum(a) <= 1 task q: F (a & X F a)", "conflict", False),
    ("safety p: G F<=2 a safety q: never a", "conflict", False),
    ("task p: F<=3 a task q: F<=9 a", "implied", False),
]


@pytest.mark.parametrize(("text", "code", "cheap"), LINTS)
def test_lints(text, code, cheap, recwarn):
    assert [warning.code for warning in ms.lint(spec_of(text))] == [code]
    assert [f"warning[{code}]" in str(warning.message) for warning in recwarn] == [True] * cheap


def test_a_conflict_names_a_smallest_set_and_sound_specs_are_quiet():
    (warning,) = ms.lint(
        spec_of("task t: F a safety x: G (c -> X !c) safety u: G (a -> b) safety v: G (b -> c) safety w: never (c & a)")
    )
    assert warning.message == "no episode can satisfy all of `t`, `u`, `v`, `w`"
    assert not ms.lint(
        spec_of("budget p: sum(a, window=3) < 3 task t: G (a -> F b) recovering safety r: G !a & G (c -> O b)")
    )


TWO_RULES = testing.specs(max_properties=2).filter(lambda t: "p1" in t and "budget" not in t and "pctl" not in t)


@given(TWO_RULES, st.data())
@settings(max_examples=40)
def test_implication(text, data):
    spec = ms.compile(text)
    relation = ms.implies(spec, "p0", "p1")
    trace = relation.trace or data.draw(testing.traces(spec, max_size=6))
    result = spec.run(trace)
    assert (result["p0"].satisfied and not result["p1"].satisfied) == (not relation)
    assert not ms.equivalent(spec, "p0", "p1") or (relation and ms.implies(spec, "p1", "p0"))


@pytest.mark.parametrize(
    ("statement", "trace", "cause"),
    [
        ("safety p: G !c & G (a -> F<=3 b)", "ab - a a - - -", (5, "G (a -> F[0:3] b)", 2)),
        ("safety p: G ((a -> X b) & (c -> O b))", "- c", (1, "G (c -> O b)", 1)),
        ("task p: G (a -> F b)", "a b a a", (3, "G (a -> F b)", 2)),
        ("task p: F a & F b", "a -", (1, "F b", None)),
        ("safety p: G (a -> X b) & G (b -> X c) & G !c", "- a -", (1, None, None)),
        ("budget p: sum(a) <= 1", "a - a", (2, None, None)),
    ],
)
def test_explain_finds_the_conjunct_and_the_trigger(statement, trace, cause):
    timeline = ms.explain(spec_of(statement), [set(x) - {"-"} for x in trace.split()])
    assert timeline.causes["p"][:3] == cause and "VIOLATED" in str(timeline)


def test_a_long_timeline_is_cut_down_to_what_matters():
    lines = str(ms.explain(spec_of("safety p: G (a -> F<=50 b)"), [set()] * 100 + [{"a"}] + [set()] * 100)).splitlines()
    assert len(lines) < 70 and "100  {a}     trigger" in lines and "150  {}      VIOLATED" in lines


def test_failing_test_statements(tmp_path):
    path = tmp_path / "rule.masa"
    path.write_text("""labels a, b assume atmostone(a, b) safety p: never a
        test good: {} {a} expect p violated at 1, p unsatisfied  test late: {}*2 {a} expect p violated at 1
        test wrong: {b} expect p violated  test safe: {a} expect p satisfied
        test infeasible: {a, b} expect p violated""")
    result = run("test", path, "--json")
    assert [test["passed"] for test in json.loads(result.stdout)["tests"].values()] == [True] + [False] * 4
    assert result.exit_code == 1 and "expected p violated at 1, but it is violated at 2" in run("test", path).stdout
    command = [sys.executable, "-m", "pytest", "-q", "-p", "masa_spec.testing.plugin"]
    assert "4 failed, 1 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert run("test", "examples/tour.masa").exit_code == 1


def test_check_warns_and_can_be_strict(tmp_path):
    (path := tmp_path / "s.masa").write_text("labels a task t: G F a")
    assert [run("check", path, *strict).exit_code for strict in ([], ["--strict"])] == [0, 1]
    assert run("check", path).output.count("warning[last-step-only]") == 1


def test_pictures_keep_names_as_text(tmp_path):
    name = "<b>$x_{$&"
    spec = ms.compile(f'labels "{name}" recovering safety "../p": G ("{name}" -> X !"{name}") task t: F "{name}"')
    for subject in (spec["t"].automaton, ms.explain(spec, [{name}] * 2)):
        assert xml.fromstring(subject._repr_svg_().encode()).tag.endswith("svg")
        assert any(name in text.get_text() for text in ms.draw(subject).axes[0].texts)
    (tmp_path / "s.masa").write_text(spec.module.source.text)
    assert run("draw", tmp_path / "s.masa", "-o", tmp_path / "out.png").exit_code == 0
    assert {path.name for path in tmp_path.glob("*.png")} == {"out-0.png", "out-t.png"}
    log = ["examples/bomb_and_medic.masa", "examples/bomb_and_medic.csv"]
    assert run("draw", *log, "-o", tmp_path / "line.svg").exit_code == 0 and (tmp_path / "line.svg").stat().st_size
    assert [run("explain", *log, "--const", "K=2", "--episode", e).exit_code for e in (1, 2, 3)] == [0, 1, 2]
    assert json.loads(run("explain", *log, "--json").stdout)["labels"][1] == ["bomb"]


def test_one_episode_is_never_taken_to_decide_a_probability_or_an_expectation():
    spec = spec_of("pctl p: P>=0.1 [G !a] pctl q: P>=0.99 [G !a] safety s: never a budget e: E[sum(a)] <= 0")
    for call in (
        lambda: ms.implies(spec, "p", "q"),
        lambda: ms.equivalent(spec, "s", "p"),
        lambda: ms.implies(spec, "s", "e"),
        lambda: testing.check_monitor(lambda trace: False, spec, "e"),
        lambda: testing.traces(spec, satisfying="e"),
        lambda: testing.falsify(Buttons, spec.select("e")),
    ):
        with pytest.raises(ms.UsageError, match="no one episode"):
            call()
    assert str(ms.explain(spec.select("e"), [{"a"}])).endswith("which one episode cannot decide.")


def test_falsify_takes_max_steps_as_a_time_limit_but_prefers_a_violation_that_needs_none():
    text = "labels goal, blue, ... task t: F goal "
    found = testing.falsify("colour_grid_world", ms.compile(text), max_steps=3, effort=100)
    assert (found.cut, found.violated, len(found.actions)) == (True, ("t",), 3)
    found = testing.falsify("colour_grid_world", ms.compile(text + "safety s: never blue"), max_steps=6)
    assert (found.cut, found.violated) == (False, ("s",))


@pytest.mark.parametrize("typo", ["bleu", "bluee", "ble"])
def test_a_typo_under_an_open_vocabulary_does_not_pass(typo):
    spec = ms.compile(f"labels {typo}, ... safety p: never {typo} test t: {{blue}} expect p satisfied")
    with pytest.raises(ms.LabelError, match="undeclared `blue` did"):
        testing.falsify("colour_grid_world", spec, effort=3000)
    assert f"`{typo}` never held" in testing.run_tests(spec)["t"]


def test_other_labels_still_pass_an_open_vocabulary():
    spec = ms.compile("labels door1, wall, ... safety p: never door1 test t: {door12, door2, ball} expect p satisfied")
    assert testing.run_tests(spec) == {"t": ""}


def test_a_budget_that_nothing_keeps_to_is_blamed_alone():
    assert [found.code for found in ms.lint(spec_of("task t: F (a -> b) budget z: sum(b) <= -1"))] == ["never-holds"]


def test_every_tool_takes_a_path_and_its_documented_arguments():
    path = "examples/office_world.masa"
    spec, trace = ms.load(path), [{"coffee"}, {"office"}]
    for tool in (
        ms.lint,
        testing.run_tests,
        lambda spec: str(ms.explain(spec, trace)),
        lambda spec: testing.reference(spec, trace),
        lambda spec: ms.implies(spec, "deliver_both", "deliver_mail"),
        lambda spec: ms.equivalent(spec, "deliver_both", "deliver_mail"),
    ):
        assert tool(path) == tool(spec)
    found = testing.falsify(
        "FrozenLake-v1", ms.compile("labels far safety p: never far"), lambda obs: {"far": obs == 2}, 9
    )
    assert found.violated == ("p",) and found.trace[-1] == {"far"}
