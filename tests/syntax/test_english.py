import json
import re
from pathlib import Path

import pytest
from helpers import run
from hypothesis import given, settings

from masa_spec.diagnostics import Source
from masa_spec.syntax.english import English
from masa_spec.syntax.parser import parse
from masa_spec.testing import specs


def reading(text):
    return English(parse(Source(text))).of_name("p")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("safety p: never a", "`a` never holds."),
        ("safety p: G (a & !b -> F<=3 c)", "Whenever `a` holds and `b` does not hold, within 3 steps, `c` holds."),
        ("safety p: G (a | b & c)", "At every step, `a` holds or (`b` holds and `c` holds)."),
        ("safety p: G ((a | b) & c)", "At every step, (`a` holds or `b` holds) and `c` holds."),
        ("task p: G a -> F b", "If (at every step, `a` holds), then at some step, `b` holds."),
        ("task p: !a U<=4 b", "At every step, `a` does not hold, until, within 4 steps of the start, `b` holds."),
        ("safety p: a W b", "At every step, `a` holds, unless and until `b` holds."),
        ("safety p: a R b", "At every step, `b` holds, unless at an earlier step, `a` holds."),
        ("safety p: G O[2:5] a", "At every step, at some step from 2 to 5 steps earlier, `a` holds."),
        (
            "safety p: G<4 x",
            "At every step from the start to less than 4 steps after the start, `x` holds.",
        ),
        ("task p: WX[2] rise(a)", "2 steps after the start, if the episode lasts that long, `a` has just become true."),
        ("period 1s const T = 2s safety p: G (a -> O<=T b)", "Whenever `a` holds, within the last 2s, `b` holds."),
        ("import patterns safety p: response_within(a, b, 3)", "Whenever `a` holds, within 3 steps, `b` holds."),
        (
            "def m(x, a) = F (x * 2 > 1 & a) task p: m(a + 1, b)",
            "At some step, `(a + 1) * 2` is above 1 and `b` holds.",
        ),
        ("task p: forall i in 1..3: F obs[i]", "For every `i` from 1 to 3, at some step, `obs[i]` holds."),
        (
            "reach_avoid p: reach a avoid b within 9",
            "Within 9 steps of the start, `a` holds, and up to and including that step, "
            "it never happens that `b` holds.",
        ),
        (
            "def m(f) = exists j in 1..2: X[j] f  task p: forall j in 5..6: m(X[j] a)",
            "For every `j` from 5 to 6, for some `j'` from 1 to 2, `j'` steps after the start, "
            "`j` steps later, `a` holds.",
        ),
        (
            "const K = 3 def m(v) = G (v + K > 1) task p: forall K in 1..2: m(K * obs)",
            "For every `K'` from 1 to 2, at every step, `(K' * obs) + K` is above 1.",
        ),
        ("budget p: sum(a, window=5) < 2", "The total of `a` in every window of 5 steps is below 2."),
        ("budget p: E[max(a)] <= 2", "On average over episodes, the greatest value of `a` is at most 2."),
        ("pctl p: P<=0.1 [ sum(a) > 2 ]", "With probability at most 0.1: the total of `a` is above 2."),
        ("pctl p: Pmax=? [ F a ]", "It asks for the greatest probability of this: at some step, `a` holds."),
        ('safety p: never "`[x](y)"', "`` `[x](y) `` never holds."),
    ],
)
def test_reading(text, expected):
    assert reading(text) == expected


def test_the_readings_in_the_docs():
    rows = re.findall(r"^\| `(.*?)` \| (.*) \|$", Path("docs/editors.md").read_text(encoding="utf-8"), re.M)
    assert len(rows) == 2 and all(reading(f"task p: {formula}") == words for formula, words in rows)


@settings(max_examples=30)
@given(specs(signal_budgets=True))
def test_every_property_has_a_reading(text):
    assert English(parse(Source(text))).of_name("p0").endswith(".")


def test_a_huge_or_endless_formula_has_a_short_reading():
    doubling = "def m0(x) = X x " + "".join(f"def m{i + 1}(x) = m{i}(x & x) | m{i}(x + x > 1) " for i in range(60))
    for text in (f"{doubling} task p: m60(a)", "def m = X m task p: m", "task p: " + "X " * 5000 + "a"):
        assert len(reading(text)) < 30_000


def test_explain_shows_it_with_the_consts_that_were_given(tmp_path):
    (path := tmp_path / "s.masa").write_text("labels a period 0.5s const T = 1s const K = 1 task p: F<=T X[K] a")
    expected = "Within 2s of the start, 4 steps later, `a` holds."
    arguments = "explain", path, "--const", "T=2s", "--const", "K=4"
    assert run(*arguments).output.endswith(f"In words:\np: {expected}\n")
    assert json.loads(run(*arguments, "--json").output)["readings"] == {"p": expected}
