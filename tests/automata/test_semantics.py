"""The compiled monitors against the language's definitions and the reference monitor."""

import copy
import pickle
from dataclasses import asdict
from itertools import product

import pytest
from formulas import EVERY_LETTER, LABELS, holds, traces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from reference_monitor import ReferenceMonitor, reference_for

import masa_spec as ms
from masa_spec import testing
from masa_spec.syntax.printer import show
from masa_spec.testing import specs
from masa_spec.testing.formula_texts import BOOLEAN, FUTURE, PAST, formulas


def assert_same(monitor, expected):
    for name, fields in expected.items():
        wanted = {key: value for key, value in asdict(fields).items() if value is not None or key == "violated_at"}
        assert {key: getattr(monitor[name], key) for key in wanted} == pytest.approx(wanted), name


@pytest.mark.parametrize("operator", BOOLEAN + PAST + FUTURE)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_each_operator_means_what_its_definition_says(operator, data):
    formula, delay = data.draw(formulas(LABELS, top=operator)), data.draw(st.integers(0, 4))
    spec = ms.compile(f"labels a, b, c task p: X[{delay}] ({formula})")
    for trace in data.draw(st.lists(traces(EVERY_LETTER), min_size=3, max_size=3)):
        assert spec.run(trace)["p"].satisfied == (delay < len(trace) and holds(formula, trace, delay))


@settings(max_examples=settings().max_examples * 3)
@given(specs(max_bound=3), st.data())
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


@pytest.mark.parametrize(
    "statement",
    [
        "safety p: G (Y true -> a S b)",
        "safety p: never (a S[2:3] b)",
        "safety p: never (O a & O b)",
        "safety p: never (O[1:2] a & O[1:2] b)",
        "safety p: G (O<=1 a | O<=1 b)",
        "task p: F[1:2] (a & X b)",
        "task p: X[2] (a & X b)",
        "budget p: sum(a) < 2",
        "budget p: sum(a + 0.5 * b) <= 1.5",
    ],
)
def test_shortcuts_agree_with_the_reference_on_every_short_episode(statement):
    spec = ms.compile(f"labels a, b {statement}")
    reference = ReferenceMonitor(spec)
    for trace in product(reference.letters, repeat=4):
        assert_same(spec.run(trace), reference.run(trace)[-1])


@settings(max_examples=settings().max_examples * 2)
@given(specs(depth=3, max_properties=1, max_bound=3))
def test_automata_are_minimal_and_numbered_as_the_reference_does(source):
    spec = ms.compile(source)
    reference = reference_for(spec)
    for name, graph in reference.rules.items():
        automaton = spec[name].automaton
        extra = automaton.num_states - len(set(graph.numbers.values()))  # which only a missing reading leads to
        assert extra == 0 or (extra > 0 and spec.module.missing)
        for state, targets in graph.next.items():
            if state in graph.numbers and not graph.rule.recovering:
                found = [automaton.step(graph.numbers[state], letter) for letter in reference.letters]
                assert found == [graph.numbers[target] for target in targets]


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
    assert (monitor["p"].cum_cost, monitor["p"].violated_at, len(spec["p"].components)) == (2, 1, 3)


def task(formula):
    return ms.compile(f"labels a, b, c task p: initially ({formula})")["p"]


@given(formulas(LABELS))
def test_printing_then_parsing_changes_nothing(formula):
    node = task(formula).definition.formula
    assert task(show(node)).definition.formula is node


LAWS = [
    ("!({0} U[1:3] {1})", "!{0} R[1:3] !{1}"),
    ("F<=2 {0}", "{0} | X {0} | X X {0}"),
    ("G ({0} & {1})", "G {1} & G {0}"),
    ("{0} W {1}", "{1} | {0} & WX ({0} W {1})"),
    ("F {0} & ({1} | !{1})", "F F {0}"),
    ("G (a -> G[2:4] {0})", "G (a -> WX WX G<=2 {0})"),
    ("G ({0} -> O a | O b | Y a & Y c)", "G ({0} -> !H (!a & !b) | !(Y (!a | !c) | !Y true))"),
]


@given(st.sampled_from(LAWS), formulas(LABELS, 2), formulas(LABELS, 1))
def test_equivalent_formulas_get_identical_tables(law, first, second):
    one, other = (task(side.format(f"({first})", f"({second})")).automaton for side in law)
    assert one.num_states == other.num_states
    for state in range(one.num_states):
        assert [one.step(state, x) for x in EVERY_LETTER] == [other.step(state, x) for x in EVERY_LETTER]
        assert (one.verdict(state), one.accepts(state)) == (other.verdict(state), other.accepts(state))


class MonitorLife(RuleBasedStateMachine):
    """Steps, resets, copies and pickles in any order leave a monitor where its episode so far puts it."""

    @initialize(source=specs(max_bound=3))
    def start(self, source):
        spec = ms.compile(source)
        self.reference, self.monitor, self.trace, self.ended = reference_for(spec), spec.monitor(), [], False

    @precondition(lambda self: not self.ended)
    @rule(data=st.data(), last=st.sampled_from([False] * 5 + [True]))
    def step(self, data, last):
        self.trace, self.ended = [*self.trace, data.draw(st.sampled_from(self.reference.letters))], last
        self.monitor.step(self.trace[-1], last)

    @precondition(lambda self: self.ended or len(self.trace) > 3)
    @rule()
    def reset(self):
        self.monitor.reset()
        self.trace, self.ended = [], False

    @rule(clone=st.sampled_from([copy.deepcopy, lambda monitor: pickle.loads(pickle.dumps(monitor))]))
    def carry_on_with_a_copy(self, clone):
        old, self.monitor = self.monitor, clone(self.monitor)
        if not self.ended:
            old.step(self.reference.letters[-1], last=True)

    @invariant()
    def agrees(self):
        if self.trace:
            assert_same(self.monitor, self.reference.run(self.trace, last=self.ended)[-1])


TestMonitorLife = MonitorLife.TestCase
TestMonitorLife.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=25)
