"""Mistakes with batches and pure states never read as safe."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import spec_of

import masa_spec as ms


def test_a_batch_result_has_no_truth_value():
    spec = spec_of("safety p: never a")
    for result in (spec.run_batch(np.ones((1, 1, 3), bool)), spec.status(spec.initial_state(1))):
        for value in (result, result["p"]):
            with pytest.raises(TypeError, match="neither true nor false"):
                bool(value)


@pytest.mark.parametrize(
    ("ours", "other"),
    [
        ("budget p: sum(a) <= 1", "budget p: sum(b) <= 1"),
        ("budget p: sum(a) <= 1", "budget p: sum(a) <= 1.5"),
        ("budget p: sum(a, discount=0.9) <= 1", "budget p: sum(a, discount=0.8) <= 1"),
        ("safety p: never a", "recovering safety p: never a"),
        ("pctl p: P>=0.5 [ G a ]", "pctl p: P<=0.5 [ G a ]"),
        ("label d = obs > 1 safety p: never d", "label d = obs > 2 safety p: never d"),
    ],
)
def test_a_state_belongs_to_its_spec(ours, other):
    state = spec_of(ours).initial_state(1)
    assert not spec_of(f"# the same, compiled again\n{ours}").status(state).invalid[0]
    with pytest.raises(ms.UsageError, match="another spec"):
        spec_of(other).status(state)


def test_a_state_fits_the_same_spec_in_another_process():
    text = "labels a label b = obs > 1 safety p: G (a -> X b) budget q: mean(a) <= 0.5"
    program = f"import masa_spec as ms; print(ms.compile({text!r}).initial_state(1).tag.shape)"
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert shown.strip() == str(ms.compile(text).initial_state(1).tag.shape)


def test_an_invalid_row_costs_1_for_each_rule_until_it_is_reset():
    spec = spec_of("assume atmostone(a, b) signal v = obs safety p: never c task t: F c budget q: sum(v) <= 9")
    labels, none = np.array([[0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 0]], bool), np.zeros((4, 3), bool)
    state, costs = spec.step(spec.initial_state(4), labels, np.arange(4) == 3, {"v": np.array([0, 0, np.nan, 0])})
    assert costs[:, :2].tolist() == [[0, 0], [1, 1], [1, 1], [0, 1]]
    state, costs = spec.step(spec.reset(state, np.arange(4) == 2), none, signals={"v": np.zeros(4)})
    assert costs[:, :2].tolist() == [[0, 0], [1, 1], [0, 0], [1, 1]]
    status = spec.status(state)["p"]
    assert (status.cum_cost.tolist(), status.violated_at.tolist()) == ([0, 2, 0, 1], [-1, 0, -1, 1])


def test_labels_under_vmap_call_the_host_only_for_bad_input(monkeypatch):
    calls, callback = [], jax.debug.callback
    monkeypatch.setattr(jax.debug, "callback", lambda f, *args: callback(lambda *a: calls.append(1) or f(*a), *args))
    spec = ms.compile("signal x = obs[0] in [0, 9] label far = x > 1 safety p: never far")
    labelled = jax.jit(jax.vmap(jax.vmap(lambda obs: spec.label_array(obs[None]))))
    obs = np.arange(6.0).reshape(2, 3, 1)
    assert labelled(obs).ravel().tolist() == [False, False, True, True, True, True]
    jax.effects_barrier()
    assert not calls
    gradient = jax.grad(lambda obs: spec.signal_arrays(obs)["x"].sum())(obs[0])
    assert gradient.ravel().tolist() == [1, 1, 1]
    for bad, words in ((np.nan, "meets a NaN"), (10.5, "is 10.5")):
        with pytest.raises(Exception, match=words):
            jax.block_until_ready(labelled(np.where(obs == 4, bad, obs)))
            jax.effects_barrier()
