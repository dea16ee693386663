"""A `count` or `sum` of one number would make a bound on it hold for ever."""

import numpy as np
import pytest

import masa_spec as ms


def by_monitor(spec, obs, field):
    monitor = spec.monitor()
    monitor.observe(obs)
    monitor.observe(obs, {"x": field}, 0)
    return monitor["p"].cum_cost


def by_batch(spec, obs, field):
    return spec.observe_batch(np.array([[obs] * 2]), info={"x": np.array([[field] * 2])})["p"].cum_cost[0]


def by_pure_step(spec, obs, field):
    return spec.observe(spec.initial_state(1), obs[None], info={"x": np.array([field])})[1][0, 0]


@pytest.mark.parametrize("way", [by_monitor, by_batch, by_pure_step])
@pytest.mark.parametrize(
    "total", ["count(obs[0] > 1)", "count(obs[0] >= obs[1])", "sum(info.x)", 'count(info.get("x", 0) > 1)']
)
def test_one_number_is_refused_and_an_array_is_not(way, total):
    spec = ms.compile(f"safety p: G ({total} <= 3)")
    with pytest.raises(ms.LabelError, match=r"one number and no array.*`budget`"):
        way(spec, np.full(2, 2.0), 2)
    assert way(spec, np.full((2, 1), 2.0), [2]) == 0
    assert way(spec, np.full((2, 4), 2.0), [2] * 4) == 1
