"""`reference` takes any bound and any number of labels, and looks ahead as the language says."""

import pytest

import masa_spec as ms
from masa_spec import testing


@pytest.mark.parametrize(
    ("statement", "trace", "satisfied"),
    [
        ("safety p: G (a -> F<=3000 b)", "a " * 3000 + "b", True),
        ("safety p: G (a -> F<=3000 b)", "a " * 3001, False),
        ("safety p: G (a -> F<=3000 b)", "a " * 3000, True),
        ("safety p: G<=50000 (a -> X b)", "a", True),
        ("safety p: G (a -> O[0:2000] b)", "b " + "a " * 2001, False),
        ("safety p: G (a -> F<=60 b) & G !b", "- a", False),  # the deadline can no longer be met
        ("safety p: G (a -> F<=60 b) & G (b -> Y c)", "- a", True),
        ("safety p: G (a <-> X !a) & G (b -> F<=50 (a & X a))", "a -", True),  # no one label set goes on
        ("safety p: G (a <-> X !a) & G (b -> F<=50 (a & X a))", "a b", False),
        ("assume !(b & c) safety p: G (a -> X b) & G (a -> X c)", "a", False),
        ("label d = obs > 2 label e = obs > 1 safety p: G (a -> X (d & !e))", "a", False),
        ("recovering safety r: G (a -> F<=30 b) budget p: sum(r) <= 1", "a " * 61, True),
        ("recovering safety r: G (a -> F<=30 b) budget p: sum(r) <= 1", "a " * 62, False),
        ("pctl p: P>0.5 [ G (a -> F<=900 b) ]", "a -", False),
        ("pctl p: P<0.5 [ F H[0:70] a ]", "- a", False),
        ("task p: G (a -> F<=500 b)", "a " * 400, False),
    ],
    ids=lambda value: str(value)[:50],
)
def test_long_bounds_and_look_ahead(statement, trace, satisfied):
    spec = ms.compile(f"labels a, b, c {statement}")
    episode = [set(letter) - {"-"} for letter in trace.split()]
    assert testing.reference(spec, episode)["p"] == spec.run(episode)["p"].satisfied == satisfied


def test_many_labels():
    names = [f"door{i}" for i in range(80)]
    spec = ms.compile(
        f"labels {', '.join(names)} assume atmostone({', '.join(names)}) "
        f"safety p: G (door0 -> X ({' + '.join(names)} >= 1)) safety q: G (door1 -> X (door2 & door3))"
    )
    assert testing.reference(spec, [{"door0"}]) == {"p": True, "q": True}
    assert testing.reference(spec, [{"door0"}, {"door1"}]) == {"p": True, "q": False}
    with pytest.raises(ms.LabelError, match="not a feasible set"):
        testing.reference(spec, [{"door0", "door1"}])
