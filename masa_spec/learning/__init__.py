"""Wrappers that help an agent learn to keep to a spec. Each goes around an environment from `attach`."""

from masa_spec.diagnostics import NoSafePolicyError
from masa_spec.learning.counterfactuals import Counterfactuals
from masa_spec.learning.lagrangian import Lagrangian
from masa_spec.learning.margin_reward import RobustnessReward
from masa_spec.learning.replays import Transition
from masa_spec.learning.shaping import Shaping
from masa_spec.learning.shield import Shield
from masa_spec.learning.task_families import avoidance_tasks, partial_order_tasks

__all__ = [
    "Counterfactuals",
    "Lagrangian",
    "NoSafePolicyError",
    "RobustnessReward",
    "Shaping",
    "Shield",
    "Transition",
    "avoidance_tasks",
    "partial_order_tasks",
]
