"""The keys that `attach` puts in `info`."""

from typing import Any

Info = dict[str, Any]

# At reset and on every step.
LABELS = "labels"
COST = "cost"
COSTS = "costs"
VIOLATED = "violated"
ROBUSTNESS = "robustness"  # if it is asked for
ENV_COST = "env_cost"  # if the environment has a cost of its own

# On an episode's last step.
EPISODE_SPEC = "episode_spec"
EPISODE_VALUES = "episode_values"  # for expectations whose value is not just their total

TASK, TASK_REWARD, IS_SUCCESS = "task", "task_reward", "is_success"  # with a set of tasks

TEAM = "team"
#: Those of the team's monitor that each agent gets under `TEAM`.
TEAM_KEYS = (LABELS, COST, COSTS, VIOLATED, EPISODE_SPEC)


def mask_of(key: str) -> str:
    """The key under which a vector environment says which members have `key`."""
    return f"_{key}"
