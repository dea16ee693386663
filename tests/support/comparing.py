"""Holds a row of a batch against one monitor."""

import pytest
from formulas import EVERY_LETTER

FIELDS = ("verdict", "satisfied", "cum_cost", "violated_at")


MIXED = """assume !(a & b & c)  safety s: G (a -> F<=2 b) & G (c -> X !c)
    recovering safety r: G (c -> Y a) & G !(a & b)
    budget w: sum(0.1 * a + r, window=3) <= 1.2  task t: F a & F b  budget d: sum(b, discount=0.9) <= 2
    pctl p: P<0.5 [ (G<=3 !a) & (G<=4 !b) ]  budget m: mean(c - 0.5 * a) < 0.1"""


def feasible(spec):
    vocabulary = spec.vocabulary
    return [x for x in EVERY_LETTER if not vocabulary.infeasibility(sum(vocabulary.alphabet.bit[name] for name in x))]


def assert_row(status, row, expected, tolerance=1e-12):
    for name in expected:
        one = expected[name]
        wanted = [
            *(float(getattr(one, field)) for field in FIELDS[:3]),
            -1 if one.violated_at is None else one.violated_at,
        ]
        assert [float(getattr(status[name], f)[row]) for f in FIELDS] == pytest.approx(wanted, tolerance, tolerance), (
            name
        )
        if hasattr(one, "value"):
            assert float(status[name].value[row]) == pytest.approx(one.value, tolerance, tolerance), name
