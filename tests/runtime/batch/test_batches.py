"""Every way of running a batch gives what one monitor gives."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from comparing import MIXED, assert_row, feasible
from helpers import as_rows, spec_of
from readings import POSITION, VALUES, defining

import masa_spec as ms
from masa_spec.runtime.batch import offline


def check_steps(spec, trace, xp, step, signals=None):
    """Row 0 goes on, and row 1 ends at each position."""
    state, monitor, tolerance = spec.initial_state(2, xp=xp), spec.monitor(), 1e-12 if xp is np else 1e-5
    for at, (labels, row) in enumerate(zip(trace, as_rows(spec, trace), strict=True)):
        rows, ending, one = xp.asarray(np.stack([row, row])), monitor.copy(), signals and {"v": signals[at]}
        many = signals and {"v": xp.asarray([signals[at]] * 2)}
        ended, costs = step(state, rows, last=xp.asarray([False, True]), signals=many)
        monitor.step(labels, signals=one)
        ending.step(labels, last=True, signals=one)
        for i, expected in enumerate((monitor, ending)):
            assert_row(spec.status(ended), i, expected, tolerance)
            assert np.allclose(np.asarray(costs)[i], [expected[name].cost for name in spec.names])
        state, _ = step(state, rows, signals=many)


def test_each_library_agrees_with_the_monitor(xp):
    spec = spec_of(MIXED + " signal v = obs budget e: sum(v * a + abs(v), window=2) <= 3 budget f: mean(v) <= 0.3")
    rng = np.random.default_rng(0)
    trace = [feasible(spec)[i] for i in rng.integers(7, size=14)]
    step = jax.jit(spec.step) if xp is jax.numpy else spec.step
    check_steps(spec, trace, xp, step, (rng.integers(-4, 8, size=14) / 4).tolist())


def test_jax_transformations():
    spec, jnp = spec_of(MIXED), jax.numpy
    labels = np.random.default_rng(1).random((3, 12, 4, 3)) < [0.5, 0.4, 0.2]
    labels[..., 2] &= ~labels[..., 0]

    def episode(labels):
        def step(state, inputs):
            state, costs = spec.step(state, *inputs)
            return spec.reset(state, inputs[1]), (costs, spec.status(state), spec.features(state))

        return jax.lax.scan(
            step, spec.initial_state(4, xp=jnp), (labels, jnp.tile(jnp.arange(12)[:, None] % 6 == 5, 4))
        )[1]

    _, status, features = jax.jit(jax.vmap(episode))(labels)
    expected = spec.run_batch(labels[:, 6:].transpose(0, 2, 1, 3).reshape(12, 6, 3))
    for name in spec.names:
        assert np.array_equal(status[name].violated_at[:, -1].ravel(), expected[name].violated_at)
    state, costs = jax.vmap(spec.step)(spec.initial_state(4, xp=jnp), labels[0, 0])
    assert np.allclose(costs, spec.step(spec.initial_state(4), labels[0, 0])[1])
    assert np.allclose(jax.vmap(spec.features)(state), features[0, 0]) and features.dtype == np.float32
    assert {leaf.dtype.itemsize for leaf in jax.tree.leaves((state, status))} <= {1, 4}


def test_budgets_are_exact_in_every_library(xp):
    spec = spec_of("budget p: sum(1000000.000001 * a) <= 3000000.000003")
    state, labels, verdicts = spec.initial_state(1, xp=xp), xp.asarray([[True, False, False]]), []
    for _ in range(4):
        state, _ = spec.step(state, labels)
        verdicts.append(int(spec.status(state)["p"].verdict[0]))
    assert verdicts == [0, 0, 0, 2]
    with pytest.raises(ms.UsageError, match="too many digits"):
        spec_of("budget p: sum(a + 1e-18 * b) <= 1").initial_state(1, xp=xp)


def test_bad_input_to_a_pure_step_is_invalid_until_reset(xp):
    spec = spec_of("assume atmostone(a, b) signal v = obs safety p: never c budget q: sum(v) <= 1")
    rows, none = xp.asarray([[False] * 3, [True, True, False], [False] * 3, [False] * 3]), xp.asarray([[False] * 3] * 4)
    signals, zeros = {"v": xp.asarray([0.0, 0.0, math.nan, 0.0])}, {"v": xp.asarray([0.0] * 4)}
    state, _ = spec.step(spec.initial_state(4, xp=xp), rows, xp.asarray([False, False, False, True]), signals)
    state, _ = spec.step(state, none, xp.asarray([True] * 4), zeros)
    status = spec.status(state)
    assert status.invalid.tolist() == [False, True, True, True]
    assert status["p"].satisfied.tolist() == status["q"].satisfied.tolist() == [True, False, False, False]
    assert status["p"].verdict.tolist() == [1, 2, 2, 2]
    assert spec.status(spec.reset(state, xp.asarray([False, True, True, False]))).invalid.tolist() == [0, 0, 0, 1]


def test_rows_outside_where_read_nothing(xp):
    spec, rows = spec_of("safety p: never a budget q: sum(a, window=2) <= 0"), xp.asarray([True, False])
    state, costs = spec.step(spec.initial_state(2, xp=xp), xp.asarray([[True] * 3] * 2), last=True, where=rows)
    assert (costs.tolist(), spec.status(state)["q"].verdict.tolist()) == ([[1, 1], [0, 0]], [2, 0])


def test_a_jax_state_on_the_host_and_torch_under_vmap():
    spec, labels = spec_of("budget q: mean(a) <= 0.5"), np.array([[True, False, False]] * 2)
    state, _ = spec.step(spec.initial_state(2, xp=jax.numpy), labels)
    assert spec.status(jax.device_get(state))["q"].value.tolist() == [1, 1]
    torch = pytest.importorskip("torch")
    assert torch.vmap(spec.step)(spec.initial_state(2, xp=torch), torch.tensor(labels))[1].tolist() == [[1], [1]]


def test_torch_stays_on_the_labels_device():
    torch, spec = pytest.importorskip("torch"), spec_of(MIXED)
    state, costs = spec.step(spec.initial_state(2, xp=torch), torch.zeros((2, 3), dtype=torch.bool, device="meta"))
    outputs = [costs, spec.status(state)["w"].verdict, spec.reset(state, state.ended).components]
    assert {output.device.type for output in outputs} == {"meta"}


def test_many_labels_and_many_parts(monkeypatch):
    monkeypatch.setattr(offline, "_ROWS_AT_ONCE", 100)
    names = [f"a{i}" for i in range(40)]
    spec = ms.compile(f"""labels {", ".join(names)}  assume {" + ".join(names)} <= 12
        recovering safety wide: G ({" + ".join(names[:20])} >= 3 -> X ({" | ".join(names[20:])}))
        safety parts: {" & ".join(f"G (a{i} -> F<=25 a{i + 1})" for i in range(0, 6, 2))}
        budget n: sum(wide) <= 1""")
    labels = np.random.default_rng(0).random((20, 30, 40)) < 0.07
    state = spec.initial_state(20)
    for at in range(30):
        state, _ = spec.step(state, dict(zip(names, labels[:, at].T, strict=True)), last=at == 29)
    with ThreadPoolExecutor(2) as pool:
        results = [*pool.map(pickle.loads(pickle.dumps(spec)).run_batch, [labels, labels.astype(float)])]
    for row, episode in enumerate(labels):
        for result in (*results, spec.status(state)):
            assert_row(result, row, spec.run([dict(zip(names, x, strict=True)) for x in episode]))
    assert 0 < results[0]["n"].satisfied.sum() < 20


GOOD = np.zeros((2, 4, 3), bool)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: s.run_batch(GOOD[0]), "shape"),
        (lambda s: s.run_batch(GOOD[..., :2]), r"positions, 3\)"),
        (lambda s: s.run_batch(GOOD[:, :0]), "empty"),
        (lambda s: s.run_batch(GOOD + 0.5), "`a` is 0.5 at position 0 of episode 0"),
        (lambda s: s.run_batch(GOOD, [4, 5]), "from 1 to 4"),
        (lambda s: s.run_batch(GOOD, [0, 4]), "from 1 to 4"),
        (lambda s: s.run_batch(GOOD | (np.arange(8) == 6).reshape(2, 4, 1)), "atmostone.*position 2 of episode 1"),
        (lambda s: s.step(s.initial_state(2), GOOD[:1, 0]), r"shape \(2, 3\)"),
        (lambda s: s.step(s.initial_state(2), GOOD[:, 0] + 0.2), "bool array"),
        (lambda s: s.step(s.initial_state(2), {"a": GOOD[:, 0, 0], "b": GOOD[:, 0, 0]}), "no array is given for `c`"),
        (lambda s: s.step(s.initial_state(2), dict.fromkeys(["a", "b", "cc"], GOOD[:, 0, 0])), "not declared"),
        (lambda s: s.step(s.initial_state(2), GOOD[:, 0], last=[0, 1]), "last must be"),
        (lambda s: s.step(spec_of(MIXED).initial_state(2), GOOD[:, 0]), "another spec"),
        (lambda s: s.status(spec_of("assume atmostone(a, b) safety p: never b").initial_state(2)), "another spec"),
        (lambda s: s.label_array(np.zeros(2), reward=np.ones(2)), "pass the action"),
        (lambda s: defining("norm(obs)").signal_arrays(np.zeros(4)), r"obs\[None\]"),
        (lambda s: (b := spec_of(MIXED)).step(b.initial_state(2), jax.numpy.asarray(GOOD[:, 0])), "`xp`"),
        (lambda s: s.reset(s.initial_state(2), [1]), "mask must be"),
        (lambda s: s.label_array(np.zeros(2)), "pass `labels=`"),
        (lambda s: s.run_batch(GOOD)["q"], "no property"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ms.MasaError, match=words):
        call(spec_of("assume atmostone(a, b) safety p: never c"))


def batched(value, xp):
    return (
        {key: batched(item, xp) for key, item in value.items()}
        if isinstance(value, dict)
        else xp.asarray(np.array([value] * 2))
    )


@pytest.mark.parametrize(("expression", "value"), VALUES.items())
def test_readings_of_a_batch(expression, value, xp):
    read = lambda position: defining(expression).signal_arrays(**position)["x"]  # noqa: E731
    assert np.asarray((jax.jit(read) if xp is jax.numpy else read)(batched(POSITION, xp))).tolist() == [value] * 2


def test_label_array(xp):
    spec = ms.compile("""label over = obs[0] > 0.1  labels given  label third = obs[1] / 3 > 0.1
        label push = action != 1  label always_on = true  safety p: never over""")
    obs = np.float32([[0.1, 0.3], [0.05, 0.29], [np.nextafter(np.float32(0.1), 0), 0.3]])

    def labels(obs, action, first):
        return spec.label_array(obs, action=action, first=first, labels={"given": first})

    labels = jax.jit(labels) if xp is jax.numpy else labels
    extra = xp.asarray([0, 0, 1]), xp.asarray([True, False, False])
    assert np.asarray(labels(xp.asarray(obs), *extra)).tolist() == [[1, 1, 1, 0, 1], [0, 0, 0, 1, 1], [0, 0, 1, 0, 1]]
    obs[1, 1] = np.nan
    with pytest.raises(Exception, match="label `third` meets a NaN in row 1"):
        np.asarray(labels(xp.asarray(obs), *extra))
        jax.effects_barrier()
    with pytest.raises(ms.LabelError, match="no such item"):
        labels(xp.asarray(obs[:, :1]), *extra)


@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "torch"])
def test_budgets_that_are_stepped_together_keep_their_own_limits(library):
    xp = pytest.importorskip(library)
    forms = ["sum({x}) <= {k}", "sum({x}, window=4) <= {k}", "mean({x}) < 0.{k}5", "sum({x}, discount=0.9) <= {k}"]
    lines = [
        f"budget b{k}_{i}: {form.format(x=x, k=k)}" for k, x in enumerate("abc", 1) for i, form in enumerate(forms)
    ]
    chances = [f"pctl p{k}: P>=0.5 [ sum(a) <= {k} ]" for k in (1, 3)]
    spec = ms.compile("\n".join(["labels a, b, c", *lines[:5], "safety s: G (a -> X b)", *lines[5:], *chances]))
    labels, monitors = np.random.default_rng(0).random((9, 3, 3)) < 0.4, [spec.monitor() for _ in range(3)]
    state, step = spec.initial_state(3, xp), jax.jit(spec.step) if library == "jax.numpy" else spec.step
    for at, rows in enumerate(labels):
        state, costs = step(state, xp.asarray(rows), xp.asarray([at == 8] * 3))
        for monitor, row, own in zip(monitors, rows, np.asarray(costs), strict=True):
            monitor.step(dict(zip("abc", row, strict=True)), last=at == 8)
            assert own.tolist() == [monitor.costs[name] for name in spec.names]
    for name, status in spec.status(state).properties.items():
        assert np.asarray(status.satisfied).tolist() == [monitor[name].satisfied for monitor in monitors]
        expected = [-1 if (at := monitor[name].violated_at) is None else at for monitor in monitors]
        assert np.asarray(status.violated_at).tolist() == expected
