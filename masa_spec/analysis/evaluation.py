"""`evaluate`: what many episodes say about a spec."""

import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
from joblib import Parallel

from masa_spec.analysis.episodes import Episode, Player, Setup, episode_seeds
from masa_spec.analysis.findings import Finding, Question
from masa_spec.analysis.workers import Pool
from masa_spec.constraints.make import ConstraintEnv
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.status import ByName
from masa_spec.runtime.vocabulary import suspected_typo
from masa_spec.spec import SpecLike, as_spec
from masa_spec.wording import closest, counted, printable

_FIRST_LOOK = 32


class Report(ByName[Finding]):
    """`report[name]` is a `Finding`. `cut` episodes were stopped at `max_steps` steps, not by their environment,
    and the `longest` took this many.

    `unseen` are the labels that a property reads and that never held, and `undeclared` those that `...` let pass.
    `typo` says which two of them look like one label; nothing is then reported as true.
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

    @property
    def holds(self) -> bool:
        """Whether every property but the queries is established."""
        return all(finding.holds or finding.is_query for finding in self.values())

    @property
    def notes(self) -> list[str]:
        """What is missing, and what to do about it."""
        notes = []
        if self.cut:
            notes.append(f"{self.cut} episodes were cut at {self.max_steps} steps; `max_steps` changes that.")
        if self.typo:
            notes.append(f"Nothing counts as true, because {self.typo}.")
        else:
            notes += map(self._never_held, self.unseen[:10])
        for name, finding in self.items():
            notes += [f"{name}: {note}." for note in self._notes_on(finding)]
        return notes

    def answer(self, name: str) -> str:
        """`holds` in words. Episodes cannot prove that a rule always holds, so it says how many there were."""
        finding = self[name]
        if finding.is_query:
            return "query"
        if finding.holds and not finding.claim:
            return f"no failure in {counted(self.episodes, 'episode')}"
        return {True: "true", False: "false", None: "not enough evidence"}[finding.holds]

    def __str__(self) -> str:
        rows = []
        for name, finding in self.items():
            interval = "interval [{:.4g}, {:.4g}]".format(*finding.interval)
            if finding.mean_value is None:
                rows.append(f"{name}: {self.answer(name)}, {interval}, mean cost {finding.mean_cost:.4g}")
            else:
                rows.append(f"{name}: {self.answer(name)}, mean {finding.mean_value:.4g}, {interval}")
        heading = f"{self.episodes} episodes, mean return {self.mean_return:.4g}, confidence {self.confidence:g}"
        return "\n".join(map(printable, [heading, *rows, *self.notes]))

    def _never_held(self, label: str) -> str:
        twin = closest(label, self.undeclared, cutoff=0.75)
        return f"`{label}` never held in these episodes" + (f", and undeclared `{twin}` did." if twin else ".")

    def _notes_on(self, finding: Finding) -> Iterator[str]:
        if finding.undecided:
            yield (
                f"{finding.undecided} episodes were cut off before they decided it, which widens its interval. "
                f"Give its path a bound, such as `G<={self.max_steps}`; if it has one, allow more steps"
            )
        if finding.holds is None and not finding.is_query and not self.typo:
            if not all(map(math.isfinite, finding.interval)):
                yield (
                    "its cost has no known range, so no number of episodes rules out a rare, large one. "
                    "Give each of its signals a range, as in `signal c = info.cost in [0, 1]`"
                )
            elif finding.more_episodes:
                yield f"not enough evidence; it would take about {finding.more_episodes:,} more episodes"
                if finding.mean_value is not None and self.longest < self.max_steps // 2:
                    yield f"it allows for episodes of {self.max_steps} steps, so a lower `max_steps` would need fewer"
            else:
                yield "not enough evidence; more like these would not decide it"
        if finding.claim in ("Pmin=?", "Pmax=?"):
            yield "this is the probability under this policy, which only bounds the optimum"
        if finding.holds is False and finding.seeds:
            yield f"to replay a failure, run one episode with seed {finding.seeds[0]}"


def evaluate(
    spec: SpecLike | None,
    env: str | Callable[[], gym.Env],
    policy: Callable[..., Any] | None = None,
    *,
    label_fn: Callable[..., Any] | None = None,
    episodes: int = 1000,
    confidence: float = 0.99,
    seed: int = 0,
    n_jobs: int = 1,
    max_steps: int | None = None,
    stop_early: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Report:
    """Plays `episodes` seeded episodes of `env`, an id or a factory, and reports on each property.

    `policy` maps an observation to an action; None acts at random. With `spec=None`, the factory's environment already
    has its monitor. Without a time limit or `max_steps`, episodes are cut at 1000 steps. `stop_early` ends the run once
    every property is decided. `progress` is told how many episodes have just finished.
    """
    for name, value, least in (("episodes", episodes, 1), ("seed", seed, 0), ("max_steps", max_steps, 1)):
        if not (name == "max_steps" and value is None) and not (isinstance(value, numbers.Integral) and value >= least):
            raise UsageError(f"{name}={value!r} is not a whole number of at least {least}")
    if not isinstance(confidence, numbers.Real) or not 0 < confidence < 1:
        raise UsageError(f"confidence={confidence!r} is not between 0 and 1, as 0.99 is")
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise UsageError(f"n_jobs={n_jobs!r} is not a number of workers, or -1 for one a core")
    if policy is not None and not callable(policy):
        raise UsageError(f"policy={policy!r} is not a function from an observation to an action")
    if spec is None and label_fn is not None:
        raise UsageError("with spec=None, the environment has its labels already: give label_fn to attach instead")
    setup = Setup(None if spec is None else as_spec(spec), env, policy, label_fn, max_steps)
    seeds = episode_seeds(int(seed), episodes)
    played: list[Episode] = []
    with Player(setup) as player, Parallel(n_jobs=n_jobs, return_as="list") as parallel:
        pool, questions = Pool(player, setup, parallel), _questions(player)
        can_stop = stop_early and not any(question.comparison == "=?" for question in questions)
        looks = _looks(episodes) if can_stop else [episodes]
        risk = (1 - confidence) / len(looks)  # shared out, so that it holds wherever the run stops
        for look in looks:
            for batch in pool.play(seeds[len(played) : look]):
                played += batch
                if progress is not None:
                    progress(len(batch))
            findings = {question.name: question.answer(played, risk) for question in questions}
            if all(finding.is_decided for finding in findings.values()):
                break
    (read, known), seen = player.labels(), set[str]().union(*(episode.labels for episode in played))
    if typo := suspected_typo(read, seen, known):
        findings = {name: replace(f, holds=None, more_episodes=None) if f.holds else f for name, f in findings.items()}
    report = Report(findings)
    report.episodes, report.confidence, report.max_steps = len(played), confidence, player.horizon
    report.longest = max(episode.steps for episode in played)
    report.mean_return = sum(episode.reward for episode in played) / len(played)
    report.cut, report.typo = sum(episode.cut for episode in played), typo
    report.unseen, report.undeclared = [name for name in read if name not in seen], sorted(seen - set(known))
    return report


def _questions(player: Player) -> list[Question]:
    horizon = player.horizon
    if isinstance(player.monitored, ConstraintEnv):
        return [Question.about_constraint(player.monitored.constraint, horizon)]
    return [Question.about(prop, horizon) for prop in player.monitored.masa_spec.program.properties.values()]


def _looks(episodes: int) -> list[int]:
    return [*(n for n in (_FIRST_LOOK << i for i in range(episodes.bit_length())) if n < episodes), episodes]
