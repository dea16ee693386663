"""MASA's observation, vector and normalisation wrappers, one after another."""

import numpy as np

import masa_spec as ms
from masa_spec.envs import colour_bomb_grid_world, colour_grid_world, cont_cartpole
from masa_spec.wrappers import (
    DummyVecWrapper,
    FlattenDictObsWrapper,
    NormWrapper,
    OneHotObsWrapper,
    VecNormWrapper,
    VecWrapper,
)


def grid():
    options = {"label_fn": colour_grid_world.label_fn, "cost_fn": colour_grid_world.cost_fn, "budget": 0.0}
    return ms.make_env("colour_grid_world", "cmdp", 5, **options)


def cartpole():
    options = {"label_fn": cont_cartpole.label_fn, "cost_fn": cont_cartpole.cost_fn, "alpha": 0.01}
    return ms.make_env("cont_cartpole", "pctl", 5, **options)


def main() -> None:
    obs, _ = OneHotObsWrapper(grid()).reset(seed=0)
    print(f"one-hot: {grid().observation_space} becomes shape {obs.shape}, with {obs.sum():g} entry set")

    observations, _ = DummyVecWrapper(OneHotObsWrapper(grid())).reset(seed=0)
    print(f"one environment as a vector: a list of {len(observations)}")

    pair = VecWrapper([OneHotObsWrapper(grid()) for _ in range(2)])
    pair.reset(seed=10)
    for _ in range(5):
        observations, rewards, _, truncated, _ = pair.step([0, 1])
    print(f"two environments: cells {np.argmax(observations, axis=1)}, rewards {rewards}, truncated {truncated}")
    print(f"reset_done: cells {np.argmax(pair.reset_done(truncated)[0], axis=1)}")

    single = NormWrapper(cartpole(), norm_obs=True, norm_rew=False, training=True)
    single.reset(seed=0)
    obs, reward, _, _, info = single.step(np.float32([0.5]))
    print(f"normalised: {obs.round(2)}, reward {reward}; the labels come from the raw values: {set(info['labels'])}")

    observations, _ = VecNormWrapper(VecWrapper([cartpole(), cartpole()]), norm_rew=False).reset(seed=0)
    print(f"normalised together: shape {observations.shape}")

    never_bomb = ms.DFA([0, 1], 0, [1])
    never_bomb.add_edge(0, 1, ms.Atom("bomb"))
    options = {"label_fn": colour_bomb_grid_world.label_fn, "dfa": never_bomb, "obs_type": "dict"}
    pieces = OneHotObsWrapper(ms.make_env("colour_bomb_grid_world", "ltl_safety", 5, **options))
    shapes = {key: space.shape for key, space in pieces.observation_space.items()}
    print(f"flattened: {shapes} becomes {FlattenDictObsWrapper(pieces).reset(seed=0)[0].shape}")


if __name__ == "__main__":
    main()
