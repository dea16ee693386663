import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import Script, spec_of

import masa_spec as ms
from masa_spec import wrappers
from masa_spec.envs import cont_cartpole


def cartpole():
    return ms.make_env(
        "cont_cartpole", "pctl", 50, label_fn=cont_cartpole.label_fn, cost_fn=cont_cartpole.cost_fn, alpha=0
    )


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_one_hot_then_flatten_in_sorted_key_order():
    spec = spec_of("safety p: never a budget q: sum(a) <= 4")
    env = wrappers.FlattenDictObsWrapper(
        wrappers.OneHotObsWrapper(ms.attach(Script("a", "", ""), spec, obs_type="dict"))
    )
    obs, _ = env.reset()
    assert (obs.shape, obs.dtype, obs[:5].tolist()) == ((103,), np.float32, [0, 1, 0.75, 1, 0])
    check_env(env)


def test_lists_of_environments():
    env = wrappers.VecWrapper([cartpole(), cartpole()])
    observations, infos = env.reset(seed=0)
    assert np.array_equal(observations, [cartpole().reset(seed=seed)[0] for seed in (0, 1)]) and len(infos) == 2
    assert [type(column) for column in env.step([np.zeros(1)] * 2)] == [list] * 5
    again, infos = env.reset_done([False, True], seed=0)
    assert (again[0], infos[0]) == (None, {}) and np.array_equal(again[1], observations[1])
    for bad in (lambda: env.step([np.zeros(1)]), lambda: wrappers.VecWrapper([env.envs[0]] * 2)):
        with pytest.raises(ms.UsageError):
            bad()
    dummy = wrappers.DummyVecWrapper(Script("", "", "", ""))
    assert (dummy.reset()[0], dummy.step([0])[0], dummy.step(0)[0]) == ([0], [1], [2])


def test_normalising_is_as_gymnasiums_and_labels_stay_raw():
    ours, theirs = wrappers.NormWrapper(cartpole(), clip_rew=1e9), gym.wrappers.NormalizeObservation(cartpole())
    many = wrappers.VecNormWrapper(wrappers.DummyVecWrapper(cartpole()), clip_rew=1e9)
    theirs, push = gym.wrappers.NormalizeReward(theirs), np.float32([0.1])
    assert ours.reset(seed=0)[0].shape == theirs.reset(seed=0)[0].shape == many.reset(seed=0)[0].shape[1:]
    for _ in range(10):
        mine, other, listed = ours.step(push), theirs.step(push), many.step([push])
        assert np.allclose(mine[0], other[0], atol=1e-3) and mine[1] == pytest.approx(other[1], 1e-3)
        assert np.array_equal(listed[0], [mine[0]]) and listed[1] == [mine[1]] and mine[4]["labels"] == {"stable"}
    ours.training, mean = False, ours.obs_rms.mean.copy()
    ours.step(push)
    assert np.array_equal(ours.obs_rms.mean, mean)
    assert many.reset_done([False]) == ([None], [{}]) and many.reset_done([True])[0][0] in many.observation_space
    assert many.returns.tolist() == [0]
    with pytest.raises(ms.UsageError, match="attach first"):
        ms.attach(ours, "examples/cartpole.masa")
