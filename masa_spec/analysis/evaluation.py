"""`evaluate`: what many episodes say about a spec."""

import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
from joblib import Parallel, delayed, effective_n_jobs

from masa_spec.analysis.episodes import Episode, Player, Setup, episode_seeds, play
from masa_spec.analysis.findings import Finding, Question
from masa_spec.constraints.make import ConstraintEnv
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.status import ByName
from masa_spec.runtime.vocabulary import suspected_typo
from masa_spec.spec import Spec, as_spec
from masa_spec.wording import closest, printable

_FIRST_LOOK = 32


class Report(ByName[Finding]):
    """`report[name]` is a `Finding`. `cut` episodes were stopped at `max_steps` steps, not by their environment.

    `unseen` are the labels that a property reads and that never held, and `undeclared` those that `...` let pass.
    `typo` says which two of them look like one label; nothing is then reported as true.
    """

    episodes: int
    mean_return: float
    confidence: float
    max_steps: int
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
        notes = [f"{self.cut} episodes were cut at {self.max_steps} steps; `max_steps` changes that."] * bool(self.cut)
        notes += [f"Nothing counts as true, because {self.typo}."] * bool(self.typo)
        for name in () if self.typo else self.unseen[:10]:
            twin = closest(name, self.undeclared, cutoff=0.75)
            notes.append(
                f"`{name}` never held in these episodes" + (f", and undeclared `{twin}` did." if twin else ".")
            )
        for name, finding in self.items():
            if finding.undecided:
                notes.append(
                    f"{name}: {finding.undecided} episodes were cut off before they decided it, which widens its "
                    f"interval. Give its path a bound, such as `G<={self.max_steps}`; if it has one, allow more steps."
                )
            if finding.holds is None and not finding.is_query and not self.typo:
                more = finding.more_episodes
                cure = f"it would take about {more:,} more episodes" if more else "more like these would not decide it"
                notes.append(f"{name}: not enough evidence; {cure}.")
            if finding.claim in ("Pmin=?", "Pmax=?"):
                notes.append(f"{name}: this is the probability under this policy, which only bounds the optimum.")
            if finding.holds is False and finding.seeds:
                notes.append(f"{name}: to replay a failure, run one episode with seed {finding.seeds[0]}.")
        return notes

    def __str__(self) -> str:
        rows = [
            f"{name}: {describe(f)}, interval [{f.interval[0]:.4g}, {f.interval[1]:.4g}], mean cost {f.mean_cost:.4g}"
            for name, f in self.items()
        ]
        heading = f"{self.episodes} episodes, mean return {self.mean_return:.4g}, confidence {self.confidence:g}"
        return "\n".join(map(printable, [heading, *rows, *self.notes]))


def describe(finding: Finding) -> str:
    return "query" if finding.is_query else {True: "true", False: "false", None: "not enough evidence"}[finding.holds]


def evaluate(
    spec: Spec | str | os.PathLike[str] | None,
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
    every bound is decided. `progress` is told how many episodes have just finished.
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
        bounded = [question for question in _questions(player, []) if question.bound is not None]
        looks = _looks(episodes) if stop_early and bounded else [episodes]
        risk = (1 - confidence) / len(looks)  # shared out, so that it holds wherever the run stops
        for look in looks:
            for batch in _play(player, setup, seeds[len(played) : look], parallel):
                played += batch
                if progress is not None:
                    progress(len(batch))
            findings = {question.name: question.answer(played, risk) for question in _questions(player, played)}
            if all(findings[question.name].holds is not None for question in bounded):
                break
    (read, known), seen = player.labels(), set[str]().union(*(episode.labels for episode in played))
    if typo := suspected_typo(read, seen, known):
        findings = {name: replace(f, holds=None, more_episodes=None) if f.holds else f for name, f in findings.items()}
    report = Report(findings)
    report.episodes, report.confidence, report.max_steps = len(played), confidence, player.horizon
    report.mean_return = sum(episode.reward for episode in played) / len(played)
    report.cut, report.typo = sum(episode.cut for episode in played), typo
    report.unseen, report.undeclared = [name for name in read if name not in seen], sorted(seen - set(known))
    return report


def _questions(player: Player, played: list[Episode]) -> list[Question]:
    horizon = player.horizon
    if not player.limited:  # nothing bounds an episode's cost, so the sample must stand in
        horizon = min(horizon, 2 * max((episode.steps for episode in played), default=horizon))
    if isinstance(player.monitored, ConstraintEnv):
        return [Question.about_constraint(player.monitored.constraint, horizon)]
    return [Question.about(prop, horizon) for prop in player.monitored.masa_spec.program.properties.values()]


def _looks(episodes: int) -> list[int]:
    return [*(n for n in (_FIRST_LOOK << i for i in range(episodes.bit_length())) if n < episodes), episodes]


def _play(player: Player, setup: Setup, seeds: Sequence[int], parallel: Parallel) -> Iterator[list[Episode]]:
    jobs = effective_n_jobs(parallel.n_jobs)
    size = -(-len(seeds) // (100 if jobs == 1 else 16 * jobs))
    chunks = [seeds[i : i + size] for i in range(0, len(seeds), size)]
    if jobs == 1:
        yield from (player.play(chunk) for chunk in chunks)  # `map` would take a StopIteration for the end
        return
    # In waves, because not every back end can hand results over as they come.
    for i in range(0, len(chunks), 4 * jobs):
        yield from parallel(delayed(play)(setup, chunk) for chunk in chunks[i : i + 4 * jobs])
