"""Formulas are hash-consed, however they arrive."""

import pickle
from fractions import Fraction

from masa_spec.ir import linear
from masa_spec.ir.nodes import TRUE, always, conjunction, constant, label, look_ahead, negation, until


def test_equal_formulas_are_one_object_even_after_pickling_a_deep_one():
    formula = label("a")
    for _ in range(5000):
        formula = until(TRUE, conjunction([label("b"), formula]), 0, 2)
    assert pickle.loads(pickle.dumps(formula)) is formula
    assert negation(negation(formula)) is formula
    assert (look_ahead(formula), look_ahead(always(formula))) == (10_000, float("inf"))


def test_costs_add_exactly():
    tenth = linear.indicator(label("a")), Fraction(1, 10)
    assert linear.combine([tenth] * 3) is linear.combine([(tenth[0], Fraction(3, 10))])
    assert linear.compare("<=", linear.combine([tenth, (tenth[0], -tenth[1])]), constant(0)) is TRUE
