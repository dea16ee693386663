"""`evaluate`: what many episodes say about a spec."""

import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
from joblib import Parallel

from masa_spec.analysis.statistical.estimates import Estimate, estimate
from masa_spec.analysis.statistical.rollouts import Episode, RolloutWorker, Setup, episode_seeds
from masa_spec.analysis.statistical.workers import Pool
from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.results import Results
from masa_spec.runtime.labelling import LabelFn
from masa_spec.spec import SpecLike, as_spec
from masa_spec.util.text import closest, counted, printable

_FIRST_ANALYSIS = 32


class Report(Results[Estimate]):
    """`report[name]` is an `Estimate`. `cut` episodes were stopped at `max_steps` steps, not by their environment,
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
    def notes(self) -> list[str]:
        """What is missing, and what to do about it."""
        notes = []
        if self.cut:
            notes.append(f"{self.cut} episodes were cut at {self.max_steps} steps; `max_steps` changes that.")
        if self.typo:
            notes.append(f"Nothing counts as true, because {self.typo}.")
        else:
            notes += map(self._never_held, self.unseen[:10])
        for name, found in self.items():
            notes += [f"{name}: {note}." for note in self._notes_on(found)]
        return notes

    def answer(self, name: str) -> str:
        """`holds` in words. Episodes cannot prove that a rule always holds, so it says how many there were."""
        found = self[name]
        if found.is_query:
            return "query"
        if found.holds and not found.claim:
            return f"no failure in {counted(self.episodes, 'episode')}"
        return {True: "true", False: "false", None: "not enough evidence"}[found.holds]

    def __str__(self) -> str:
        rows = []
        for name, found in self.items():
            interval = "interval [{:.4g}, {:.4g}]".format(*found.interval)
            if found.mean_value is None:
                rows.append(f"{name}: {self.answer(name)}, {interval}, mean cost {found.mean_cost:.4g}")
            else:
                rows.append(f"{name}: {self.answer(name)}, mean {found.mean_value:.4g}, {interval}")
        heading = f"{self.episodes} episodes, mean return {self.mean_return:.4g}, confidence {self.confidence:g}"
        return "\n".join(map(printable, [heading, *rows, *self.notes]))

    def _never_held(self, label: str) -> str:
        twin = closest(label, self.undeclared, cutoff=0.75)
        return f"`{label}` never held in these episodes" + (f", and undeclared `{twin}` did." if twin else ".")

    def _notes_on(self, found: Estimate) -> Iterator[str]:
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
            yield f"to replay a failure, run one episode with seed {found.seeds[0]}"


def evaluate(
    spec: SpecLike | None,
    env: str | Callable[[], gym.Env],
    policy: Callable[..., Any] | None = None,
    *,
    label_fn: LabelFn | None = None,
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
    seeds = episode_seeds(whole_number("seed", seed), whole_number("episodes", episodes, least=1))
    if max_steps is not None:
        whole_number("max_steps", max_steps, least=1)
    if not isinstance(confidence, numbers.Real) or not 0 < confidence < 1:
        raise UsageError(f"confidence={confidence!r} is not between 0 and 1, as 0.99 is")
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise UsageError(f"n_jobs={n_jobs!r} is not a number of workers, or -1 for one a core")
    if policy is not None and not callable(policy):
        raise UsageError(f"policy={policy!r} is not a function from an observation to an action")
    if spec is None and label_fn is not None:
        raise UsageError("with spec=None, the environment has its labels already: give label_fn to attach instead")
    setup = Setup(None if spec is None else as_spec(spec), env, policy, label_fn, max_steps)
    played: list[Episode] = []
    with RolloutWorker(setup) as worker, Parallel(n_jobs=n_jobs, return_as="list") as parallel:
        pool, (properties, read, spelling) = Pool(worker, setup, parallel), worker.subject()
        can_stop = stop_early and not any(prop.is_query for prop in properties)
        analyses = _interim_analyses(episodes) if can_stop else [episodes]
        alpha = (1 - confidence) / len(analyses)  # Bonferroni's correction, so that it holds wherever the run stops
        for count in analyses:
            for batch in pool.play(seeds[len(played) : count]):
                played += batch
                if progress is not None:
                    progress(len(batch))
            estimates = {prop.name: estimate(prop, played, worker.horizon, alpha) for prop in properties}
            if all(found.is_decided for found in estimates.values()):
                break
    seen = set[str]().union(*(episode.labels for episode in played))
    if typo := spelling.doubt(read, seen):
        estimates |= {name: replace(e, holds=None, more_episodes=None) for name, e in estimates.items() if e.holds}
    report = Report(estimates)
    report.episodes, report.confidence, report.max_steps = len(played), confidence, worker.horizon
    report.longest = max(episode.steps for episode in played)
    report.mean_return = sum(episode.reward for episode in played) / len(played)
    report.cut, report.typo = sum(episode.cut for episode in played), typo
    report.unseen, report.undeclared = [name for name in read if name not in seen], sorted(seen - spelling.known)
    return report


def _interim_analyses(episodes: int) -> list[int]:
    """After how many episodes `stop_early` looks."""
    counts = (_FIRST_ANALYSIS << i for i in range(episodes.bit_length()))
    return [*(count for count in counts if count < episodes), episodes]
