"""One graded cost, as a Python `cost_fn` and as the budget in graded_cost.masa. Both add decimals exactly."""

from pathlib import Path

import gymnasium as gym

import masa_spec as ms

OBSTACLE, DOWN = 27, 2  # three cells below the colour grid's start


def label_fn(cell: int) -> set[str]:
    distance = abs(cell // 9 - OBSTACLE // 9) + abs(cell % 9 - OBSTACLE % 9)
    return {"collision"} if distance == 0 else {"near_obstacle"} if distance <= 2 else set()


def cost_fn(labels: frozenset[str]) -> float:
    return 10.0 * ("collision" in labels) + 0.1 * ("near_obstacle" in labels)


def main() -> None:
    steady = {"slip_prob": 0.0}
    in_python = ms.make_env(
        "colour_grid_world", "cmdp", 10, label_fn=label_fn, cost_fn=cost_fn, budget=10.3, env_kwargs=steady
    )
    in_masa = ms.attach(
        gym.make("masa_spec/ColourGridWorld-v0", **steady), Path(__file__).with_suffix(".masa"), label_fn
    )
    in_python.reset(seed=0)
    in_masa.reset(seed=0)
    for step in range(1, 7):
        episode = in_python.step(DOWN)[-1]["constraint"]["episode"]
        labels, wear = in_masa.step(DOWN)[-1]["labels"], in_masa.monitor["wear"]
        assert (wear.cum_cost, wear.satisfied) == (episode["cum_cost"], episode["satisfied"])
        print(f"step {step}: {', '.join(labels):14} cost {wear.cost:<5} total {wear.cum_cost:<5} {wear.verdict.name}")


if __name__ == "__main__":
    main()
