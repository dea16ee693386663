"""Small planning problems, and all their initial worlds by brute force."""

from itertools import product

from unified_planning.environment import Environment
from unified_planning.model import ContingentProblem, InstantaneousAction, SensingAction
from unified_planning.plans import ActionInstance

WUMPUS = "examples/wumpus_domain.pddl", "examples/wumpus_problem.pddl"


def problem_with(names, **defaults):
    """A problem in its own environment, and a Boolean fact for each name."""
    problem = ContingentProblem("test", Environment())
    boolean = problem.environment.type_manager.BoolType()
    return problem, *(problem.add_fluent(n, boolean, default_initial_value=defaults.get(n, False))() for n in names)


def add_action(problem, name, needs=(), sets=(), observes=()):
    """`sets` has (fact, value) or (fact, value, condition)."""
    action = (SensingAction if observes else InstantaneousAction)(name, _env=problem.environment)
    for condition in needs:
        action.add_precondition(condition)
    for effect in sets:
        action.add_effect(*effect)
    for fact in observes:
        action.add_observed_fluent(fact)
    problem.add_action(action)
    return ActionInstance(action)


def literal(rng, facts):
    fact = rng.choice(facts)
    return fact if rng.random() < 0.6 else ~fact


def constrain_at_random(problem, facts, rng, count):
    for _ in range(count):
        members = [literal(rng, [fact]) for fact in rng.sample(facts, rng.randint(1, min(4, len(facts))))]
        rng.choice([problem.add_or_initial_constraint, problem.add_oneof_initial_constraint])(members)
    for fact in facts:
        problem.add_unknown_initial_constraint(fact)


def allows(problem, true):
    def count(members):
        return sum(str(m.arg(0)) not in true if m.is_not() else str(m) in true for m in members)

    return all(count(c) == 1 for c in problem.oneof_constraints) and all(count(c) for c in problem.or_constraints)


def worlds_of(problem, facts):
    subsets = product(*([(), (str(fact),)] for fact in facts))
    return [world for world in (frozenset(sum(subset, ())) for subset in subsets) if allows(problem, world)]
