import re
from pathlib import Path

import pytest
from editing import EVERYTHING, scattered_specs
from hypothesis import given, settings

import masa_spec as ms
from masa_spec.diagnostics import Source
from masa_spec.editor.formatting import format_source

LONG = ["a" * 40, "b" * 40, "c" * 40]


def formatted(text):
    return format_source(Source.of(text))


def comments(text):
    return [comment.rstrip() for comment in re.findall(r"(?:#|//).*", text)]


@settings(max_examples=40)
@given(scattered_specs())
def test_formatting_keeps_meaning_and_comments_and_is_idempotent(text):
    new = formatted(text)
    assert formatted(new) == new
    assert comments(new) == comments(text)
    before, after = ms.compile(text), ms.compile(new)
    assert (after.labels, after.fingerprint, after.module.tests) == (
        before.labels,
        before.fingerprint,
        before.module.tests,
    )
    for old, rule in zip(before.rules, after.rules, strict=True):
        assert rule.automaton.to_dot() == old.automaton.to_dot()


def test_any_spacing_of_the_same_tokens_gives_one_layout():
    spread = re.sub(r"([(),:\[\]{}=&]) ?", r"  \1\n ", EVERYTHING.replace("<=", "§").replace("obs[i, 0] > 0", "¶"))
    assert (
        formatted(
            spread.replace("§", " <= ").replace("¶", "obs[i, 0] > 0").replace(" \n", " ").replace("\n  ", " ")
        ).split()
        == EVERYTHING.split()
    )
    assert formatted(EVERYTHING) == EVERYTHING


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n\n#top\n\n\n\nlabels a,b;;task t:F(a&!b);#end", "#top\n\nlabels a, b\ntask t: F (a & !b)  #end\n"),
        ("labels a pctl p:Pmax = ?[F [ 1 : 2 ]a]", "labels a\npctl p: Pmax=? [ F[1:2] a ]\n"),
        ("def m( x )=X x", "def m(x) = X x\n"),
        ("", ""),
        ("labels a\u2028# one\u2028task t: F a", "labels a\n# one\ntask t: F a\n"),
        (
            "labels a, b safety p: G a # one\n# two\n& G b",
            "labels a, b\nsafety p:\n    G a  # one\n    # two\n    & G b\n",
        ),
        (
            "labels {0}, {1}, {2} safety p: G ({0} & {1} -> X {2})".format(*LONG),
            "labels {0}, {1},\n    {2}\nsafety p: G (\n    {0} & {1}\n    -> X {2}\n)\n".format(*LONG),
        ),
        # Joined, these tokens would read as others.
        ("const K = 9; // 3\nconst  J = 1", "const K = 9;  // 3\nconst J = 1\n"),
        ("task t:  forall i in 1. ..2: F obs[i]", "task t: forall i in 1. ..2: F obs[i]\n"),
        # The text of these comparisons is a label's name.
        ("label x=obs[1]>2 task t:F(x&obs[0]>1+  2)", "label x = obs[1] > 2\ntask t: F (x & obs[0]>1+ 2)\n"),
        ("label x=obs[1]>2 task t:F(obs[1] > 2)", "label x = obs[1]>2\ntask t: F (obs[1] > 2)\n"),
        ("def m(x)=x>1 task t:F m( obs[0]*2 )", "def m(x) = x>1\ntask t: F m(obs[0]*2)\n"),
        ("def m(x)=x>1 task t:F m( obs[0]>1|obs[1] )", "def m(x) = x>1\ntask t: F m(obs[0]>1 | obs[1])\n"),
    ],
)
def test_layout(text, expected):
    assert formatted(text) == expected
    assert formatted(expected) == expected


@pytest.mark.parametrize("text", ["labels a task t: F (a", "task t: F  a", "labels a assume a&!a task t: F a"])
def test_a_text_with_errors_is_refused(text):
    with pytest.raises(ms.SpecError):
        formatted(text)


def test_deep_and_long_statements():
    deep = "labels a safety p: G " + "(a & X " * 150 + "a" + ")" * 150
    wide = "labels a safety p: G (" + " & ".join(["X a"] * 500) + ")"
    for text in (deep, wide):
        assert formatted(new := formatted(text)) == new
    assert max(map(len, new.splitlines())) <= 120


def test_the_bundled_macros_are_laid_out():
    text = Path("masa_spec/syntax/patterns.masa").read_text(encoding="utf-8")
    assert formatted(text) == text
