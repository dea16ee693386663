"""A set of tasks as the one property that `evaluate` reports on."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from masa_spec.analysis.statistical.samples import Episode
from masa_spec.ir.ranges import Range

NAME = "tasks"


class TaskSuccess:
    """What an estimate asks of a property. An episode satisfies it if its task is met."""

    name, kind, bound = NAME, "task", None
    is_query = is_expectation = watches_negation = False

    def cost_range(self, positions: int) -> Range:
        return Range(0, 1)

    value_range = cost_range


class FailingTask(NamedTuple):
    """Of its `episodes`, so many `failed`. `seed` replays the first of those."""

    task: int
    formula: str
    failed: int
    episodes: int
    seed: int


def failing_tasks(names: Sequence[str], episodes: Sequence[Episode]) -> list[FailingTask]:
    """Those with the most failures first, and then those that were played least."""
    played, failures = Counter(episode.task for episode in episodes), dict[int, list[int]]()
    for episode in episodes:
        if episode.task is not None and not episode.outcomes[NAME].satisfied:
            failures.setdefault(episode.task, []).append(episode.seed)
    found = (FailingTask(task, names[task], len(seeds), played[task], seeds[0]) for task, seeds in failures.items())
    return sorted(found, key=lambda own: (-own.failed, own.episodes, own.task))
