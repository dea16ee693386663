import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import masa_spec as ms
from masa_spec import envs
from masa_spec.envs import colour_bomb_grid_world


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("name", envs.BUNDLED)
def test_gymnasium_accepts_and_renders_each(name):
    env = envs.make(name, render_mode="ansi")
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert set("@#") & set(env.render())
    with pytest.raises(ms.UsageError, match="action"):
        env.step(float("nan"))


def test_a_grid_draws_as_generator_choice_does():
    env, rng = colour_bomb_grid_world.ColourBombGridWorld(slip_prob=0.4), np.random.default_rng(3)
    state, _ = env.reset(seed=3)
    for action in np.random.default_rng(0).integers(5, size=500):
        chances, targets, *_ = zip(*env.P[state][action], strict=True)
        state, reward, terminated, _, info = env.step(action)
        assert state == rng.choice(targets, p=chances) and state not in env.walls
        assert reward == terminated == bool(info["labels"] & {"yellow", "blue", "pink"})
        assert info["labels"] == colour_bomb_grid_world.label_fn(state)


def test_slips_and_walls():
    outcomes = {target: chance for chance, target, *_ in colour_bomb_grid_world.ColourBombGridWorld().P[65][3]}
    assert outcomes == pytest.approx({65: 0.975, 74: 0.025})


def test_full_force_is_gymnasiums_cartpole():
    ours, theirs = envs.make("ContCartPole"), gym.make("CartPole-v1")
    assert (ours.reset(seed=5)[0] == theirs.reset(seed=5)[0]).all()
    for push in (1, 0, 1, 1, 0):
        assert (ours.step(np.float32([2 * push - 1]))[0] == theirs.step(push)[0]).all()
    while not (step := ours.step(np.float32([0.5])))[2]:
        assert step[4]["labels"] == {"stable"}
    assert abs(step[0][2]) > 0.2095 and not step[4]["labels"]
