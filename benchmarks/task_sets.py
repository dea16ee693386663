"""Sets of tasks: compiling beside Spot, many tasks beside one under `jit`, and an attached step beside a spec's.

    python benchmarks/task_sets.py      # needs conda-forge's `spot`

Spot caches translations, so each round compiles tasks that neither side has seen.
"""

import time

import gymnasium as gym
import jax
import numpy as np
import spot
from timing import best_times

import masa_spec as ms
from masa_spec.envs.letter_world import DECLARATIONS, LETTERS
from masa_spec.learning import avoidance_tasks, partial_order_tasks

FAMILIES = {"avoidance": avoidance_tasks, "partial order": partial_order_tasks}
ENVS, STEPS = 4096, 200


def seconds(call, *arguments) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compiling(sample) -> None:
    rounds = [sample(LETTERS, 2000, seed=seed) for seed in range(2)]
    ours = min(seconds(ms.Tasks, DECLARATIONS, formulas) for formulas in rounds)
    theirs = min(seconds(list, map(spot.ltlf_to_mtdfa, formulas)) for formulas in rounds)
    print(f"  2000 compile in {ours:.3f} s, and by Spot in {theirs:.3f} s: {theirs / ours:.1f} times as fast")


def scan_of(tasks: ms.Tasks):
    rng = np.random.default_rng(0)
    labels = jax.numpy.asarray(np.eye(25, len(LETTERS), dtype=bool)[rng.integers(25, size=(STEPS, ENVS))])
    ids = jax.numpy.asarray(rng.integers(len(tasks), size=(STEPS, ENVS)))

    def step(state, given):
        state, reward, done = tasks.step(state, given[0])
        return tasks.reset(state, done, given[1]), reward

    scan = jax.jit(lambda labels, ids: jax.lax.scan(step, tasks.initial_state(ids[0]), (labels, ids))[1])
    scan(labels, ids)
    return lambda: scan(labels, ids).block_until_ready()


def under_jit(sample) -> None:
    formulas = sample(LETTERS, 10_000)
    sets = {"one": [max(formulas, key=len)], "many": formulas}
    times = best_times({name: scan_of(ms.Tasks(DECLARATIONS, own)) for name, own in sets.items()})
    rate = ENVS * STEPS / times["many"] / 1e6
    ratio = times["one"] / times["many"]
    print(f"  under jit, 10,000 take {rate:.0f} million steps a second: {ratio:.2f} of the longest alone")


class Idle(gym.Env):
    """Costs next to nothing, so that the wrappers' own time shows."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def __init__(self) -> None:
        self._infos = [
            {"labels": frozenset(LETTERS[i : i + 1])} for i in np.random.default_rng(0).integers(25, size=997)
        ]

    def reset(self, *, seed=None, options=None):
        return 0, {"labels": frozenset()}

    def step(self, action):
        self._infos.append(info := self._infos.pop(0))
        return 0, 0.0, False, False, info


def attached(sample, make) -> None:
    """Resets are included, and the tasks start anew, so that both sides' episodes last 75 steps."""
    formulas = sample(LETTERS, 2000)
    plain = ms.attach(make(), ms.compile(f"{DECLARATIONS} task t: {max(formulas, key=len)}"))
    goal = ms.attach(make(), ms.Tasks(DECLARATIONS, formulas, repeat=True), obs_type="goal")

    def play(env: gym.Env) -> None:
        env.reset(seed=None)
        for action in np.random.default_rng(0).integers(4, size=30_000).tolist():
            if any(env.step(action)[2:4]):
                env.reset()

    times = best_times({"plain": lambda: play(plain), "goal": lambda: play(goal)})
    name = type(plain.unwrapped).__name__
    print(
        f"  on {name}, a step with goal features costs {times['goal'] / times['plain']:.2f} times a plain attached one"
    )


def main() -> None:
    ms.Tasks(DECLARATIONS, ["F a"])
    for name, sample in FAMILIES.items():
        print(name)
        compiling(sample)
        under_jit(sample)
        attached(sample, lambda: ms.envs.make("letter_world"))
        attached(sample, lambda: gym.wrappers.TimeLimit(Idle(), 75))


if __name__ == "__main__":
    main()
