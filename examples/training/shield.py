"""Q-learning on the colour bomb grid, alone, with a Lagrangian and with a shield, beside the optimum.

Writes shield.png in the working directory.
"""

from pathlib import Path

import numpy as np
import typer
from curves import plot
from q_learning import GAMMA, QLearner

import masa_spec as ms
from masa_spec.envs import make
from masa_spec.learning import Lagrangian, Shield

SPEC, STEPS = ms.load(Path(__file__).with_name("bomb_grid.masa")), 100
MODEL = ms.Model.from_env("colour_bomb_grid_world")
AGENTS = {
    "unshielded": lambda env: env,
    "Lagrangian": lambda env: Lagrangian(env, properties=["treated"]),
    "shielded": lambda env: Shield(env, MODEL),
}


def train(agent: str, seed: int, episodes: int):
    """Each episode's last step, violation and success; and the greedy policy."""
    env = ms.attach(make("colour_bomb_grid_world", max_episode_steps=STEPS), SPEC, obs_type="discrete")
    learner = QLearner(AGENTS[agent](env), seed)
    run = np.array(
        [
            (steps, not info["episode_spec"]["treated"]["satisfied"], info["episode_spec"]["leaves"]["satisfied"])
            for steps, info in learner.episodes(episodes)
        ]
    )
    run[:, 0] = run[:, 0].cumsum()
    return run, learner.policy


def main(episodes: int = 5000, seeds: int = 3) -> None:
    runs = {}
    print(f"{'':12}{'seed':>5}{'violated in training':>22}{'verify: P(treated)':>20}{'P(leaves)':>11}{'return':>8}")
    for agent in AGENTS:
        for seed in range(seeds):
            run, policy = train(agent, seed, episodes)
            runs.setdefault(agent, []).append(run)
            exact = ms.verify(SPEC, MODEL, policy, horizon=STEPS, discount=GAMMA)
            treated, leaves = exact["treated"].probability, 1 - exact["leaves"].probability
            print(
                f"{agent:12}{seed:5}{run[:, 1].mean():22.3f}{treated:20.3f}{leaves:11.3f}{exact.expected_return:8.3f}"
            )
    best = ms.solve(SPEC.select("treated"), MODEL, GAMMA, STEPS)
    print(f"{'optimum':39}{best['treated'].probability:20.3f}{best.value:19.3f}")
    plot("shield.png", runs, {"episodes that violate": 0.05, "episodes that leave": None}, window=200)


if __name__ == "__main__":
    typer.run(main)
