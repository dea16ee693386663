"""Set-up, reset and step times of contingent problems with many hidden facts. Building the problem is not counted.

python benchmarks/planning.py
"""

import random
import time
from collections.abc import Callable

import numpy as np
from timing import best_times
from unified_planning.environment import Environment
from unified_planning.model import ContingentProblem, FNode, SensingAction

from masa_spec.planning import ContingentEnv, SimulatedExecutionEnvironment

Constrain = Callable[[ContingentProblem, list[FNode]], None]


def problem_of(count: int, constrain: Constrain) -> ContingentProblem:
    """`count` hidden facts, and an action that senses each. In its own environment, so nothing is cached."""
    private = Environment()
    problem, item = ContingentProblem("hidden", private), private.type_manager.UserType("item")
    faulty = problem.add_fluent("faulty", private.type_manager.BoolType(), default_initial_value=False, which=item)
    constrain(problem, [faulty(problem.add_object(f"i{i}", item)) for i in range(count)])
    inspect = SensingAction("inspect", _env=private, which=item)
    inspect.add_observed_fluent(faulty(inspect.parameter("which")))
    problem.add_action(inspect)
    return problem


def small_groups(problem: ContingentProblem, facts: list[FNode]) -> None:
    for i in range(0, len(facts), 10):
        problem.add_oneof_initial_constraint(facts[i : i + 4])
        problem.add_or_initial_constraint(facts[i + 4 : i + 7])
        problem.add_or_initial_constraint([~facts[i + 6], facts[i + 7], facts[i + 8]])
        problem.add_unknown_initial_constraint(facts[i + 9])


def one_oneof(problem: ContingentProblem, facts: list[FNode]) -> None:
    problem.add_oneof_initial_constraint(facts)


def random_clauses(problem: ContingentProblem, facts: list[FNode]) -> None:
    rng = random.Random(0)
    for _ in range(2 * len(facts)):
        problem.add_or_initial_constraint([f if rng.random() < 0.5 else ~f for f in rng.sample(facts, 3)])


def measure(name: str, count: int, constrain: Constrain) -> None:
    made, setups = [], []
    for kind in (SimulatedExecutionEnvironment, ContingentEnv):
        problem = problem_of(count, constrain)
        start = time.perf_counter()
        made.append(kind(problem))
        setups.append(time.perf_counter() - start)
    world, env = made
    order = np.random.default_rng(0).permutation(env.action_space.n)[:20]

    def episode() -> None:
        env.reset(seed=0)
        for action in order:
            env.step(action)

    best = best_times({"world": world.reset, "env": env.reset}, patience=2)
    start = time.perf_counter()
    episode()  # once, since a repeat would find its deductions cached
    step = (time.perf_counter() - start - best["env"]) / len(order)
    print(
        f"{name:15}{count:6} facts  {'uniform' if world.is_uniform else 'solver':8}"
        f"set-up {setups[0]:5.2f} s  reset {best['world'] * 1e3:6.2f} ms   "
        f"ContingentEnv: set-up {setups[1]:5.2f} s  reset {best['env'] * 1e3:6.2f} ms  sensing {step * 1e3:5.2f} ms"
    )


def main() -> None:
    for count in (1000, 4000):
        measure("small groups", count, small_groups)
    for count in (500, 2000):
        measure("one oneof", count, one_oneof)
    for count in (30, 40, 50, 60, 200):
        measure("random clauses", count, random_clauses)


if __name__ == "__main__":
    main()
