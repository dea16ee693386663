"""Which label sets related comparisons allow."""

from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_monitor import ReferenceMonitor

import masa_spec as ms
from masa_spec.ir.nodes import Op, postorder
from masa_spec.smt.number_line import outcomes_on_a_line
from masa_spec.smt.solver import Solver

SIDES = ["obs[0]", "obs[1]", "-obs[0]", "abs(obs[1])", "min(obs[0], obs[1])", "max(obs[0], 1)", "action", "info.x", "s"]
COMPARISONS = st.tuples(
    st.sampled_from(SIDES), st.sampled_from(["<", "<=", "==", "!=", ">"]), st.sampled_from(["0", "1", "obs[1]"])
).map(" ".join)


@given(st.lists(COMPARISONS, min_size=3, max_size=3), st.sampled_from(["&", "|", "& !"]))
def test_exactly_the_label_sets_that_readings_can_give_are_feasible(comparisons, joint):
    text = "signal s = action label a = {} label b = {} label c = a {joint} {} safety p: G (a -> X b | c)"
    spec = ms.compile(text.format(*comparisons, joint=joint))
    grid = [-2, -1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 2, 3]
    actions = (
        [None, *grid, -3, 1.5, 4, -0.1, 0.1, 0.75] if any("action" in c or "s " in c for c in comparisons) else [0]
    )
    fields = [None, *grid, -3, 1.5, 4, -0.1, 0.1, 0.75] if any("info" in c for c in comparisons) else [0]
    seen = {
        spec.labels_of([x, y], action=action, info={} if field is None else {"x": field})
        for x, y, action, field in product(grid, grid, actions, fields)
        if field is not None or action is None
    } | {spec.labels_of([x, y], info=info) for x, y in product(grid, grid) for info in [{}, *({"x": v} for v in grid)]}
    for letter in (frozenset(c) for size in range(4) for c in combinations("abc", size)):
        if letter not in seen:
            with pytest.raises(ms.LabelError, match="infeasible"):
                spec.run([letter])
    letters = sorted(seen, key=lambda letter: sum(1 << "abc".index(name) for name in letter))
    trace = letters * 2
    assert spec.run(trace)["p"].state == ReferenceMonitor(spec, letters).run(trace)[-1]["p"].state


CALLS = ["abs({})", "-({})", "min({}, {})", "max({}, {})"]
NUMBERS = st.recursive(
    st.sampled_from(["{x}", "{x}", "gated", "0", "1", "-1", "2.5", "1.0000000000000002"]),
    lambda inner: st.builds(str.format, st.sampled_from(CALLS), inner, inner),
    max_leaves=3,
)


@given(
    st.sampled_from(["obs[0]", "info.v", "reward"]),
    st.lists(st.tuples(NUMBERS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), NUMBERS), min_size=1, max_size=5),
)
def test_one_number_has_the_outcomes_that_the_solver_finds(x, comparisons):
    labels = " ".join(f"label l{i} = {' '.join(parts)}" for i, parts in enumerate(comparisons))
    spec = ms.compile(f"signal gated = {x} label first = {x} > 1 {labels.replace('{x}', x)} safety p: never first")
    nodes = postorder(spec.module.definitions.values())
    atoms = [node for node in nodes if node.op in (Op.COMPARE, Op.PRESENT)]
    assert outcomes_on_a_line(atoms, 1000) == sorted(Solver().outcomes(atoms))
