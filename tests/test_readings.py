"""Defined labels and signals."""

import math
import pickle
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_monitor import ReferenceMonitor

import masa_spec as ms
from masa_spec.ir.nodes import Op, postorder
from masa_spec.smt.number_line import outcomes_on_a_line
from masa_spec.smt.solver import Solver

POSITION = {
    "obs": {"v": np.array([3, -4, 0], np.float32), "grid": [[1, 2], [3, 4]], "a b": 2, "cost": 7},
    "info": {"hit": True, "deep": {"x": 0.5}},
    "action": np.array([0.5]),
    "reward": -1,
    "terminated": True,
}
VALUES = {
    "obs.v[0] - obs.v[-2] * 2 / 4": 5,
    '-obs["a b"] + obs.cost + obs.grid[1][0]': 8,
    "norm(obs.v) + norm(obs.v[0], 4)": 10,
    "sum(obs.v[:2] * obs.v[0:2]) + sum(1, reward)": 25,
    "max(abs(obs.v)) + min(obs.grid) + max(reward, 0, -3)": 5,
    "sum(max(obs.v, 0)) + sum(obs.v - min(obs.v))": 14,
    "sum(sqrt(abs(obs.v[1:]) * 4) / (obs.v[1:] + 2))": -2,
    "sqrt(info.deep.x * 8) + info.hit + action": 3.5,
    'info.get("none", -2) + info.get("hit", 0) + info.deep.get("y", true)': 0,
    "2 * (obs.v[0] > 1) + terminated + truncated": 3,
    "1 / obs.v[2]": math.inf,
}


def defining(expression, keyword="signal"):
    return ms.compile(f"{keyword} x = {expression} budget p: sum(x) <= 1")


@pytest.mark.parametrize(("expression", "value"), VALUES.items())
def test_arithmetic(expression, value):
    spec = defining(expression)
    assert spec.signals_of(**POSITION) == {"x": value}
    assert pickle.loads(pickle.dumps(spec)).signals_of(**POSITION) == {"x": value}


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("info.hti", "no field `hti`; did you mean `hit`"),
        ("obs.v[3]", r"shape \(3,\)"),
        ("obs[0]", "mapping"),
        ("obs.v.x", "no mapping"),
        ("obs.v", "holds 3 numbers"),
        ("info.deep", "not a number"),
        ("sum(obs.v[3:])", "empty"),
        ("sum(obs.v[0:9])", "out of range"),
        ("sum(obs.v * obs.grid)", "different lengths"),
        ("sqrt(reward)", "NaN"),
        ("max(1, obs.v[2] / obs.v[2])", "NaN"),
        ("min(sqrt(obs.v))", "NaN"),
    ],
)
@pytest.mark.parametrize("keyword", ["label", "signal"])
def test_what_cannot_be_read_is_an_error(expression, words, keyword):
    spec = defining(expression + " > 0" * (keyword == "label"), keyword)
    with pytest.raises(ms.LabelError, match=words) as caught:
        spec.labels_of(**POSITION)
    assert "different" in words or f"{keyword} `x`" in str(caught.value)


def test_position_zero_lacks_action_reward_and_maybe_info():
    spec = ms.compile("""signal e = sum(action * action) / reward + 1  signal s = info.speed + 1
        label moved = action != 0  label still = !(action != 0)  label low = e < 0.5  label hit = info.hit | obs > 0
        safety p: never hit""")
    assert spec.labels_of(0) == {"still", "low"}
    assert spec.labels_of(1, info={"speed": 1}) == {"still", "low", "hit"}
    assert spec.signals_of(0, info={"speed": 1}) == {"e": 0, "s": 2}
    with pytest.raises(ms.LabelError, match="NaN"):
        spec.labels_of(math.nan)
    with pytest.raises(ms.LabelError, match="speed"):
        spec.labels_of(0, action=1, reward=1, info={"hit": 0})


def test_float32_is_compared_as_float64():
    spec = ms.compile("label a = obs[0] > 0.1 label b = obs[1] > 0.1 label c = obs[2] > 0.1 safety p: never a")
    assert spec.labels_of(np.float32([0.1, 0, 0])) == spec.labels_of(np.float32([0.1, 0, 0]), action=0) == {"a"}


def test_keys_are_never_run_as_code():
    key = "'] + __import__('os').abort() + x['"
    assert defining(f'info["{key}"]').signals_of(0, info={key: 2}, action=0) == {"x": 2}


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


def test_budgets_on_signals():
    spec = ms.compile("""labels wet  signal v = obs  recovering safety r: never wet
        budget total: sum(v * wet + r) <= 3  budget fast: sum(abs(v) > 1) <= 1
        budget burst: sum(v, window=2) <= 1e19""")
    result = spec.run([{"wet"}, {"wet"}, set(), set()], signals={"v": [1e18, -1e18, 0.25, 0.5]})
    assert (result["total"].satisfied, result["fast"].value, result["fast"].violated_at) == (True, 2, 3)
    assert result["burst"].value == 0.75  # the large ones have left the window without a trace
    for signals, words in ((None, "needs the signal"), ({"v": 1, "w": 1}, "no signal"), ({"v": math.nan}, "NaN")):
        with pytest.raises(ms.LabelError, match=words):
            spec.monitor().step(set(), signals=signals)
    assert not spec.run([set(), set()], [{"v": 1}, {"v": 1e20}])["burst"].satisfied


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
