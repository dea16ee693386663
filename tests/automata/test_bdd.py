"""Decision diagrams against truth tables."""

import operator
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from masa_spec.automata.bdd import FALSE, TRUE, Bdd

ROWS = list(product([False, True], repeat=4))
TABLES = st.lists(st.booleans(), min_size=len(ROWS), max_size=len(ROWS))


def diagram(bdd, table):
    result = FALSE
    for row, holds in zip(ROWS, table, strict=True):
        if holds:
            result = bdd.or_(result, bdd.conjoin([bdd.variable(i) ^ (not value) for i, value in enumerate(row)]))
    return result


def table_of(bdd, f):
    return [bdd.holds(f, row.__getitem__) for row in ROWS]


@given(TABLES, TABLES, TABLES)
def test_operations_are_right_and_equal_functions_are_one_diagram(a, b, c):
    bdd = Bdd(10**6)
    f, g, h = (diagram(bdd, table) for table in (a, b, c))
    assert table_of(bdd, f) == a
    assert bdd.and_(f, g) == diagram(bdd, list(map(operator.and_, a, b)))
    assert bdd.ite(f, g, h) == diagram(bdd, [y if x else z for x, y, z in zip(a, b, c, strict=True)])
    if g != FALSE:
        assert bdd.and_(bdd.constrain(f, g), g) == bdd.and_(f, g)
        assert bdd.holds(g, bdd.example(g).__contains__)
    assert bdd.or_(f, f ^ 1) == TRUE
