"""Robustness against its definition, against the verdicts, and in every way of running."""

import copy
import itertools
import math
import pickle
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec.ir.nodes import Op
from masa_spec.testing.formula_texts import formulas

INF = math.inf
LABELS = "label a = obs[0] > 0  label b = obs[1] > 0  label c = obs[2] > 0\n"


def counted(plain, negated, weights, bound):
    """The best choice of which operands hold that keeps to the bound, by the operands that it relies on."""
    choices = (own for own in itertools.product((0, 1), repeat=len(weights)) if np.dot(own, weights) <= bound)
    needs = [[INF, *(np.where(np.less(weights, 0), plain, negated)[np.less(weights, 0) == own])] for own in choices]
    return max(map(min, needs), default=-INF)


def by_definition(rule, obs, terminated):
    """Straight from the table in docs/robustness.md."""

    @cache
    def value(node, at, positive):
        if node.op in (Op.TRUE, Op.LABEL):
            return INF if node.op is Op.TRUE else obs[at, "abc".index(node.value)]
        if node.op is Op.NOT:
            return -value(node.args[0], at, not positive)
        if node.op is Op.AND:
            return min(value(arg, at, positive) for arg in node.args)
        if node.op in (Op.IFF, Op.AT_MOST):
            plain, negated = ([sign * value(arg, at, positive == (sign > 0)) for arg in node.args] for sign in (1, -1))
            return max(min(plain), min(negated)) if node.op is Op.IFF else counted(plain, negated, *node.value)
        (left, right), (low, high, weak), best, kept = node.args, node.value, -INF, INF
        for distance, there in enumerate(range(at, len(obs)) if node.op is Op.UNTIL else range(at, -1, -1)):
            if distance >= low:
                best = max(best, min(kept, value(right, there, positive)))
            if distance == high:
                return best
            kept = min(kept, value(left, there, positive))
        is_favoured = weak if terminated and rule.has_deadlines else positive and not rule.finite
        return max(best, kept) if node.op is Op.UNTIL and is_favoured else best

    return value(rule.formula, 0, True)


@st.composite
def rules(draw):
    kind, top = draw(st.sampled_from(["task", "safety"])), draw(st.sampled_from(["G", "G[1:6]", "initially", "F<=5"]))
    body = draw(formulas("abc", 3, signs=() if kind == "task" else (True,)))
    top = draw(st.sampled_from([top, "F", "c U"])) if kind == "task" else top
    return ms.compile(f"{LABELS}{kind} p: {top} ({body})")


def walk(seed, length, width=3):
    return np.random.default_rng(seed).normal(size=(length, width))


def online(spec, obs, terminated=False):
    monitor = spec.monitor(robustness=True)
    for at, row in enumerate(obs, 1):
        monitor.observe(row, terminated=terminated and at == len(obs))
        yield monitor["p"].robustness


def of_prefixes(spec, obs, terminated=False, xp=np, **options):
    lengths = np.arange(1, len(obs) + 1)
    padded = np.where((lengths[:, None] >= lengths)[..., None], obs, np.nan)
    ends = xp.asarray((lengths == len(obs)) & terminated)
    return spec.robustness(xp.asarray(padded), lengths=xp.asarray(lengths), terminated=ends, **options)["p"]


@settings(max_examples=settings().max_examples * 3)
@given(rules(), st.integers(0, 99), st.booleans())
def test_against_the_definition(spec, seed, terminated):
    obs = walk(seed, 30)
    note(spec.module.source.text)
    expected = [by_definition(spec["p"].definition, obs[:n], terminated and n == 30) for n in range(1, 31)]
    assert of_prefixes(spec, obs, terminated).tolist() == expected
    assert of_prefixes(spec, obs, terminated, smooth=1e7) == pytest.approx(expected, abs=1e-4)
    assert list(online(spec, obs, terminated)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "safety p: G (a -> F[13:70] b) & G (c -> a U[5:33] b) & G (a S[20:41] b | c)",
        "safety p: G[10:150] (a -> F<=40 G<=9 b)",
        "task p: G (a -> F[2:20] (b U (c & G[3:17] !a)) | G b)",
        "task p: " + "F (a & X (!c U (b & " * 20 + "true" + ")))" * 20,
    ],
)
def test_long_episodes_and_bounds(text):
    spec, obs = ms.compile(LABELS + text), walk(0, 400).cumsum(axis=0) % 3 - 1
    assert list(online(spec, obs, True)) == of_prefixes(spec, obs, True).tolist()
    assert list(online(spec, obs[:130]))[-1] == by_definition(spec["p"].definition, obs[:130], False)


@pytest.mark.parametrize(
    ("atom", "expected"),
    [
        ("obs[0] <= 3", 2), ("obs[0] == 4", -3), ("obs[1] != 0", 2), ("obs[1]", INF), ("!isnan(obs[0])", INF),
        ("any(obs > 4)", 1), ("all(obs > -3 & obs < 5.5)", 0.5), ("count(obs > 0) >= 1", 1), ("d", -INF),
        ("atmostone(obs[0] > 0, obs[1] > 0, obs[2] > 0)", -1), ("obs[0] > 0 <-> obs[1] > 0", -1),
        ("obs[1] > 0 -> sqrt(obs[1]) > 9", 2), ("reward > 0", INF), ("obs[0] > 0 & reward > 0", 1), ("named", 1),
        ("obs[0] > prev(obs[0])", INF), ("exp(900 * obs[0]) >= exp(900 * obs[2])", 0),
    ],
)  # fmt: skip
def test_atoms(atom, expected):
    spec = ms.compile(f"labels d  label named = obs[0] > 0 & reward > 0  safety p: G ({atom})")
    monitor, obs = spec.monitor(robustness=True), np.array([1.0, -2.0, 5.0])
    monitor.observe(obs, labels=set())
    whole = spec.robustness(obs[None, None], reward=np.zeros((1, 1)), labels={"d": np.zeros((1, 1), bool)})
    assert monitor["p"].robustness == whole["p"][0] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("budget p: sum(0.1 * b) <= 0.3", 0), ("budget p: E[mean(obs[0] > 0)] <= 1", 0.5),
        ("signal x = obs[0]  budget p: sum(x, window=2) <= 4", -1), ("signal x = obs[0]  budget p: max(x) <= 4", 1),
        ("signal x = obs[0]  budget p: sum(x, discount=0.5) <= 4", 1), ("pctl p: P>=0.9 [ sum(a) <= 5 ]", 3),
        ("recovering safety r: G (a -> F<=1 c)  budget p: sum(r) <= 5", 4),
        ("pctl p: P>=0.9 [ F a ]", 3), ("pctl p: P<=0.1 [ F a ]", -3), ("pctl p: P>=0.9 [ G (b -> X b) ]", -1),
    ],
)  # fmt: skip
@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "torch"])
def test_budgets_and_probabilities(text, expected, library):
    spec, obs = ms.compile(LABELS + text).select("p"), np.array([[2.0, 1, -1], [3, 1, -1], [-2, -1, -1], [0, 1, -1]])
    assert list(online(spec, obs))[-1] == expected
    assert np.asarray(of_prefixes(spec, obs, xp=pytest.importorskip(library))) == pytest.approx(
        list(online(spec, obs)), abs=1e-6
    )


def gradient(spec, obs, library, smooth=None):
    if library == "jax":
        with jax.enable_x64(obs.dtype == float):
            return np.asarray(jax.jit(jax.grad(lambda x: spec.robustness(x[None], smooth=smooth)["p"][0]))(obs))
    given = pytest.importorskip("torch").tensor(obs, requires_grad=True)
    spec.robustness(given[None], smooth=smooth)["p"][0].backward()
    return given.grad.numpy()


@pytest.mark.parametrize(("library", "share"), [("torch", 2), ("jax", 25)])
def test_gradients_agree_with_finite_differences(library, share):
    @settings(max_examples=settings().max_examples // share)
    @given(rules(), st.integers(0, 99), st.sampled_from([None, 3.0]))
    def check(spec, seed, smooth):
        obs, nudges = walk(seed, 9), 1e-6 * np.eye(27).reshape(27, 9, 3)
        up, down = (spec.robustness(obs + sign * nudges, smooth=smooth)["p"] for sign in (1, -1))
        assume(np.isfinite(up).all())
        assert gradient(spec, obs, library, smooth).ravel() == pytest.approx((up - down) / 2e-6, abs=1e-5)

    check()


@pytest.mark.parametrize("library", ["jax", "torch"])
@pytest.mark.parametrize("smooth", [None, 5.0])
def test_a_gradient_has_no_nan_where_arithmetic_is_singular(library, smooth):
    spec = ms.compile("""safety p: G (norm(obs[0:2]) < 9 & sqrt(abs(obs[0])) + obs[1] ** 0.5 < 9)
        & G (atan2(obs[0], obs[1]) < 9)
        & G (obs[0] > 0 -> obs[1] * log(obs[0] - 0.5) / obs[0] < 9 & max(sqrt(obs[0:2] - 1)) < 9) & G (obs[2] > 0)""")
    found = gradient(spec, np.float32([[0, 0, 5], [1, 1, -8]]), library, smooth)
    assert found == pytest.approx(np.array([[0, 0, 0], [0, 0, 1]]), abs=1e-4)


def test_a_gradient_of_a_compiled_function_under_vmap():
    spec = ms.compile("signal x = obs[0] * obs[0] in [0, 9]  signal y = x - prev(x)  budget p: sum(y, window=2) <= 1")
    margin = jax.jit(lambda x: spec.robustness(x[None], lengths=np.array([2]))["p"][0])
    assert jax.vmap(jax.grad(margin))(np.float32([[[1], [2], [np.nan]]])).ravel().tolist() == [2, -4, 0]


@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "torch"])
def test_bad_input_is_refused(library):
    spec, xp = ms.compile("safety p: G (obs[0] < 1)"), pytest.importorskip(library)
    with pytest.raises(ms.LabelError, match="NaN at position 1 of episode 0"):
        spec.robustness(xp.asarray([[[0.0], [np.nan]]]))
    with pytest.raises(ms.LabelError, match="lengths must be"):
        spec.robustness(xp.zeros((1, 2, 1)), lengths=xp.asarray([0]))
    with pytest.raises(ms.UsageError, match="smooth=0"):
        spec.robustness(xp.zeros((1, 2, 1)), smooth=0)


def test_a_monitor_has_a_margin_only_from_readings_and_only_if_asked():
    spec = ms.compile("safety p: G (obs[0] < 1)")
    with pytest.raises(ms.UsageError, match="robustness=True"):
        _ = spec.monitor()["p"].robustness
    with pytest.raises(ms.UsageError, match="use `observe`"):
        spec.monitor(robustness=True).step(set())
    assert math.isnan(spec.monitor(robustness=True)["p"].robustness)


def test_copies_go_their_own_way_and_a_reset_forgets():
    monitor = ms.compile(LABELS + "safety p: G (a -> X[2] b)").monitor(robustness=True)
    monitor.observe([5, 0, 0])
    for twin in (copy.copy(monitor), pickle.loads(pickle.dumps(monitor)), monitor):
        assert [twin.observe([-9, -1, 0]) * 0 + twin["p"].robustness for _ in range(2)] == [INF, -1]
    monitor.reset()
    monitor.observe([5, 0, 0])
    assert monitor["p"].robustness == INF


def test_too_many_nested_operators_are_refused_only_online():
    spec = ms.compile(LABELS + "task p: " + "(" * 14 + "a" + " U b) U c)" * 7)
    with pytest.raises(ms.UsageError, match=r"more than 12.*spec\.robustness"):
        spec.monitor(robustness=True)
    assert spec.robustness(np.ones((1, 3, 3)))["p"] == 1


def in_each_library(spec, obs):
    torch = pytest.importorskip("torch")
    yield lambda: spec.robustness(obs)
    yield lambda: spec.robustness(torch.tensor(obs))
    yield lambda: spec.robustness(jax.numpy.asarray(obs))
    yield lambda: jax.block_until_ready(jax.jit(spec.robustness)(obs))


def test_prev_and_counts_at_a_threshold_agree_in_every_library():
    spec = ms.compile("""
        safety calm: G (obs[0] - prev(obs[0]) < 1)
        recovering safety low: always (obs[0] <= 0.1)
        budget high: sum(obs[0] > 0.1) <= 1
        budget often: sum(low) <= 9
    """)
    obs = np.full((1, 5, 1), 0.1, np.float32)  # which is over 0.1
    for margins in in_each_library(spec, obs):
        assert [float(margins()[name][0]) for name in ("calm", "high", "often")] == [1, -4, 4]
    gradient = jax.jit(jax.grad(lambda obs: sum(spec.robustness(obs).values())[0]))(obs)
    assert np.isfinite(gradient).all() and gradient.any()


def test_a_broken_assumption_is_an_error():
    spec = ms.compile(LABELS + "assume !(a & b)  safety p: never c")
    obs = -np.ones((2, 3, 3), np.float32)
    assert [float(margins()["p"][0]) for margins in in_each_library(spec, obs)] == [1] * 4
    obs[1, 2, :2] = 1
    assert spec.robustness(obs, lengths=[3, 2])["p"].tolist() == [1, 1]
    for margins in in_each_library(spec, obs):
        with pytest.raises(Exception, match=r"break `assume .* at position 2 of episode 1"):
            margins()
