"""`evaluate`: what many episodes say about a spec."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
from joblib import Parallel

from masa_spec.analysis.statistical.agents import Agent, is_agent, parameters_of
from masa_spec.analysis.statistical.estimates import estimate
from masa_spec.analysis.statistical.provenance import provenance
from masa_spec.analysis.statistical.report import Report
from masa_spec.analysis.statistical.rollouts import Progress, RolloutWorker, episode_seeds, no_progress
from masa_spec.analysis.statistical.runner import Setup
from masa_spec.analysis.statistical.samples import Sample
from masa_spec.analysis.statistical.task_outcomes import failing_tasks
from masa_spec.analysis.statistical.workers import Pool
from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.labelling import LabelFn
from masa_spec.spec import SpecLike, as_spec
from masa_spec.tasks import Tasks
from masa_spec.util.text import shorten

_FIRST_ANALYSIS = 32


def evaluate(
    spec: SpecLike | Tasks | None,
    env: str | Callable[[], gym.Env],
    policy: Any = None,
    *,
    label_fn: LabelFn | None = None,
    obs_type: str | None = None,
    num_envs: int | None = None,
    deterministic: bool = True,
    episodes: int = 1000,
    confidence: float = 0.99,
    seed: int = 0,
    n_jobs: int = 1,
    max_steps: int | None = None,
    stop_early: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Plays `episodes` seeded episodes of `env`, an id or a factory, and reports on each property.

    `policy` maps an observation to an action or, with `num_envs`, a batch to a batch; None acts at random. It may also
    be an agent with Stable-Baselines3's `predict`, which is given `deterministic`. With `spec=None`, the factory's
    environment already has its monitor. Without a time limit or `max_steps`, episodes are cut at 1000 steps.
    `stop_early` ends the run once every property is decided. `progress` is told how many episodes have just finished.
    """
    seeds = episode_seeds(whole_number("seed", seed), whole_number("episodes", episodes, least=1))
    if max_steps is not None:
        max_steps = whole_number("max_steps", max_steps, least=1)
    if num_envs is not None:
        num_envs = whole_number("num_envs", num_envs, least=1)
    if not isinstance(confidence, numbers.Real) or not 0 < confidence < 1:
        raise UsageError(f"confidence={confidence!r} is not between 0 and 1, as 0.99 is")
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise UsageError(f"n_jobs={n_jobs!r} is not a number of workers, or -1 for one a core")
    for name, given in (("label_fn", label_fn), ("obs_type", obs_type)):
        if spec is None and given is not None:
            raise UsageError(f"with spec=None, the environment has its monitor already: give {name} to attach instead")
    spec = spec if spec is None or isinstance(spec, Tasks) else as_spec(spec)
    setup = Setup(spec, env, _as_policy(policy, deterministic), label_fn, obs_type, max_steps, num_envs)
    sample = Sample()
    with RolloutWorker(setup) as worker, Parallel(n_jobs=n_jobs, return_as="list") as parallel:
        pool, horizon = Pool(worker, setup, parallel), worker.first.horizon
        properties, read, spelling = worker.first.subject()
        can_stop = stop_early and not any(prop.is_query for prop in properties)
        analyses = _interim_analyses(episodes) if can_stop else [episodes]
        alpha = (1 - confidence) / len(analyses)  # Bonferroni's correction, so that it holds wherever the run stops
        for count in analyses:
            sample.extend(pool.play(seeds[len(sample.episodes) : count], progress or no_progress))
            estimates = {prop.name: estimate(prop, sample.episodes, horizon, alpha) for prop in properties}
            if all(found.is_decided for found in estimates.values()):
                break
        described = provenance(setup, worker.first)
    played = sample.episodes
    seen = set[str]().union(*(episode.labels for episode in played))
    if typo := spelling.doubt(read, seen):
        estimates |= {name: replace(e, holds=None, more_episodes=None) for name, e in estimates.items() if e.holds}
    report = Report(estimates)
    report.spec, report.provenance = worker.first.spec, described
    report.failing_tasks = [] if worker.first.tasks is None else failing_tasks(worker.first.tasks.names, played)
    report.records, report.failures = played, sample.failures
    report.seed, report.num_envs, report.stop_early = seeds[0], num_envs, bool(stop_early)
    report.episodes, report.confidence, report.max_steps = len(played), float(confidence), int(horizon)
    report.longest = max(episode.steps for episode in played)
    report.mean_return = sum(episode.reward for episode in played) / len(played)
    report.cut, report.typo = sum(episode.cut for episode in played), typo
    report.unseen, report.undeclared = [name for name in read if name not in seen], sorted(seen - spelling.known)
    return report


def _as_policy(policy: Any, deterministic: bool) -> Agent | Callable[..., Any] | None:
    if is_agent(policy):
        return Agent(policy, bool(deterministic))
    if callable(policy) and "episode_start" in parameters_of(policy):
        raise UsageError("the policy is an agent's `predict`, which gives a state too: pass the agent itself")
    if policy is not None and not callable(policy):
        raise UsageError(
            f"policy={shorten(repr(policy))} is not a function from an observation to an action, or an agent with "
            "`predict`"
        )
    return policy


def _interim_analyses(episodes: int) -> list[int]:
    """After how many episodes `stop_early` looks."""
    counts = (_FIRST_ANALYSIS << i for i in range(episodes.bit_length()))
    return [*(count for count in counts if count < episodes), episodes]
