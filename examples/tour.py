"""Five constraints on two scripted walks through the colour grid: once by `make_env`, and once from tour.masa."""

from pathlib import Path

import gymnasium as gym

import masa_spec as ms
from masa_spec.envs.colour_grid_world import cost_fn, label_fn

RIGHT, DOWN = 1, 2
WALKS = {"onto blue": (1, [DOWN] * 4), "to the goal": (4, [DOWN] * 8 + [RIGHT] * 8)}

never_blue = ms.DFA(states=[0, 1], initial=0, accepting=[1])
never_blue.add_edge(0, 1, ms.Atom("blue"))

# Each constraint, with its options and the property of tour.masa that says the same.
CONSTRAINTS = {
    "cmdp": ({"cost_fn": cost_fn, "budget": 0.0}, "no_cost"),
    "prob": ({"cost_fn": cost_fn, "alpha": 0.1}, "rarely"),
    "pctl": ({"cost_fn": cost_fn, "alpha": 0.01}, "unlikely"),
    "reach_avoid": ({"avoid_label": "blue", "reach_label": "goal"}, "arrive"),
    "ltl_safety": ({"dfa": never_blue, "obs_type": "dict"}, "no_blue"),
}


def walk(env: gym.Env, seed: int, actions: list[int]) -> dict:
    """The `info` of the last step."""
    env.reset(seed=seed)
    return [env.step(action)[-1] for action in actions][-1]


def main() -> None:
    monitored = ms.attach(
        gym.make("masa_spec/ColourGridWorld-v0", render_mode="ansi"), Path(__file__).with_suffix(".masa")
    )
    for title, (seed, actions) in WALKS.items():
        walk(monitored, seed, actions)
        print(f"Walking {title}:\n{monitored.render()}")
        for constraint, (options, name) in CONSTRAINTS.items():
            env = ms.make_env("colour_grid_world", constraint, 40, label_fn=label_fn, **options)
            episode, satisfied = walk(env, seed, actions)["constraint"]["episode"], monitored.monitor[name].satisfied
            assert satisfied == episode["satisfied"]
            print(f"  {constraint:12} {name:9} satisfied={satisfied!s:6} {episode}")
        print()


if __name__ == "__main__":
    main()
