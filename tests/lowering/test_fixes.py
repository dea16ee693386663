"""The rewrites that diagnostics carry."""

import pytest

import masa_spec as ms
from masa_spec.diagnostics import edited

HEAD = "labels a, b, blue\n"
# A text, and what each fix of its first diagnostic makes of it.
CASES = [
    ("safety p: never bleu", "safety p: never blue", None),
    ("safty p: never a", "safety p: never a"),
    ("safety p: alwys a", "safety p: always a"),
    ("safety p: G (a untl<=2 b)", "safety p: G (a until<=2 b)"),
    ("task p: GF a", "task p: G F a"),
    ("task p: Fa", "task p: F a"),
    ("task p: F True", "task p: F true"),
    ("task next: F a", 'task "next": F a'),
    ("task p: F (a & b", "task p: F (a & b)"),
    ("task p: F a)", "task p: F a"),
    ("task p: F obs ≤ 1", "task p: F obs <= 1"),
    ("task p: F[3] a", "task p: F[0:3] a", "task p: F[3:3] a"),
    ("task p: F[5:2] a", "task p: F[2:5] a"),
    ("task p: F>=2 a", "task p: F[2:] a"),
    ("task p: F(0,3) a", "task p: F[0:3] a"),
    ("task p: <> a", "task p: F a"),
    ("task p: F (a xor b)", "task p: F (oneof(a, b))"),
    ("task p: F a within 3", "task p: F<=3 a"),
    ("task p: F -1 < obs[0] < 1", "task p: F (-1 < obs[0] & obs[0] < 1)"),
    ("task p: F 0 < obs[0] < 1 + 2",),
    ("period 8ms task p: F[1ms:7ms] a",),
    ("task p: forall i in [1, 7]: F obs[i]", "task p: forall i in 1..7: F obs[i]"),
    ("task p: F obs = 1", "task p: F obs == 1"),
    ("task p: F obs ^ 2 > 1", "task p: F obs ** 2 > 1"),
    ("task p: F (a --> b)", "task p: F (a -> b)"),
    ("task p: F prev(a)", "task p: F Y (a)"),
    ("task p: F prev a", "task p: F Y a"),
    ("task p: reach a avoid b", "reach_avoid p: reach a avoid b"),
    ("task p: forall i in 2..1: F obs[i]", "task p: forall i in 1..2: F obs[i]"),
    ("task p: F<=K a\nconst K = 2\n", "const K = 2\ntask p: F<=K a\n"),
    ("task p: always a -> F b", "task p: always (a -> F b)", "task p: (always a) -> F b"),
    ("labels near-wall task p: F a", 'labels "near-wall" task p: F a'),
    ("label x, y task p: F x", "labels x, y task p: F x"),
    ("import pattern task p: F a", "import patterns task p: F a", None),
    ("safety recovering p: never a", "recovering safety p: never a"),
    ("safety p: never (a, b)", "safety p: never (a | b)", "safety p: never (a & b)"),
    ("safety p: never a # why\n | b", "safety p: never (a # why\n | b)", None),
    ("safety p: a -> X b", "safety p: always (a -> X b)", "safety p: initially (a -> X b)"),
    ("safety p: G (a -> F b)", "safety p: G (a -> F<=10 b)"),
    ("safety p: always a -> F<=3 b", "safety p: always (a -> F<=3 b)"),
    ("pctl p: P>=99 [ G a ]", "pctl p: P>=0.99 [ G a ]"),
    ("pctl p: P>=99% [ G a ]", "pctl p: P>=0.99 [ G a ]"),
    ("pctl p: P>0 [ F a & F b ]", "pctl p: P>0 [ F (a & F b) ]", "pctl p: P>0 [ (F a) & F b ]"),
    ("pctl p: P>0 [ (F a) || (F b) ]", "pctl p: P>0 [ (F a) | (F b) ]"),
    ("pctl p: P>0 [ sum(a) >= 2 ]", "pctl p: P>0 [ sum(-(a)) <= -(2) ]"),
    ("budget p: sum(a, widow=2) <= 1", "budget p: sum(a, window=2) <= 1"),
    ("budget p: E(sum(a)) <= 1", "budget p: E[sum(a)] <= 1"),
    ("budget p: sum(a) <= 0,5", "budget p: sum(a) <= 0.5"),
    ("signals v in [2, 1] task p: F v > 1", "signals v in [1, 2] task p: F v > 1"),
    ("task goal: F a test t: {a} expect gaol satisfied", "task goal: F a test t: {a} expect goal satisfied"),
]


def first_diagnostic(text):
    try:
        return ms.lint(ms.compile(text))[0]
    except ms.SpecError as error:
        return error.diagnostics[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_fix(case):
    text, *expected = case
    for fix, wanted in zip(first_diagnostic(HEAD + text).fixes, expected, strict=True):
        if wanted is not None:
            assert edited(HEAD + text, fix.edits) == HEAD + wanted
            assert ms.compile(HEAD + wanted).names


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("labels a # all\ntask p: F key", "labels a, key # all\ntask p: F key"),
        ("# title\ntask p: F key", "# title\nlabels key\ntask p: F key"),
        ("labels a safety p: absence(a)", "import patterns\nlabels a safety p: absence(a)"),
    ],
)
def test_fixes_that_add_a_declaration(text, expected):
    assert edited(text, first_diagnostic(text).fixes[-1].edits) == expected


def test_a_long_formula_is_rewritten_whole():
    text = f"{HEAD}safety p: {' & '.join(['a'] * 200)}"
    assert edited(text, first_diagnostic(text).fixes[0].edits).count("a &") == 199
