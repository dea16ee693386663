"""`check_monitor` finds the bugs in other people's monitors."""

import pytest
from helpers import NEVER_A, Script, spec_of

import masa_spec as ms
from masa_spec import testing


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


def test_a_stop_iteration_does_not_end_a_search():
    actions = iter([0] * 45)
    with pytest.raises(StopIteration):
        ms.evaluate(NEVER_A, lambda: Script([], []), lambda obs: next(actions))
    with pytest.raises(RuntimeError):
        testing.check_monitor(lambda trace: next(actions), NEVER_A, "p")
