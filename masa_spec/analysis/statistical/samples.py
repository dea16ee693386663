"""What is kept of the episodes that were played."""

from dataclasses import dataclass, field
from typing import NamedTuple

from masa_spec.runtime.scalar.episodes import Recording


class Outcome(NamedTuple):
    """`undecided`: the episode was truncated while the property was pending. `value` is a budget's, else the cost."""

    satisfied: bool
    undecided: bool
    cost: float
    value: float
    violated_at: int | None = None
    robustness: float | None = None
    robustness_at: int | None = None  # where it was reached


class Episode(NamedTuple):
    seed: int
    steps: int
    reward: float
    terminated: bool
    cut: bool  # by `max_steps`, rather than by the environment
    outcomes: dict[str, Outcome]
    labels: frozenset[str]  # all that held at some position
    task: int | None = None  # its index in a set of tasks


class FailedEpisode(NamedTuple):
    """An episode that violated a property or, for an `E[...]` budget, was over its limit."""

    episode: Episode
    recording: Recording

    def severity(self, name: str) -> tuple[float, ...]:
        """The costliest is worst, and then the shortest. The seed breaks ties, so the order of play does not matter."""
        return self.episode.outcomes[name].value, -self.episode.steps, -self.episode.seed


@dataclass
class Sample:
    """Episodes in the order of their seeds. Only each property's worst failure is kept position by position."""

    episodes: list[Episode] = field(default_factory=list)
    failures: dict[str, FailedEpisode] = field(default_factory=dict)

    def offer(self, name: str, failure: FailedEpisode) -> None:
        if name not in self.failures or failure.severity(name) > self.failures[name].severity(name):
            self.failures[name] = failure

    def extend(self, later: "Sample") -> None:
        self.episodes += later.episodes
        for name, failure in later.failures.items():
            self.offer(name, failure)
