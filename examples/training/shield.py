"""Q-learning on the colour bomb grid, with and without a shield. Writes shield.png in the working directory."""

from pathlib import Path

import numpy as np
import typer
from curves import plot
from q_learning import QLearner

import masa_spec as ms
from masa_spec.envs import make
from masa_spec.learning import Shield

SPEC, STEPS = ms.load(Path(__file__).with_name("bomb_grid.masa")), 100
MODEL = ms.Model.from_env("colour_bomb_grid_world")


def train(shielded: bool, seed: int, episodes: int):
    """Each episode's last step, violation and success; and what `verify` says of the policy, with no shield."""
    env = ms.attach(make("colour_bomb_grid_world", max_episode_steps=STEPS), SPEC, obs_type="discrete")
    learner = QLearner(Shield(env, MODEL) if shielded else env, seed)
    run = np.array(
        [
            (steps, not info["episode_spec"]["treated"]["satisfied"], info["episode_spec"]["leaves"]["satisfied"])
            for steps, info in learner.episodes(episodes)
        ]
    )
    run[:, 0] = run[:, 0].cumsum()
    return run, ms.verify(SPEC, MODEL, learner.policy, horizon=STEPS)


def main(episodes: int = 5000, seeds: int = 3) -> None:
    runs = {}
    print(f"{'':12}{'seed':>5}{'violated in training':>22}{'verify: P(treated)':>20}{'P(leaves)':>11}")
    for agent in ("unshielded", "shielded"):
        for seed in range(seeds):
            run, exact = train(agent == "shielded", seed, episodes)
            runs.setdefault(agent, []).append(run)
            treated, leaves = exact["treated"].probability, 1 - exact["leaves"].probability
            print(f"{agent:12}{seed:5}{run[:, 1].mean():22.3f}{treated:20.3f}{leaves:11.3f}")
    plot("shield.png", runs, {"episodes that violate": 0.05, "episodes that leave": None}, window=200)


if __name__ == "__main__":
    typer.run(main)
