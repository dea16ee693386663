"""The register machine gives what generated Python and numpy give, to the bit."""

import numpy as np
import pytest

import masa_spec as ms
from masa_spec.runtime.predicates import scalar_reader
from masa_spec.runtime.predicates.register_machine import RegisterMachine


@pytest.mark.parametrize("length", [1, 2, 7, 8, 9, 23, 128, 129, 300, 1000])
def test_sums_round_as_numpys_do(length):
    obs = np.random.default_rng(length).normal(size=(5, 1, length))
    result = ms.compile(
        "signal s = sum(obs) signal n = norm(obs) budget p: sum(s) <= 0 budget q: sum(n) <= 0"
    ).observe_batch(obs)
    assert result["p"].value.tolist() == [row.sum() for row in obs[:, 0]]
    assert result["q"].value.tolist() == [np.sqrt((row * row).sum()) for row in obs[:, 0]]


def test_prev_passes_from_one_block_of_rows_to_the_next():
    obs = np.random.default_rng(0).normal(size=(3, 500, 2))
    spec = ms.compile("signal d = max(abs(obs - prev(prev(obs))))  budget p: sum(d) <= 0")
    assert spec.observe_batch(obs)["p"].value == pytest.approx(np.abs(obs[:, 2:] - obs[:, :-2]).max(axis=2).sum(axis=1))


def test_an_image_is_left_to_numpy():
    obs = np.zeros((2, 2, 200, 200), np.uint8)
    obs[1, 1, 5, 7] = 255
    assert ms.compile("safety p: never any(obs > 200)").observe_batch(obs)["p"].violated_at.tolist() == [-1, 1]


def test_one_position_changes_to_the_machine_and_nothing_else_changes(monkeypatch):
    text = """signal s = sum(action * prev(action)) + info.v  signal j = obs[0, 0] - prev(prev(obs[0, 0])) in [-9, 9]
        recovering safety p: G (j > 0 -> exists i in 1..30: obs[i, 0] > 0 & sqrt(obs[i, 0]) > s & obs[i, 1] < 0)
        budget b: sum(s) <= 1"""

    def costs(spec):
        rng, monitor, found = np.random.default_rng(0), spec.monitor(), []
        for at in range(300):
            obs = np.abs(rng.normal(size=(31, 2))) * [1 if at % 9 else -1, (-1) ** at]  # at times, a harmless NaN
            if at % 50 == 0:
                monitor.reset()
            monitor.observe(
                obs, info={"v": rng.normal()} if at % 100 else {}, action=rng.normal(size=3) if at % 50 else None
            )
            found.append((dict(monitor.costs), monitor.labels))
        with pytest.raises(ms.LabelError, match="outside its range"):
            monitor.observe(obs + 99, info={"v": 0}, action=np.ones(3))
        return found

    expected = costs(ms.compile(text))
    monkeypatch.setattr(scalar_reader, "_WORTH_LOADING", 1)
    runs, spec = [], ms.compile(text)
    monkeypatch.setattr(RegisterMachine, "run", counted(runs))
    assert costs(spec) == expected and sum(runs) > 200


def counted(runs):
    run = RegisterMachine.run

    def counting(*arguments):
        runs.append((numbers := run(*arguments)) is not None)
        return numbers

    return counting
