"""One monitored environment, and the episode that it is playing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from masa_spec.analysis.statistical.agents import Agent
from masa_spec.analysis.statistical.samples import Episode, FailedEpisode, Outcome, Sample
from masa_spec.analysis.statistical.task_outcomes import TaskSuccess
from masa_spec.compat.constraint_env import ConstraintEnv
from masa_spec.compat.masa_constraints import Constraint
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.info import LABELS
from masa_spec.runtime.interface import Property
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.scalar.episodes import Recording
from masa_spec.runtime.spelling import Spelling
from masa_spec.spec import Spec
from masa_spec.tasks import Tasks
from masa_spec.wrappers.attaching import attach
from masa_spec.wrappers.making import check_max_steps, make_single
from masa_spec.wrappers.single import MonitoredEnv
from masa_spec.wrappers.stack import time_limits, wrapper_chain
from masa_spec.wrappers.task_env import TaskEnv

DEFAULT_MAX_STEPS = 1000


@dataclass(frozen=True)
class Setup:
    """All that a worker needs. With no `spec`, the environment brings its own monitor."""

    spec: Spec | Tasks | None
    env: str | Callable[[], gym.Env]
    policy: Agent | Callable[..., Any] | None
    label_fn: LabelFn | None
    obs_type: str | None
    max_steps: int | None
    num_envs: int | None


class EpisodeRunner:
    """`horizon` is the most steps that an episode can have. `obs` and `info` are the latest."""

    def __init__(self, setup: Setup) -> None:
        env = make_single(setup.env, max_episode_steps=setup.max_steps)
        check_max_steps(env, setup.max_steps)
        limits = time_limits(env)
        self.horizon: int = min([*limits, setup.max_steps] if setup.max_steps else limits, default=DEFAULT_MAX_STEPS)
        self._cuts = self.horizon not in limits
        if setup.spec is not None:
            limited = gym.wrappers.TimeLimit(env, self.horizon) if self._cuts else env
            env = attach(limited, setup.spec, setup.label_fn, setup.obs_type)
        found = [layer for layer in wrapper_chain(env) if isinstance(layer, MonitoredEnv | ConstraintEnv | TaskEnv)]
        if not found:
            raise UsageError("with spec=None, the factory's environment must come from attach or make_env")
        if setup.spec is None and found[1:]:
            raise UsageError("this environment has two monitors: put all properties in one spec, or give `spec`")
        self.env, self.monitored = env, found[0]
        self._task = self.monitored if isinstance(self.monitored, TaskEnv) else None
        self._monitor = self.monitored.monitor if isinstance(self.monitored, MonitoredEnv) else None
        if isinstance(self.monitored, MonitoredEnv) and not self.monitored.options.robustness:
            spec = self.monitored.masa_spec
            if spec.reported_code is not None:
                self.monitored.keep_margins(spec.reported_code, spec.vocabulary.with_margins)

    @property
    def spec(self) -> Spec | None:
        return self.monitored.masa_spec if isinstance(self.monitored, MonitoredEnv) else None

    @property
    def tasks(self) -> Tasks | None:
        return None if self._task is None else self._task.tasks

    def subject(self) -> tuple[Sequence[Property | Constraint | TaskSuccess], Sequence[str], Spelling]:
        """The properties, the named labels that they read, and the spelling of all that are declared or defined."""
        if isinstance(self.monitored, ConstraintEnv):
            constraint = self.monitored.constraint
            return [constraint], constraint.labels, Spelling(constraint.labels)
        if isinstance(self.monitored, TaskEnv):
            vocabulary = self.monitored.tasks.vocabulary
            return [TaskSuccess()], vocabulary.declared, vocabulary.spelling
        spec = self.monitored.masa_spec
        return (
            list(spec.properties.values()),
            [name for name in spec.labels_read if name not in spec.module.inline],
            spec.vocabulary.spelling,
        )

    def start(self, seed: int) -> None:
        self.seed, self.steps, self._return = seed, 0, 0.0
        try:
            self.obs, self.info = self.env.reset(seed=seed)
        except LabelError as error:
            raise self._placed(error) from None
        self._seen = set(self._labels())
        self._read = [] if self._monitor is None else [(self._monitor.labels, self._monitor.signals)]

    def step(self, action: Any, checked: Callable[[Any], Any] | None = None) -> bool:
        """Whether the episode goes on. `checked` gives the action to take, or refuses it."""
        self.steps += 1
        try:
            self.obs, reward, self._terminated, truncated, self.info = self.env.step(
                action if checked is None else checked(action)
            )
        except LabelError as error:
            raise self._placed(error) from None
        self._return += float(reward)
        if labels := self._labels():
            self._seen.update(labels)
        if (monitor := self._monitor) is not None:
            self._read.append((monitor.labels, monitor.signals))
        return not (self._terminated or truncated) and self.steps < self.horizon

    def finish(self, sample: Sample) -> Episode:
        """The episode that has just ended. `sample` is offered it for each property that it fails."""
        if self._return != self._return:
            raise LabelError(f"the rewards of the episode with seed {self.seed} add up to NaN")
        terminated = bool(self._terminated)
        saw_termination = terminated and self._monitor is not None and self._monitor.ended
        cut, outcomes = self._cuts and not terminated and self.steps == self.horizon, self._outcomes(terminated)
        episode = Episode(self.seed, self.steps, self._return, terminated, cut, outcomes, frozenset(self._seen))
        if isinstance(self.monitored, TaskEnv):
            episode = episode._replace(task=self.monitored.task)
        if failed := self._failed(outcomes):
            trace, signals = map(list, zip(*self._read, strict=True))
            for name in failed:
                sample.offer(name, FailedEpisode(episode, Recording(trace, signals, saw_termination)))
        return episode

    def _labels(self) -> Any:
        return self.info.get(LABELS, ()) if self._task is None else self._task.labels

    def _placed(self, error: LabelError) -> LabelError:
        return LabelError(f"at position {self.steps} of the episode with seed {self.seed}: {error}")

    def _failed(self, outcomes: dict[str, Outcome]) -> list[str]:
        """None, if a wrapper around the monitor skips frames: positions are then missing from the recording."""
        if (spec := self.spec) is None or self._monitor is None or self._monitor.position != self.steps:
            return []
        over = [name for name in spec.expectations if outcomes[name].value > spec[name].limit]
        return over + [name for name, outcome in outcomes.items() if not outcome.satisfied]

    def _outcomes(self, terminated: bool) -> dict[str, Outcome]:
        if isinstance(self.monitored, ConstraintEnv):
            metrics = self.info["constraint"]["episode"]
            cost = float(metrics.get("cum_cost", metrics.get("cum_unsafe", metrics.get("violated"))))
            return {self.monitored.constraint.name: Outcome(bool(metrics["satisfied"]), False, cost, cost)}
        if isinstance(self.monitored, TaskEnv):
            is_met = self.monitored.is_success
            return {TaskSuccess.name: Outcome(is_met, False, float(not is_met), float(not is_met))}
        monitor, spec = self.monitored.monitor, self.monitored.masa_spec
        # Only the environment's own end is a state that it stays in.
        terminated &= not any(layer.stopped for layer in wrapper_chain(self.env) if isinstance(layer, MonitoredEnv))
        if not monitor.ended:  # a time limit outside the monitor
            monitor.finish()
        pending = {rule.name for rule in spec.rules if monitor.state_of(rule.name).verdict is Verdict.PENDING}
        outcomes = {}
        for name in spec.names:
            undecided, at = name in pending and not terminated, monitor.violated_at.get(name)
            outcomes[name] = Outcome(at is None, undecided, monitor.cum_cost(name), monitor.value(name), at)
            if (margins := monitor.margins) is not None and name in margins.names:
                margin, reached_at = margins.of(monitor, name), margins.settled_at(name)
                outcomes[name] = outcomes[name]._replace(robustness=margin, robustness_at=reached_at)
        return outcomes
