"""A courier must look whether a parcel is a box or a bag before picking it up the right way."""

from unified_planning.environment import Environment
from unified_planning.model import ContingentProblem, InstantaneousAction, SensingAction
from unified_planning.plans import ActionInstance

import masa_spec as ms
from masa_spec.planning import SimulatedExecutionEnvironment, run_closed_loop

SPEC = ms.compile("labels is_box, delivered  reach_avoid prompt: reach delivered within 2")


def parcel_problem() -> ContingentProblem:
    private = Environment()  # apart from unified-planning's global one
    problem = ContingentProblem("parcel_delivery", private)
    boolean = private.type_manager.BoolType()
    is_box, delivered = (problem.add_fluent(n, boolean, default_initial_value=False)() for n in ("is_box", "delivered"))
    problem.add_unknown_initial_constraint(is_box)
    problem.add_goal(delivered)

    look = SensingAction("sense_box", _env=private)
    look.add_observed_fluent(is_box)
    problem.add_action(look)
    for name, fits in (("pick_box", is_box), ("pick_bag", ~is_box)):
        pick = InstantaneousAction(name, _env=private)
        pick.add_precondition(fits)
        pick.add_effect(delivered, True)
        problem.add_action(pick)
    return problem


class Courier:
    """Looks first, and then picks by what it saw."""

    def __init__(self, problem: ContingentProblem) -> None:
        self.problem, self.next = problem, "sense_box"

    def get_action(self) -> ActionInstance:
        return ActionInstance(self.problem.action(self.next))

    def update(self, observation: dict) -> None:
        for is_box in observation.values():
            self.next = "pick_box" if is_box.is_true() else "pick_bag"


def main() -> None:
    problem = parcel_problem()
    world = SimulatedExecutionEnvironment(problem)
    for seed in range(4):
        world.reset(seed)
        run = run_closed_loop(world, Courier(problem), SPEC)
        assert run.goal_reached and run["prompt"].satisfied
        print(f"seed {seed}: saw {run.observations[0]}, did {run.actions}, prompt is {run['prompt'].verdict.name}")


if __name__ == "__main__":
    main()
