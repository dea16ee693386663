"""`attach` for one Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import MasaError
from masa_spec.robustness.online import EpisodeMargins
from masa_spec.robustness.online_code import OnlineCode
from masa_spec.runtime.info import COST, COSTS, ENV_COST, ROBUSTNESS, VIOLATED, Info
from masa_spec.runtime.labelling import LabelFn, LabelFunction, Labeller
from masa_spec.runtime.scalar.lazy_dfa import LazyTransition
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.vocabulary import NO_LABELS, Vocabulary
from masa_spec.spec import Spec
from masa_spec.wrappers.abandoning import AbandonmentWarning
from masa_spec.wrappers.augmenting import COMPACT, StateView, augmenter_for
from masa_spec.wrappers.compact_view import CompactView
from masa_spec.wrappers.options import Options
from masa_spec.wrappers.rewards import RewardModifier
from masa_spec.wrappers.stack import check_labels_survive, check_period, check_raw_readings, refuse_recomputed_rewards

Step = tuple[Any, Any, bool, bool, Info]


class NoEpisodeError(MasaError, gym.error.ResetNeeded):
    def __init__(self, message: str = "no episode is running (it ended, failed or never began): call reset()") -> None:
        super().__init__(message)


class MonitoredEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Made by `attach`. `monitor` is the live monitor, and `masa_spec` the spec."""

    def __init__(
        self, env: gym.Env, spec: Spec, label_fn: LabelFn | None = None, obs_type: str | None = None, **options: Any
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, spec=spec, label_fn=label_fn, obs_type=obs_type, **options
        )
        gym.Wrapper.__init__(self, env)
        function = None if label_fn is None else LabelFunction(label_fn)
        check_raw_readings(env, spec, function)
        check_period(env, spec)
        self.label_fn, self.obs_type = label_fn, obs_type
        self.masa_spec, self.options = spec, Options(spec, options)
        self.monitor, self._labeller = (
            spec.monitor(self.options.robustness),
            Labeller(self.options.vocabulary, function),
        )
        if function is None:
            check_labels_survive(env, spec)
        # For the checks of a spec that is attached around this one.
        self.hides_labels = not self._labeller.is_supplied
        self.rescales = {"obs"} if obs_type == "discrete" else set()
        if self.options.pays:
            self.rescales.add("reward")
            refuse_recomputed_rewards(self, "attach's `penalty` or `task_reward`")
        self.stopped = False  # whether an option, and not the environment, ended the latest episode
        self._label_fn, self._read = self._labeller.shortcuts()
        self._modifier = None if self.options.plain else RewardModifier(self.options)
        self._is_plain = self.options.plain and not self.options.robustness
        self._may_owe = self.options.terminates and spec.has_deadlines
        self._augmenter = self._compact = None
        if obs_type == COMPACT:
            self._compact = CompactView(spec, env.observation_space)
            self.observation_space = self._compact.space
        elif obs_type is not None:
            self._augmenter = augmenter_for(spec, obs_type, env.observation_space)
            self.observation_space = self._augmenter.space
        self._is_pair = self._augmenter is not None and self._augmenter.is_pair
        self._shares = np.zeros(len(spec.budgets), np.float32)
        # The shares that change even when nothing is charged, in the form of charges.
        self._drifting = tuple((i, 0) for i, budget in enumerate(spec.budgets) if budget.aggregate.changes_when_idle)
        self.abandonment = AbandonmentWarning()
        self.latest: tuple[Any, ...] = ()  # what the inner environment last gave
        self._running = False  # also after an error: the monitor has then missed a position

    @property
    def keeps_dynamics(self) -> bool:
        return not (self.options.terminates or self.obs_type == "discrete")

    @property
    def supplied_signals(self) -> dict[str, Any]:
        """The declared signals of the latest position."""
        return self._labeller.signals

    def keep_margins(self, code: OnlineCode, vocabulary: Vocabulary) -> None:
        """From the next reset on, the monitor has the robustness that `code` gives, and `info` stays as it is."""
        self.monitor.margins, self._is_plain = EpisodeMargins(code, vocabulary), False
        self._labeller = Labeller(vocabulary, self._labeller.function)

    def __getstate__(self) -> Info:
        # Generated code does not pickle, and the next reset finds it again. Nor need the inner `info`.
        return vars(self) | {"_read": None, "latest": self.latest[:1]}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if self._running and self.abandonment.is_due:
            self.abandonment.warn(self.monitor.failing_if_ended())
        self._running = False
        obs, info = self.latest = self.env.reset(seed=seed, options=options)
        self._label_fn, self._read = self._labeller.shortcuts()
        self.monitor.reset()
        given = self._labeller.given(self.env, obs, info, None)
        labels, signals, self.monitor.previous = self._labeller.at_reset(given, obs, info)
        self.monitor.advance(labels, signals)
        if self.monitor.margins is not None:
            self.monitor.margins.advance(self.monitor, signals, False)
        if self._modifier is not None:
            self._modifier.start(self.monitor)
        self._running = True
        return self.observe(obs, self.monitor), self._info(info)

    def step(self, action: Any) -> Step:
        # The usual step is written out flat: each further call would add a tenth to its time.
        if not self._running:
            raise NoEpisodeError
        try:
            result: Any = self.env.step(action)
            self.latest, monitor = result, self.monitor
            try:
                obs, reward, terminated, truncated, inner = result
            except ValueError:  # Safety-Gymnasium's six values
                obs, reward, cost, terminated, truncated, inner = result
                inner = {**inner, COST: cost}
            if (label_fn := self._label_fn) is not None:
                signals = None
                if type(labels := label_fn(obs)) is set:
                    labels = frozenset(labels) if labels else NO_LABELS
                elif type(labels) is not frozenset:
                    labels = self.masa_spec.vocabulary.label_set(labels)
            elif (read := self._read) is not None:
                labels, signals, monitor.previous = read(
                    obs, inner, action, reward, terminated, truncated, None, monitor.previous
                )
            else:
                labels, signals, monitor.previous = self._labeller.at_step(
                    self.env, monitor.previous, obs, inner, action, reward, terminated, truncated
                )
            transition = monitor.latest.successors.get(labels) or monitor.look_up(labels)
            if terminated or (self._may_owe and self._would_stop(transition, signals)):
                transition = monitor.terminal(transition)
            if transition.inert:
                monitor.latest = transition
                monitor.position += 1
            else:
                transition = monitor.take(transition, signals)
        except BaseException:
            self._running = False
            raise
        if terminated or truncated or not self._is_plain:
            reward, terminated = self._conclude(reward, terminated, truncated)
            if monitor.margins is not None:
                monitor.margins.advance(monitor, signals, terminated)
            info = self._info(inner)
        elif inner and (COST in inner or COSTS in inner):
            info = self._info(inner)
        else:
            info = {**inner, **transition.report} if inner else transition.report.copy()  # 50 ns quicker than a literal
            info[COSTS] = transition.costs.copy()
            if monitor.violated:
                info[VIOLATED] = True
        if self._augmenter is not None:
            view = transition.view or self._view(monitor)
            if self._is_pair:  # the usual case, 50 ns quicker without the call
                obs = {"orig": obs, "automaton": view.numbers.copy() if view.only is None else view.only}
                return obs, reward, terminated, truncated, info
            if self._drifting or transition.charges:
                for index, _ in self._drifting + transition.charges:
                    self._shares[index] = monitor.share_left(index)
            obs = self._augmenter.one(obs, view, self._shares)
        elif self._compact is not None:
            obs = self._compact.one(obs, monitor)
        return obs, reward, terminated, truncated, info

    def resume(self, monitor: Monitor) -> bool:
        """Goes on from where `monitor` is, unless an option would have ended the episode there."""
        self.monitor, self._running = monitor, self._modifier is None or not self._modifier.ends_episode(monitor)
        if self._modifier is not None:
            self._modifier.resume(monitor)
        self._update_shares(monitor)
        return self._running

    def observe(self, obs: Any, monitor: Monitor) -> Any:
        """`obs` as the agent sees it, where `monitor` is."""
        if self._augmenter is None:
            return obs if self._compact is None else self._compact.one(obs, monitor)
        self._update_shares(monitor)
        return self._augmenter.one(obs, monitor.latest.view or self._view(monitor), self._shares)

    def cut_short(self, reward: Any, info: Info, terminated: bool) -> tuple[Any, Info]:
        """Makes the latest step, which gave `reward` and `info`, the episode's last after all."""
        if self._modifier is not None:
            self._modifier.refund(self.monitor)
        if terminated and self.monitor.position == 0:  # `reset` could not know, so it is read again with its deadlines
            labels, signals = self.monitor.labels, self.monitor.signals
            self.monitor.reset()
            self.monitor.end(labels, signals, terminated)
            if (margins := self.monitor.margins) is not None:
                margins.advance(self.monitor, margins.signals, terminated)
        else:
            self.monitor.finish()
        self._running = False
        if self._modifier is not None:
            reward = self._modifier.modified(reward, self.monitor)
        return reward, self._info({key: value for key, value in info.items() if key != COST})

    def _would_stop(self, transition: LazyTransition, signals: Any) -> bool:
        """Whether an option will end the episode. That must be known first, since a budget may count what is owed."""
        assert self._modifier is not None
        trial = self.monitor
        if not transition.inert:
            trial = trial.copy()
            trial.take(transition, signals)
        self.stopped = self._modifier.ends_episode(trial)
        return self.stopped

    def _conclude(self, reward: Any, terminated: bool, truncated: bool) -> tuple[Any, bool]:
        modifier, monitor = self._modifier, self.monitor
        if terminated or not self._may_owe:
            self.stopped = modifier is not None and not terminated and modifier.ends_episode(monitor)
        terminated = terminated or self.stopped
        if terminated or truncated:
            monitor.finish()
            self._running = False
        return reward if modifier is None else modifier.modified(reward, monitor, monitor.latest.inert), terminated

    def _info(self, inner: Info) -> Info:
        monitor, transition = self.monitor, self.monitor.latest
        info = {**inner, **transition.report}
        info[COSTS] = costs = transition.costs.copy()
        info[VIOLATED] = monitor.violated or (COSTS in inner and inner.get(VIOLATED) is True)  # an inner spec's
        if self._modifier is not None and not transition.inert:
            info[COST] = sum([costs[name] for name in self.options.cost], 0.0)
        if COST in inner:
            info[ENV_COST] = inner[COST]
        if self.options.robustness and (margins := monitor.margins) is not None:
            info[ROBUSTNESS] = {name: margins.of(monitor, name) for name in costs}
        if transition.ended:
            info |= monitor.summary()
        return info

    def _view(self, monitor: Monitor) -> StateView:
        assert self._augmenter is not None
        monitor.latest.view = StateView(monitor.state_numbers(), self._augmenter)
        return monitor.latest.view

    def _update_shares(self, monitor: Monitor) -> None:
        for index in range(len(self._shares)):
            self._shares[index] = monitor.share_left(index)


class StubEnv(gym.Env):
    """Hands a result to its `MonitoredEnv`, as if it were a whole environment."""

    def __init__(self, observation_space: Any) -> None:
        self.observation_space, self.result = observation_space, ()

    def reset(self, **_: Any) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result


def fed(monitored: MonitoredEnv, *result: Any) -> MonitoredEnv:
    """`monitored`, whose next `reset` or `step` reads `result`."""
    monitored.env.result = result  # type: ignore[attr-defined]
    return monitored
