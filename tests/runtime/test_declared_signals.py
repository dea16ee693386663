"""A signal that is passed beside label sets is never silently ignored."""

import numpy as np
import pytest

import masa_spec as ms

SPEEDS = np.array([[0.0, 9.0], [0.0, 0.1]])


def by_monitor(spec, labels):
    return [spec.run([set(), set()], signals={"v": row})["p"].satisfied for row in SPEEDS]


def by_batch(spec, labels):
    return spec.run_batch(labels, signals={"v": SPEEDS})["p"].satisfied.tolist()


def by_pure_steps(spec, labels):
    state = spec.initial_state(2)
    for at in range(2):
        state, _ = spec.step(state, labels[:, at], signals=SPEEDS[:, at, None])
    return spec.status(state)["p"].satisfied.tolist()


@pytest.mark.parametrize("way", [by_monitor, by_batch, by_pure_steps])
def test_comparisons_follow_from_the_signals_or_the_call_is_refused(way):
    text = "labels a signals v safety p: never (a | v > 0.5)"
    assert way(ms.compile(text), np.zeros((2, 2, 2), bool)) == [False, True]
    with pytest.raises(ms.LabelError, match=r"`v` would be ignored.*`observe`"):
        way(ms.compile(f"{text} safety q: never obs[0] > 1"), np.zeros((2, 2, 3), bool))


def test_labels_that_contradict_a_budget_s_signal_are_refused(xp):
    spec = ms.compile("signals v safety p: never v > 0.5 safety q: never obs[0] > 1 budget b: sum(v) <= 99")
    labels = np.zeros((2, 2, 2), bool)
    for way in (by_monitor, by_batch):
        with pytest.raises(ms.LabelError, match=r"`v > 0.5` is not what the given signals make it"):
            way(spec, labels)
    state, _ = spec.step(
        spec.initial_state(2, xp=xp), xp.asarray(labels[:, 1]), signals={"v": xp.asarray(SPEEDS[:, 1])}
    )
    assert spec.status(state).invalid.tolist() == [True, False]
    labels[0, 1, 0] = True
    assert by_batch(spec, labels) == by_pure_steps(spec, labels) == [False, True]
