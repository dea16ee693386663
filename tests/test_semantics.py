"""The compiled monitors against the language's definitions and the reference monitor."""

from dataclasses import asdict
from itertools import combinations

import pytest
from formulas import BOOLEAN, FUTURE, LABELS, PAST, formulas, holds, specs, text, traces
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec import testing

EVERY_LETTER = [frozenset(c) for size in range(4) for c in combinations(LABELS, size)]


def reference_for(spec):
    try:
        return testing.ReferenceMonitor(spec)
    except ms.UsageError:  # too large for it
        reject()


def assert_same(monitor, expected):
    for name, fields in expected.items():
        wanted = {key: value for key, value in asdict(fields).items() if value is not None or key == "violated_at"}
        assert {key: getattr(monitor[name], key) for key in wanted} == pytest.approx(wanted), name


@pytest.mark.parametrize("operator", BOOLEAN + PAST + FUTURE)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_each_operator_means_what_its_definition_says(operator, data):
    formula, delay = data.draw(formulas(top=operator)), data.draw(st.integers(0, 4))
    spec = ms.compile(f"labels a, b, c task p: X[{delay}] ({text(formula)})")
    for trace in data.draw(st.lists(traces(EVERY_LETTER), min_size=3, max_size=3)):
        assert spec.run(trace)["p"].satisfied == (delay < len(trace) and holds(formula, trace, delay))


@settings(max_examples=settings().max_examples * 3)
@given(specs(), st.data())
def test_every_field_agrees_with_the_reference(source, data):
    spec = ms.compile(source)
    reference = reference_for(spec)
    trace, monitor = data.draw(traces(reference.letters)), spec.monitor()
    for at, (labels, expected) in enumerate(zip(trace, reference.run(trace, last=False), strict=True)):
        ending = monitor.copy()
        ending.step(labels, last=True)
        assert_same(ending, reference.run(trace[: at + 1])[-1])
        monitor.step(labels)
        assert_same(monitor, expected)
    assert {name: status.satisfied for name, status in spec.run(trace).items()} == testing.reference(spec, trace)


@settings(max_examples=settings().max_examples * 2)
@given(specs(depth=3, max_properties=1))
def test_automata_are_minimal_and_numbered_as_the_reference_does(source):
    spec = ms.compile(source)
    reference = reference_for(spec)
    for name, rule in reference.rules.items():
        automaton = spec[name].automaton
        assert automaton.num_states == len(set(rule.numbers.values()))
        for state, targets in rule.next.items():
            if state in rule.numbers and not rule.rule.recovering:
                found = [automaton.step(rule.numbers[state], letter) for letter in reference.letters]
                assert found == [rule.numbers[target] for target in targets]


@pytest.mark.parametrize(
    ("formula", "grouped"),
    [
        ("!a W b | c", "((!a) W b) | c"),
        ("a -> b -> X c", "a -> (b -> X c)"),
        ("a | b & X c", "a | (b & X c)"),
        ("a -> b <-> X c", "(a -> b) <-> X c"),
        ("a U b U c", "a U (b U c)"),
        ("!a + b > 1 & X c", "(!((a + b) > 1)) & X c"),
        ("F<3 a | G[1..2] b | F[,1] c", "F[0:2] a | G[1:2] b | F[0:1] c"),
        ("a - b - c >= 0 | X a", "a - (b + c) >= 0 | X a"),
    ],
)
def test_grouping(formula, grouped):
    one, other = (ms.compile(f"labels a, b, c task p: G ({f})")["p"].automaton for f in (formula, grouped))
    assert one.to_hoa() == other.to_hoa()


@pytest.mark.parametrize(
    ("statement", "trace", "verdicts", "states"),
    [
        ("safety p: never a", "- a -", "PVV", [0, 1, 1]),
        ("safety p: G (a -> F[0:2] b)", "a - -", "PPV", [1, 2, 3]),
        ("safety p: G (a -> X b) & G (b -> X c) & G !c", "a", "V", [1]),
        ("safety p: G<=1 !a", "- - a", "PSS", [1, 3, 3]),
        ("assume oneof(a, b) safety p: G<=0 !a", "a", "V", [1]),
        ("assume oneof(b, c) & (a <-> b) safety p: G<=0 !a", "c", "S", [2]),
        ("task p: G (a -> WX false) & F b", "a", "V", [1]),
        ("reach_avoid p: reach a avoid b", "- ab", "PV", [0, 2]),
        ("pctl p: P<=0.1 [ F a ]", "- a", "PV", [0, 1]),
        ("pctl p: P>=0.1 [ F a ]", "- a", "PS", [0, 1]),
        ("recovering safety p: G (a -> X b)", "a - a", "PVV", [1, 0, 1]),
    ],
)
def test_state_numbers_never_change(statement, trace, verdicts, states):
    monitor, seen = ms.compile(f"labels a, b, c {statement}").monitor(), []
    for letter in trace.split():
        monitor.step(set(letter) - {"-"})
        seen.append((monitor["p"].verdict.name[0], monitor["p"].state))
    assert seen == list(zip(verdicts, states, strict=True))


def test_recovering_restarts_all_parts_and_keeps_the_past():
    spec = ms.compile("labels a, b, c, d, k recovering safety p: G (a -> X[2] b) & G !c & G (d -> O k)")
    monitor = spec.monitor()
    assert [monitor.step(set(x)) for x in ["ak", "c", "", "d", "a", "", ""]] == [0, 1, 0, 0, 0, 0, 1]
    assert (monitor["p"].cum_cost, monitor["p"].violated_at, len(spec["p"].parts)) == (2, 1, 3)
