"""`solve` beside an occupancy-measure linear program in scipy's HiGHS, and Storm's multi-objective query.

    python benchmarks/solve.py   # needs `stormpy` 2.0

On slippery grids, each step costs 1, and a hazard or the goal ends the episode. The goal must be reached with 95% of
the greatest probability that any policy has. Every side starts from a model in
memory, and times are CPU seconds. Storm is stopped after 10 s, which then counts as its time.
"""

import statistics
import time
from itertools import product

import numpy as np
from grids import SLIPS, slippery_grid
from scipy.optimize import linprog
from scipy.sparse import eye_array, kron
from verify import storm, storm_model, timed

import masa_spec as ms


def problem(side: int, slip: str) -> tuple[ms.Model, tuple, float]:
    """The model, its grid, and the bound."""
    transitions, labels = grid = slippery_grid(side, slip, 0.05, seed=side)
    rewards = np.full((side * side, len(transitions)), -1.0)
    model = ms.Model(transitions, labels, 0, labels["goal"] | labels["hazard"], rewards)
    safest = ms.verify(ms.compile("labels goal, hazard  pctl p: Pmax=? [ F goal ]"), model)["p"].probability
    return model, grid, round(0.95 * safest, 6)


def highs(model: ms.Model, bound: float) -> tuple[float, float]:
    running, actions = ~model.terminal, np.repeat(~model.terminal, model.num_actions)
    flows = (kron(eye_array(model.num_states), np.ones((1, model.num_actions))) - model.stacked().T).tocsr()
    flows, arrivals = flows[running][:, actions], (model.stacked() @ model.labels["goal"])[actions]
    gains, start = model.rewards[running].ravel(), time.process_time()
    best = linprog(-gains, [-arrivals], [-bound], flows, model.initial[running])
    return time.process_time() - start, -best.fun if best.success else np.nan


def main() -> None:
    ratios: dict[str, list[float]] = {"HiGHS": [], "Storm": []}
    for side, slip in product((50, 100), SLIPS):
        model, grid, bound = problem(side, slip)
        spec = ms.compile(f"labels goal, hazard  pctl p: P>={bound} [ F goal ]")
        mine, best = timed(lambda: ms.solve(spec, model))  # noqa: B023
        assert best["p"].holds
        print(f"{side * side:6,} states, slips {slip:8} P>={bound}  {best.value:.6f} in {mine:.3f} s", flush=True)
        query = f'multi(R{{"reward"}}min=? [ C ], P>={bound} [ F "goal" ])'
        peers = {"HiGHS": highs(model, bound), "Storm": storm(storm_model(*grid, np.abs(model.rewards)), query)}
        for name, (theirs, value) in peers.items():
            ratios[name].append(theirs / mine)
            print(f"    {name} {value and -abs(value)} in {theirs:.2f} s  {theirs / mine:.1f}x", flush=True)
    for name, found in ratios.items():
        print(f"{name}: geometric mean {statistics.geometric_mean(found):.1f}, worst {min(found):.1f}")


if __name__ == "__main__":
    main()
