"""Specs that compile, but look like mistakes."""

import pytest
from helpers import spec_of

import masa_spec as ms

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


@pytest.mark.parametrize(("text", "code", "cheap"), LINTS, ids=[case[0] for case in LINTS])
def test_lints(text, code, cheap, recwarn, snapshot):
    assert [warning.code for warning in ms.lint(spec_of(text))] == [code]
    assert [f"warning[{code}]" in str(warning.message) for warning in recwarn] == [True] * cheap
    assert str(ms.lint(spec_of(text))[0]) == snapshot


def test_a_conflict_names_a_smallest_set_and_sound_specs_are_quiet():
    (warning,) = ms.lint(
        spec_of("task t: F a safety x: G (c -> X !c) safety u: G (a -> b) safety v: G (b -> c) safety w: never (c & a)")
    )
    assert warning.message == "no episode can satisfy all of `t`, `u`, `v`, `w`"
    assert not ms.lint(
        spec_of("budget p: sum(a, window=3) < 3 task t: G (a -> F b) recovering safety r: G !a & G (c -> O b)")
    )


def test_a_budget_that_nothing_keeps_to_is_blamed_alone():
    assert [found.code for found in ms.lint(spec_of("task t: F (a -> b) budget z: sum(b) <= -1"))] == ["never-holds"]
