"""The strategies that users test with, and what all the testing tools share."""

import pytest
from helpers import Buttons, spec_of
from hypothesis import find, given, reject, settings
from hypothesis import strategies as st
from reference_monitor import reference_for

import masa_spec as ms
from masa_spec import testing
from masa_spec.syntax.keywords import STATEMENT_FORMS


@given(testing.specs(max_bound=3), st.data())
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
    assert set(ms.compile(text).vocabulary.declared) == {"p0", "G", "at(r, a)", "x"}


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


def test_most_generated_rules_are_interesting_and_the_whole_language_is_used():
    texts = []
    given(testing.specs(signal_budgets=True))(lambda text: texts.append(text))()
    rules = [rule for text in texts for rule in ms.compile(text).rules]
    assert sum(rule.constant_verdict() is not ms.Verdict.PENDING for rule in rules) < 0.2 * len(rules)
    assert sum(rule.automaton.num_states > 10 for rule in rules) > 0.2 * len(rules)
    assert set(STATEMENT_FORMS) <= {word for text in texts for word in text.split()}
    assert any(ms.compile(text).signals_read for text in texts)
