"""`attach` for one Gymnasium environment."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import MasaError
from masa_spec.runtime.labelling import LabelFunction
from masa_spec.runtime.monitor import Monitor
from masa_spec.runtime.table import Move, state_numbers
from masa_spec.runtime.vocabulary import NO_LABELS
from masa_spec.spec import Spec
from masa_spec.wrappers.abandoning import AbandonmentWarning
from masa_spec.wrappers.augmenting import StateView, augmenter
from masa_spec.wrappers.incentives import Incentives
from masa_spec.wrappers.labelling import Labeller
from masa_spec.wrappers.layers import check_labels_survive, check_raw_readings, refuse_recomputed_rewards
from masa_spec.wrappers.options import Options

Info = dict[str, Any]
Step = tuple[Any, Any, bool, bool, Info]


class NoEpisodeError(MasaError, gym.error.ResetNeeded):
    def __init__(
        self, message: str = "no episode is running (it has ended, failed or not begun): call reset()"
    ) -> None:
        super().__init__(message)


def episode_summary(monitor: Monitor) -> Info:
    """What the last `info` of an episode adds."""
    at, program = monitor.violated_at, monitor.program
    outcomes = {
        name: {"satisfied": name not in at, "cum_cost": monitor.cum_cost(name), "violated_at": at.get(name, -1)}
        for name in program.names
    }
    values = {budget.name: monitor[budget.name].value for budget in program.aggregated_expectations}
    return {"episode_spec": outcomes, "episode_values": values} if values else {"episode_spec": outcomes}


class MonitoredEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Made by `attach`. `monitor` is the live monitor, and `masa_spec` the spec."""

    def __init__(
        self,
        env: gym.Env,
        spec: Spec,
        label_fn: Callable[..., Any] | None = None,
        obs_type: str | None = None,
        **options: Any,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, spec=spec, label_fn=label_fn, obs_type=obs_type, **options
        )
        gym.Wrapper.__init__(self, env)
        program, function = spec.program, None if label_fn is None else LabelFunction(label_fn)
        check_raw_readings(env, spec, function)
        self.label_fn, self.obs_type = label_fn, obs_type
        self.masa_spec, self.monitor, self.options = spec, spec.monitor(), Options(program, options)
        self._labeller = Labeller(spec, function, env)
        if function is None:
            check_labels_survive(env, spec)
        # For the checks of a spec that is attached around this one.
        self.hides_labels = not self._labeller.supplied
        self.rescales = ("obs",) * (obs_type == "discrete") + ("reward",) * self.options.pays
        self.stopped = False  # whether an option, and not the environment, ended the latest episode
        self._label_fn, self._read = self._labeller.shortcuts()
        self._incentives = None if self.options.plain else Incentives(self.options, program)
        self._augmenter = None
        if obs_type is not None:
            sizes = [rule.canonical.size for rule in program.shown_rules]
            self._augmenter = augmenter(obs_type, env.observation_space, sizes, len(program.budgets))
            self.observation_space = self._augmenter.space
        self._is_pair = self._augmenter is not None and self._augmenter.is_pair
        self._budgets, self._shares = program.budgets, np.zeros(len(program.budgets), np.float32)
        # The shares that change even when nothing is charged.
        self._drifting = tuple((i, 0) for i, b in enumerate(program.budgets) if b.aggregate.changes_when_idle)
        self.abandonment = AbandonmentWarning()
        if self.options.pays:
            refuse_recomputed_rewards(self, "attach's `penalty` or `task_reward`")
        self.latest: tuple[Any, ...] = ()  # what the inner environment last gave
        self._running = False  # also after an error: the monitor has then missed a position

    @property
    def keeps_dynamics(self) -> bool:
        return not (self.options.fatal or self.options.goals or self.obs_type == "discrete")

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
        move = self.monitor.advance(*self._labeller.at_reset(obs, info))
        if self._incentives is not None:
            self._incentives.start(move)
        self._running = True
        return self.observe(obs, self.monitor), self._info(info, move)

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
                inner = {**inner, "cost": cost}
            if (label_fn := self._label_fn) is not None:
                signals = None
                if type(labels := label_fn(obs)) is set:
                    labels = frozenset(labels) if labels else NO_LABELS
                elif type(labels) is not frozenset:
                    labels = self._labeller.label_set(labels)
            elif (read := self._read) is not None:
                labels, signals = read(obs, inner, action, reward, terminated, truncated)
            else:
                labels, signals = self._labeller.at_step(obs, inner, action, reward, terminated, truncated)
            move = monitor.move.successors.get(labels) or monitor.look_up(labels)
            if move.quiet:
                monitor.move = move
                monitor.position += 1
            else:
                move = monitor.take(move, signals)
        except BaseException:
            self._running = False
            raise
        if terminated or truncated or self._incentives is not None:
            move, reward, terminated = self._conclude(move, reward, terminated, truncated)
            info = self._info(inner, move)
        elif inner and ("cost" in inner or "costs" in inner):
            info = self._info(inner, move)
        else:
            info = {**inner, **move.report} if inner else move.report.copy()  # 50 ns quicker than a literal
            info["costs"] = move.costs.copy()
            if monitor.violated:
                info["violated"] = True
        if self._augmenter is not None:
            if self._is_pair:  # the usual case, 50 ns quicker without the call
                view = move.view or self._view(move)
                obs = {"orig": obs, "automaton": view.numbers.copy() if view.only is None else view.only}
                return obs, reward, terminated, truncated, info
            if self._drifting or move.charges:
                self._update_shares(monitor, self._drifting + move.charges)
            obs = self._augmenter.one(obs, move.view or self._view(move), self._shares)
        return obs, reward, terminated, truncated, info

    def resume(self, monitor: Monitor) -> bool:
        """Goes on from where `monitor` is, unless an option would have ended the episode there."""
        self.monitor, self._running = monitor, self._incentives is None or not self._incentives.ends_episode(monitor)
        if self._incentives is not None:
            self._incentives.resume(monitor.move)
        self._update_shares(monitor, enumerate(monitor.tallies))
        return self._running

    def observe(self, obs: Any, monitor: Monitor) -> Any:
        """`obs` as the agent sees it, where `monitor` is."""
        if self._augmenter is None:
            return obs
        self._update_shares(monitor, enumerate(monitor.tallies))
        return self._augmenter.one(obs, monitor.move.view or self._view(monitor.move), self._shares)

    def cut_short(self, reward: Any, info: Info) -> tuple[Any, Info]:
        """Makes the latest step, which gave `reward` and `info`, the episode's last after all."""
        before = self.monitor.move
        move, self._running = self.monitor.finish(), False
        if self._incentives is not None:
            reward = self._incentives.adjust(reward, move, charged=before)
        inner = {key: value for key, value in info.items() if key != "cost"}
        return reward, self._info(inner, move)

    def _conclude(self, move: Move, reward: Any, terminated: bool, truncated: bool) -> tuple[Move, Any, bool]:
        incentives = self._incentives
        self.stopped = incentives is not None and not terminated and incentives.ends_episode(self.monitor)
        terminated = terminated or self.stopped
        if terminated or truncated:
            move, self._running = self.monitor.finish(), False
        return move, reward if incentives is None else incentives.adjust(reward, move), terminated

    def _info(self, inner: Info, move: Move) -> Info:
        monitor, info = self.monitor, {**inner, **move.report}
        info["costs"] = costs = move.costs.copy()
        info["violated"] = monitor.violated or ("costs" in inner and inner.get("violated") is True)  # an inner spec's
        if self._incentives is not None and not move.quiet:
            info["cost"] = sum([costs[name] for name in self.options.cost], 0.0)
        if "cost" in inner:
            info["env_cost"] = inner["cost"]
        if move.ended:
            info |= episode_summary(monitor)
        return info

    def _view(self, move: Move) -> StateView:
        assert self._augmenter is not None
        move.view = StateView(state_numbers(move.places[: len(self._augmenter.sizes)]), self._augmenter)
        return move.view

    def _update_shares(self, monitor: Monitor, charges: Iterable[tuple[int, Any]]) -> None:
        """Of the budgets whose indices lead the `charges`."""
        for index, _ in charges:
            self._shares[index] = self._budgets[index].share_left(monitor.tallies[index].value(monitor.position))
