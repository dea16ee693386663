"""Rules too large for an automaton: against the automata on small bounds, and the definitions on large ones."""

import copy
import pickle
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from formulas import EVERY_LETTER
from helpers import on_gates, spec_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec import testing
from masa_spec.automata.bdd import TooLarge
from masa_spec.automata.growth import Forecast
from masa_spec.ir.nodes import Op
from masa_spec.learning import Counterfactuals, Lagrangian


def evaluator(trace):
    """`past_end` is the value of an until that still waits: True, False, "weak" (as it is marked) or "never"."""

    @cache
    def value(node, at, past_end):
        opposite = not past_end if isinstance(past_end, bool) else past_end
        match node.op:
            case Op.TRUE | Op.LABEL:
                return node.op is Op.TRUE or node.value in trace[at]
            case Op.NOT:
                return not value(node.args[0], at, opposite)
            case Op.AND:
                return all(value(arg, at, past_end) for arg in node.args)
            case Op.IFF:
                (a, b), (not_a, not_b) = ([value(arg, at, own) for arg in node.args] for own in (past_end, opposite))
                return (a and b) or not (not_a or not_b)
            case Op.AT_MOST:
                terms = zip(node.args, node.value[0], strict=True)
                return sum(w * value(arg, at, opposite if w > 0 else past_end) for arg, w in terms) <= node.value[1]
        (left, right), (low, high, weak) = node.args, node.value
        for distance, there in enumerate(range(at, len(trace)) if node.op is Op.UNTIL else range(at, -1, -1)):
            if distance >= low and value(right, there, past_end):
                return True
            if distance == high or not value(left, there, past_end):
                return False
        return node.op is Op.UNTIL and (past_end is True or (past_end == "weak" and weak))

    return value


def read(spec, name, trace):
    monitor = spec.monitor()
    return [monitor.step(labels) * 0 or monitor[name] for labels in trace]


def alarmist(forecast, width, total):
    if not forecast._patient:
        raise TooLarge


def episodes(letters, longest_run, most_runs):
    runs = st.lists(st.tuples(st.sampled_from(letters), st.integers(1, longest_run)), min_size=1, max_size=most_runs)
    return runs.map(lambda runs: [labels for labels, count in runs for _ in range(count)])


@settings(max_examples=settings().max_examples * 2)
@given(testing.specs(max_bound=5, max_properties=1), st.sampled_from([1, 4]), st.data())
def test_verdicts_lie_between_the_automaton_and_refutation(text, max_states, data):
    exact, gated = ms.compile(text), on_gates(text, max_states)
    assume(gated is not None and gated.rules and not gated.rules[0].has_automaton)
    (rule,) = gated.rules
    trace = data.draw(testing.traces(exact, max_size=16))
    formula, start = rule.definition.formula, 0
    bad, good = (ms.Verdict.VIOLATED, ms.Verdict.SATISFIED)[:: -1 if rule.definition.negated else 1]
    pairs = zip(read(gated, rule.name, trace), read(exact, rule.name, trace), strict=True)
    for at, (ours, theirs) in enumerate(pairs):
        value = evaluator(trace[: at + 1])
        assert ours.verdict in (ms.Verdict.PENDING, theirs.verdict)
        if rule.kind in ("task", "reach_avoid", "pctl"):
            assert ours.satisfied == theirs.satisfied
        if not value(formula, start, True):
            assert ours.cost == 1 if rule.recovers else ours.verdict is bad
        elif value(formula, start, False) and not start:
            assert ours.verdict is good
        start = at + 1 if rule.recovers and ours.cost else start
    ours, theirs = (spec.run(trace, terminated=True)[rule.name] for spec in (gated, exact))
    assert ours.satisfied >= theirs.satisfied
    if rule.has_deadlines and start < len(trace) and not value(formula, start, "weak"):
        assert not ours.satisfied


LARGE = [
    "safety p: G (a -> F[40:130] b)",
    "safety p: G (a -> F<=150 G<=70 b)",
    "safety p: G[20:200] (a -> X[64] (b | c))",
    "safety p: G (c & O b -> (!a S[133:200] b))",
    "recovering safety p: G (a -> (!c U[31:93] b)) & G (c -> !Y[62] c)",
    "task p: G (a & F c -> ((b -> F[30:128] a) U c))",
    "task p: F (a & G[63:65] (b | O[40:50] c))",
]
large = cache(spec_of)


@pytest.mark.parametrize("text", LARGE)
@settings(max_examples=settings().max_examples // 10)
@given(trace=episodes(EVERY_LETTER, 90, 8), terminated=st.booleans())
def test_large_bounds_against_the_definitions(text, trace, terminated):
    spec = large(text)
    rule, status = spec["p"], spec.run(trace, terminated=terminated)["p"]
    owes = terminated and rule.has_deadlines
    formula, at_end = rule.definition.formula, "never" if rule.is_task else "weak" if owes else True
    assert not rule.has_automaton
    assert status.satisfied == evaluator(trace)(formula, 0, at_end)
    if status.violated_at:
        assert evaluator(trace[: status.violated_at])(formula, 0, True)
    labels, state = np.array([[name in own for name in spec.labels] for own in trace]), spec.initial_state(1)
    for at, row in enumerate(labels, 1):
        state, _ = spec.step(state, row[None], at == len(trace), terminated=terminated and at == len(trace))
    for batch in (spec.run_batch(labels[None], terminated=terminated)["p"], spec.status(state)["p"]):
        violated_at = None if batch.violated_at[0] < 0 else batch.violated_at[0]
        assert (violated_at, batch.cum_cost[0]) == (status.violated_at, status.cum_cost)


def test_a_patrol_runs_without_its_product():
    spec = spec_of("assume atmostone(a, b, c) safety p: G F<=200 a & G F<=200 b & G F<=200 c")
    assert spec["p"].size()[0] == "3 automata: 3 of 202 states"
    assert spec.run([{"a"}, {"b"}, {"c"}] + [{"a"}, {"b"}] * 150)["p"].violated_at == 203


def test_conjuncts_that_run_apart_keep_the_state_numbers_of_a_product_within_the_limit(monkeypatch):
    text, trace = "assume atmostone(a, b, c) safety p: G F<=5 a & G F<=6 b & G F<=7 c", [{"a"}, {"b"}] + [set()] * 6
    exact = spec_of(text)
    monkeypatch.setattr(Forecast, "next_level", lambda own, *sizes: own._intervals or alarmist(own, *sizes))
    apart = spec_of(text)
    assert not apart["p"].has_automaton and apart["p"].automaton.to_hoa() == exact["p"].automaton.to_hoa()
    assert [own.state for own in read(apart, "p", trace)] == [own.state for own in read(exact, "p", trace)]


def test_a_probability_path_repeats_its_last_labels():
    spec = spec_of("pctl p: P>=0.9 [ G (a -> F[40:90] b) ]")
    assert [spec.run([{"a"}, last])["p"].satisfied for last in (set(), {"b"})] == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task p: G (a -> F[40:90] (b U c))", "a bound of its own"),
        ("pctl p: P>=1 [ G (a -> Y[40] b) ]", "past operator"),
    ],
)
def test_what_gates_cannot_run_is_refused_with_its_cause(text, cause):
    with pytest.raises(ms.SpecError, match=cause):
        spec_of(text)


def test_a_long_chain_keeps_its_automaton():
    assert spec_of("safety p: G (a -> F<=30000 b)").run([{"a"}, set()])["p"].state == 2


def test_copies_go_their_own_way_and_a_refused_step_changes_nothing():
    spec = spec_of("signal x = obs[0] safety p: G (a -> X[40] b) budget q: sum(x * 0) <= 1")
    monitor = spec.monitor()
    monitor.step({"a"}, signals={"x": 0})
    for labels, x in (({"typo"}, 0), (set(), np.inf)):
        with pytest.raises(ms.LabelError):
            monitor.step(labels, signals={"x": x})
    for twin in (copy.copy(monitor), pickle.loads(pickle.dumps(monitor)), monitor):
        assert [twin.step(set(), signals={"x": 0}) for _ in range(40)] == [0] * 39 + [1]


class Corridor(gym.Env):
    """`a` at the start, and `b` whenever the agent asks."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"labels": {"a"}}

    def step(self, action):
        return int(action), 0.0, False, False, {"labels": {"b"} if action else set()}


def corridor():
    return gym.wrappers.TimeLimit(Corridor(), 60)


RESPONSE = "safety p: G (a -> F[20:45] b)"


def test_the_tools_that_need_no_automaton():
    spec = large(RESPONSE)
    assert spec["p"].size() == ("1 bit buffer: 100 bits", {"states": [], "bits": 100})
    assert ms.explain(spec, [set(), {"a"}, {"b"}] + [set()] * 50).causes["p"][::2] == (46, 1)
    assert [ms.evaluate(spec, corridor, lambda _, own=own: own, episodes=5)["p"].holds for own in (0, 1)] == [
        False,
        True,
    ]
    assert len(testing.falsify(corridor, spec).actions) == 45
    env = Lagrangian(ms.attach(corridor(), spec))
    env.reset()
    assert [env.step(0)[4]["cost"] for _ in range(45)] == [0] * 44 + [1]


@pytest.mark.parametrize("wanted", ["satisfying", "violating"])
@settings(max_examples=20)
@given(st.data())
def test_traces_are_drawn_without_an_automaton(wanted, data):
    trace = data.draw(drawn(wanted))
    assert len(trace) <= 80 and large(RESPONSE).run(trace)["p"].satisfied == (wanted == "satisfying")


@cache
def drawn(wanted):
    return testing.traces(large(RESPONSE), max_size=80, **{wanted: "p"})


@pytest.mark.parametrize(
    "use",
    [
        lambda spec: spec["p"].automaton,
        lambda spec: spec.run([set()])["p"].state,
        lambda spec: spec.monitor()["p"].state,
        lambda spec: Counterfactuals(ms.attach(corridor(), spec)),
        lambda spec: spec.features(spec.initial_state(1)),
        lambda spec: ms.attach(corridor(), spec, obs_type="box"),
        lambda spec: ms.verify(spec, ms.Model(np.ones((1, 1, 1)), dict.fromkeys("abc", np.array([True])))),
        lambda spec: ms.implies(spec, "p", "p"),
        lambda spec: testing.check_monitor(lambda trace: False, spec, "p"),
    ],
)
def test_what_needs_the_automaton_names_what_works(use):
    with pytest.raises(ms.SpecError, match=r"(?s)needs the automaton of `p`.*`evaluate`"):
        use(large(RESPONSE))


def test_a_recovering_rule_over_many_things_starts_anew_as_one():
    spec = ms.compile("recovering safety p: forall i in 0..29: G (obs[i] > 0 -> F[20:50] obs[i] < 0)")
    obs = np.zeros((1, 120, 30))
    obs[0, 0, 3] = obs[0, 10, 7] = obs[0, 60, 29] = 1
    status = spec.observe_batch(obs)["p"]
    assert (status.violated_at[0], status.cum_cost[0]) == (50, 2)


def test_a_rule_that_gates_cannot_run_is_not_refused_on_a_forecast(monkeypatch):
    monkeypatch.setattr(Forecast, "next_level", alarmist)
    assert not spec_of("safety p: G (a -> O[40:90] b)")["p"].has_automaton
    assert spec_of("pctl p: P>=1 [ G (a -> O[40:90] b) ]")["p"].has_automaton
