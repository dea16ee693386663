"""A random agent on one layout of MiniGrid's LavaCrossing, seeing images, with and without a shield.

Needs `minigrid`.
"""

import time

import gymnasium as gym
import typer
from minigrid.wrappers import ImgObsWrapper

import masa_spec as ms
from masa_spec.learning import Shield

SPEC = ms.compile("labels lava  safety dry: never lava")


def layout() -> gym.Env:
    return ImgObsWrapper(gym.make("minigrid:MiniGrid-LavaCrossingS9N1-v0"))


def labels(env: gym.Env) -> set[str]:
    cell = env.unwrapped.grid.get(*env.unwrapped.agent_pos)
    return {"lava"} if cell and cell.type == "lava" else set()


def state(env: gym.Env) -> tuple[int, int, int]:
    return *env.unwrapped.agent_pos, env.unwrapped.agent_dir


def episodes_in_lava(env: gym.Env, episodes: int) -> int:
    count = 0
    env.action_space.seed(0)
    for _ in range(episodes):
        env.reset(seed=0)
        terminated = truncated = False
        while not (terminated or truncated):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        count += bool(labels(env))
    return count


def main(episodes: int = 1000) -> None:
    start = time.process_time()
    model = ms.Model.explore(layout(), labels, state_fn=state, seed=0)
    print(f"{model} in {time.process_time() - start:.1f} s")
    for name, env in (("unshielded", layout()), ("shielded", Shield(ms.attach(layout(), SPEC, labels), model))):
        print(f"{name}: {episodes_in_lava(env, episodes)} of {episodes} episodes touch lava", flush=True)


if __name__ == "__main__":
    typer.run(main)
