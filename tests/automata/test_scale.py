"""Large specs compile to what they should, and specs past a limit are refused."""

import subprocess
import sys

import pytest
from helpers import spec_of

import masa_spec as ms


def names(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


MANY = f"labels {', '.join(names('a', 250) + names('b', 250))}\n"


@pytest.mark.parametrize(
    ("formula", "states"),
    [
        ("G (a -> F[0:5000] b)", 5002),
        ("G (a -> G[1:5000] !a)", 5002),
        ("G (a -> O[0:5000] b)", 5002),
        ("G (a -> F[1:500] (b & X b))", 1500),
        ("G (a -> X[10] b)", 1025),
        ("G (a -> Y[10] b)", 1025),
        ("G (a -> G[20:40] b)", 1372),
        ("X (" * 199 + "a" + ")" * 199, 202),
        ("G (" + " | ".join(["a", "X b"] * 2000) + ")", 3),
    ],
    ids=lambda value: str(value)[:30],
)
def test_sizes(formula, states):
    assert spec_of(f"safety p: {formula}")["p"].automaton.num_states == states


@pytest.mark.parametrize("kind", ["safety", "recovering safety", "task"])
def test_independent_conjuncts_run_apart(kind):
    rules = " & ".join(f"(a{i} -> F<=3 b{i})" for i in range(50))
    spec = ms.compile(f"{MANY} {kind} p: G ({rules})", max_states=100)
    result = spec.run([{"a7", "a30"}, {"b30"}, set(), {"b8"}, set()])["p"]
    assert (result.violated_at, len(spec["p"].components)) == (3, 50)
    with pytest.raises(ms.SpecError, match=r"(?s)`p`.*100 states.*separate properties"):
        _ = result.state


def test_five_hundred_labels():
    pairs = " | ".join(f"a{i} & b{i}" for i in range(250))
    spec = ms.compile(f"""{MANY} assume atmostone({", ".join(names("a", 250))})
        safety pairs: never ({pairs})  safety few: G ({" + ".join(names("b", 250))} <= 3)
        safety after: G (b0 -> {" | ".join(f"Y a{i}" for i in range(250))})""")
    result = spec.run([{"a9", "b8"}, {"a249", "b249", "b0"}, set(names("b", 4))])
    assert [(r.violated_at, r.state) for r in result.values()] == [(1, 1), (2, 1), (None, 0)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * (1 << 20), "1 MB"),
        ("safety p: G " + "(" * 201 + "a" + ")" * 201, "200 deep"),
        ("safety p: " + "X " * 5000 + "a", "200 deep"),
        ("def m0 = a " + "".join(f"def m{i + 1} = X m{i} " for i in range(300)) + "safety p: m300", "200 deep"),
        ("def m0(x) = x & x " + "".join(f"def m{i + 1}(x) = m{i}(m{i}(x)) " for i in range(40)), "1,000,000 nodes"),
        ("".join(f"safety p{i}: G (a -> X[17] b) " for i in range(50)) + "task z: G (a -> X[30] F b)", "`z` is past"),
        ("safety p: forall i in 1..2000: forall j in 1..2000: G (obs[i] > j)", "1,000,000 nodes"),
        ("budget p: sum(a) <= 1e999999999", "300 digits"),
        ("task late: G (a -> X[40] F b)", "`late` is past the limit of 200,000 states.*max_states"),
    ],
    ids=lambda value: value[:30],
)
def test_limits(text, words):
    with pytest.raises(ms.SpecError, match=f"(?s){words}"):
        spec_of(text)


def test_a_huge_const_is_refused():
    for value in (10**5000, 1e308, "9" * 5000):
        with pytest.raises(ms.UsageError, match="300 digits"):
            ms.compile("labels a const K = 1 safety p: G<=K a", consts={"K": value})


def test_max_states_counts_the_minimal_automaton():
    text = "labels a, b safety p: G (a -> F<=8 b) | G (a -> F<=5 b)"
    assert ms.compile(text, max_states=10)["p"].automaton.num_states == 10
    with pytest.raises(ms.SpecError, match="9 states"):
        _ = ms.compile(text, max_states=9)["p"].automaton


def test_a_plain_spec_loads_no_heavy_library():
    program = """import sys, masa_spec as ms
ms.compile("labels a label b = abs(obs[0]) > 1 label c = obs[0] > 2 safety p: G (a -> X b)").run([set()])
print(*{"gymnasium", "numba", "scipy", "pysmt", "z3", "hypothesis", "matplotlib"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize("stage", ["F (x{} & X ", "F (x{} & ", "!bad U (x{} & !bad & X "])
def test_a_long_sequence_of_stages_grows_linearly(stage):
    formula = "".join(stage.format(i % 20) + "(" for i in range(40)) + "F x0" + "))" * 40
    spec = ms.compile(f"labels bad, {', '.join(f'x{i}' for i in range(20))} task t: {formula}")
    trace = [labels for i in range(41) for labels in ({f"x{i % 20}"}, set())]
    assert spec.run(trace)["t"].satisfied and not spec.run(trace[:-2])["t"].satisfied


@pytest.mark.parametrize("guard", ["true", "!b0"])
def test_visits_in_any_order_stay_apart_under_an_assumption(guard):
    places = names("a", 20)
    visits = " & ".join(f"({guard} U {place})" for place in places)
    spec = ms.compile(f"{MANY} assume atmostone(b0, {', '.join(places)}) task p: {visits}")
    tour = [{place} for place in reversed(places)]
    assert len(spec["p"].components) == 20
    assert spec.run(tour)["p"].satisfied and not spec.run(tour[1:])["p"].satisfied


def test_visits_that_exclude_each_other_are_seen_to_fail_at_once():
    with pytest.warns(ms.SpecWarning, match="every episode violates"):
        spec = ms.compile("labels a, b assume atmostone(a, b) task p: (!a U b) & (!b U a)")
    assert spec.run([set(), set()])["p"].violated_at == 0
