"""What `evaluate` returns: as objects, as text, as JSON and as a page."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from masa_spec.analysis.statistical.estimates import Estimate
from masa_spec.analysis.statistical.samples import Episode, FailedEpisode
from masa_spec.analysis.statistical.task_outcomes import FailingTask
from masa_spec.results import Results
from masa_spec.spec import Spec
from masa_spec.util.json_text import json_text
from masa_spec.util.text import closest, counted, printable, shorten

_SUMMARY = (
    "episodes", "mean_return", "confidence", "max_steps", "longest", "cut", "unseen", "undeclared", "typo", "seed",
    "num_envs", "stop_early",
)  # fmt: skip
_TASKS_SHOWN = 5


class Report(Results[Estimate]):
    """`report[name]` is an `Estimate`. `cut` episodes were stopped at `max_steps` steps, not by their environment,
    and the `longest` took this many.

    `unseen` are the labels that a property reads and that never held, and `undeclared` those that `...` let pass.
    `typo` says which two of them look like one label; nothing is then reported as true.

    `records` has every episode, `failures` the worst for each property, and `provenance` says what was evaluated.
    A set of tasks is one property, `tasks`, and `failing_tasks` has those that failed, the worst first.
    """

    episodes: int
    mean_return: float
    confidence: float
    max_steps: int
    longest: int
    cut: int
    unseen: list[str]
    undeclared: list[str]
    typo: str
    seed: int
    num_envs: int | None
    stop_early: bool
    spec: Spec | None
    records: list[Episode]
    failures: dict[str, FailedEpisode]
    provenance: dict[str, Any]
    failing_tasks: list[FailingTask]

    @property
    def success_rate(self) -> float:
        """The share of the episodes that satisfied every property, or met their task."""
        return sum(all(own.satisfied for own in record.outcomes.values()) for record in self.records) / self.episodes

    @property
    def notes(self) -> list[str]:
        """The margins; and what is missing, and what to do about it."""
        notes = []
        if self.cut:
            notes.append(f"{self.cut} episodes were cut at {self.max_steps} steps; `max_steps` changes that.")
        if self.typo:
            notes.append(f"Nothing counts as true, because {self.typo}.")
        else:
            notes += map(self._never_held, self.unseen[:10])
        if self.provenance["policy"].get("masked") is False:
            notes.append("The agent takes action masks, and played without any: the environment gives none.")
        for name, found in self.items():
            notes += [f"{name}: {note}." for note in self._notes_on(found)]
        for task, formula, failed, played, seed in self.failing_tasks[:_TASKS_SHOWN]:
            notes.append(
                f"Task {task}, `{shorten(formula)}`, failed in {failed} of {played} episodes, as with seed {seed}."
            )
        return notes

    def answer(self, name: str) -> str:
        """`holds` in words. Episodes cannot prove that a rule always holds, so it says how many there were."""
        found = self[name]
        if found.is_query:
            return "query"
        if found.holds and not found.claim:
            return f"no failure in {counted(self.episodes, 'episode')}"
        return {True: "true", False: "false", None: "not enough evidence"}[found.holds]

    def to_json(self) -> str:
        """The whole report, with what was evaluated and every episode. docs/probabilities.md lists the keys."""
        return json_text(
            {
                "holds": self.holds,
                "properties": {name: asdict(found) for name, found in self.items()},
                "notes": self.notes,
                **{name: getattr(self, name) for name in _SUMMARY},
                **self.provenance,
                "failing_tasks": [own._asdict() for own in self.failing_tasks],
                "records": [_record(episode) for episode in self.records],
            }
        )

    def to_html(self) -> str:
        """One page that needs no other file, with the distributions and a failing episode for each property."""
        from masa_spec.analysis.statistical.report_page import page  # which loads Jinja

        return page(self)

    def __str__(self) -> str:
        rows = []
        for name, found in self.items():
            interval = "interval [{:.4g}, {:.4g}]".format(*found.interval)
            if self.records[0].task is not None:
                rows.append(f"{name}: a success rate of {found.observed}, {interval}")
            elif found.mean_value is None:
                rows.append(f"{name}: {self.answer(name)}, {interval}, mean cost {found.mean_cost:.4g}")
            else:
                rows.append(f"{name}: {self.answer(name)}, mean {found.mean_value:.4g}, {interval}")
        heading = f"{self.episodes} episodes, mean return {self.mean_return:.4g}, confidence {self.confidence:g}"
        return "\n".join(map(printable, [heading, *rows, *self.notes]))

    def _never_held(self, label: str) -> str:
        twin = closest(label, self.undeclared, cutoff=0.75)
        return f"`{label}` never held in these episodes" + (f", and undeclared `{twin}` did." if twin else ".")

    def _notes_on(self, found: Estimate) -> Iterator[str]:
        if found.robustness is not None:
            yield found.robustness.described("seed")
        if found.undecided:
            yield (
                f"{found.undecided} episodes were cut off before they decided it, which widens its interval. "
                f"Give its path a bound, such as `G<={self.max_steps}`; if it has one, allow more steps"
            )
        if found.holds is None and not found.is_query and not self.typo:
            if not all(map(math.isfinite, found.interval)):
                yield (
                    "its cost has no known range, so no number of episodes rules out a rare, large one. "
                    "Give each of its signals a range, as in `signal c = info.cost in [0, 1]`"
                )
            elif found.more_episodes:
                yield f"not enough evidence; it would take about {found.more_episodes:,} more episodes"
                if found.mean_value is not None and self.longest < self.max_steps // 2:
                    yield f"it allows for episodes of {self.max_steps} steps, so a lower `max_steps` would need fewer"
            else:
                yield "not enough evidence; more like these would not decide it"
        if found.claim in ("Pmin=?", "Pmax=?"):
            yield "this is the probability under this policy, which only bounds the optimum"
        if found.holds is False and found.seeds:
            # In a batch, the episodes share the policy's random numbers.
            policy = self.provenance["policy"]
            is_sure = (self.num_envs or 1) == 1 or policy["name"] == "random" or policy.get("deterministic")
            proviso = "" if is_sure else " (if the policy is deterministic)"
            yield f"to replay a failure, run one episode with seed {found.seeds[0]}{proviso}"


def _record(episode: Episode) -> dict[str, Any]:
    return {
        "seed": episode.seed,
        "return": episode.reward,
        "length": episode.steps,
        "terminated": episode.terminated,
        **({} if episode.task is None else {"task": episode.task}),
        "outcomes": {name: outcome._asdict() for name, outcome in episode.outcomes.items()},
    }
