"""This fails if a release of unified-planning moves a private part that the package uses."""

from unified_planning.engines.sequential_simulator import UPSequentialSimulator
from unified_planning.model import Problem
from unified_planning.model.walkers import ExpressionQuantifiersRemover


def test_the_private_parts_are_where_they_were():
    simulator = UPSequentialSimulator(Problem("empty"))
    used = "_se", "_problem", "_state_invariants", "_get_action_and_parameters", "_ground_action"
    assert [name for name in used if not hasattr(simulator, name)] == []
    assert hasattr(ExpressionQuantifiersRemover, "_help_walk_quantifiers")
