"""The learning wrappers, and contingent problems."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from planning import problem_of, small_groups
from unified_planning.plans import ActionInstance

import masa_spec as ms
from masa_spec.learning import Counterfactuals, Lagrangian, Shaping, Shield
from masa_spec.planning import ContingentEnv, SimulatedExecutionEnvironment, read_pddl, run_closed_loop

from .analysis import lake, written
from .workloads import RULES, Job, Replay, case, label_fn, spec, stepping


def wrapped(wrapper, compiled: ms.Spec, **options) -> Job:
    """What it adds to an attached step."""
    bare, inner = (ms.attach(Replay(), compiled, label_fn(), **options) for _ in range(2))
    return stepping(wrapper(inner), bare)


def stages(count: int) -> ms.Spec:
    formula = "".join(f"F (x{i % 20} & X " for i in range(count)) + "true" + ")" * count
    return ms.compile(f"labels {', '.join(spec(1).labels)}  task t: {formula}")


def on_a_lake(states: int, properties: int = 1) -> gym.Env:
    env = lake(states)
    holes, bounds = env.unwrapped.desc.ravel() == b"H", ["P>=0.7 [ G<=100 !hole ]", "P>=0.5 [ G !hole ]"]
    compiled = ms.compile("labels hole " + " ".join(f"pctl p{i}: {bounds[i]}" for i in range(properties)))
    return ms.attach(env, compiled, lambda state: {"hole"} if holes[state] else set())


def shielded(states: int) -> Job:
    def walk(env: gym.Env):
        def run() -> None:
            env.reset(seed=0)
            for action in actions:
                if any(env.step(action)[2:4]):
                    env.reset()

        return run

    actions = np.random.default_rng(0).integers(4, size=2000).tolist()
    return Job(walk(Shield(on_a_lake(states))), None, len(actions), walk(on_a_lake(states)))


def sensing(facts: int) -> Job:
    env = ContingentEnv(problem_of(facts, small_groups))
    return Job(lambda: [env.reset(), *map(env.step, range(0, 100, 5))], calls=21)


def pddl(facts: int) -> list[str]:
    items = [f"i{i}" for i in range(facts)]
    domain = """(define (domain d) (:requirements :strips :contingent) (:predicates (faulty ?i) (done))
        (:action inspect :parameters (?i) :observe (faulty ?i)))"""
    unknown = " ".join(f"(unknown (faulty {item}))" for item in items)
    problem = f"(define (problem p) (:domain d) (:objects {' '.join(items)}) (:init {unknown}) (:goal (done)))"
    return [written("domain.pddl", domain), written("problem.pddl", problem)]


def closed_loop(steps: int):
    problem = read_pddl(*pddl(20))
    action = ActionInstance(problem.action("inspect"), (problem.object("i3"),))
    selector = SimpleNamespace(get_action=lambda: action, update=lambda observation: None)
    return partial(run_closed_loop, SimulatedExecutionEnvironment(problem), selector, max_steps=steps)


case("Lagrangian step", 20, "properties", lambda n: wrapped(Lagrangian, spec(n)))
case("Shaping step", 2, "tasks", lambda n: wrapped(partial(Shaping, gamma=0.99), spec(n, kinds=RULES[3:5])))
case("Counterfactuals step", 4, "stages", lambda n: wrapped(Counterfactuals, stages(n), obs_type="discrete"))
case("Shield", 400, "states", lambda n: partial(Shield, on_a_lake(n)))
case("Shield, two bounds", 100, "states", lambda n: partial(Shield, on_a_lake(n, 2)))
case("Shield step", 400, "states", shielded)
case(
    "SimulatedExecutionEnvironment",
    100,
    "facts",
    lambda n: partial(SimulatedExecutionEnvironment, problem_of(n, small_groups)),
)
case("ContingentEnv", 100, "facts", lambda n: partial(ContingentEnv, problem_of(n, small_groups)))
case("ContingentEnv step", 100, "facts", sensing)
case("read_pddl", 100, "facts", lambda n: partial(read_pddl, *pddl(n)))
case("run_closed_loop", 100, "steps", closed_loop)
