"""Monitors one stream of resets and steps: a single environment's, or one agent's."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from masa_spec.diagnostics import MasaError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.table import Move
from masa_spec.spec import Spec
from masa_spec.wrappers.augmenting import StateView, augmenter
from masa_spec.wrappers.labelling import LabelFunction, check_not_defined, no_label_source
from masa_spec.wrappers.options import Options

Info = dict[str, Any]
Step = tuple[Any, Any, bool, bool, Info]


class NoEpisodeError(MasaError, ResetNeeded):
    def __init__(self, message: str = "no episode is running (it has ended, failed or not begun): call reset()") -> None:
        super().__init__(message)


class Episode:
    """`running` is False after an error too: the monitor has missed a position, so it must not go on."""

    def __init__(
        self, env: Any, spec: Spec, label_fn: LabelFunction | None, obs_type: str | None, space: Any, options: Options
    ) -> None:
        self.env, self.spec, self.label_fn, self.options = env, spec, label_fn, options
        self.monitor = spec.monitor()
        self.running = False
        program = spec.program
        self._sizes = [] if obs_type is None else [rule.canonical.size for rule in program.shown_rules]
        self._augmenter = None if obs_type is None else augmenter(obs_type, space, self._sizes, len(program.budgets))
        self.space = space if self._augmenter is None else self._augmenter.space
        self._shares = np.zeros(len(program.budgets), np.float32)
        self._shares_drift = any(b.accumulator.mean or b.accumulator.window for b in program.budgets)
        self._supplied = label_fn is not None or bool(program.vocabulary.declared) or program.module.open
        self._defined = bool(program.module.definitions or program.module.signals)
        self._plain_fn = label_fn.function if label_fn and not label_fn.extras else None
        self._plain = options.plain
        self._owed = 0.0  # the reset's penalty and reward, paid with the first step
        self._won: set[str] = set()

    def start(self, obs: Any, info: Info) -> tuple[Any, Info]:
        self.running = False
        self.monitor.reset()
        self._won = set()
        labels, signals = self._supplied_labels(obs, info, None) if self._supplied else None, None
        if self._defined:
            defined, signals = self.spec.reader.read_carefully(obs, info, None, None, False, False, stepped=False)
            labels = defined if labels is None else self._joined(labels, defined)
        move = self.monitor.advance(labels or frozenset(), signals)
        self._owed = self._bonus(move)
        self.running = True
        return self._observe(obs, move), self._info(info, move)

    def step(self, action: Any, obs: Any, reward: Any, terminated: bool, truncated: bool, info: Info) -> Step:
        """The usual step is written out flat, because each call would add a sixth to its time."""
        monitor, labels, signals = self.monitor, None, None
        try:
            if self._plain_fn is not None:
                labels = self._plain_fn(obs)
                labels = frozenset(labels) if type(labels) is set else self._label_set(labels)
            elif self._supplied:
                labels = self._supplied_labels(obs, info, action)
            if self._defined:
                defined, signals = self.spec.reader.read(obs, info, action, reward, terminated, truncated)
                labels = defined if labels is None else self._joined(labels, defined)
            move = monitor.advance(frozenset() if labels is None else labels, signals)
        except BaseException:
            self.running = False
            raise
        if self._plain and not (terminated or truncated or info):
            info = {"labels": move.labels, "cost": move.cost, "costs": move.costs.copy(), "violated": monitor.violated}
        else:
            if not self._plain and not terminated and self._is_decided():
                terminated = True
            if terminated or truncated:
                move, self.running = monitor.finish(), False
            if not self._plain and (bonus := self._owed + self._bonus(move)):
                reward = reward + bonus
            self._owed = 0.0
            info = self._info(info, move)
        return obs if self._augmenter is None else self._observe(obs, move), reward, terminated, truncated, info

    def _supplied_labels(self, obs: Any, info: Info, action: Any) -> frozenset[str]:
        if self.label_fn is not None:
            return self._label_set(self.label_fn(obs, info, action, self.env))
        if "labels" in info:
            return self._label_set(info["labels"])
        if self.spec.program.vocabulary.declared:
            raise no_label_source(self.spec.program.vocabulary)
        return frozenset()

    def _label_set(self, labels: Any) -> frozenset[str]:
        return labels if type(labels) is frozenset else self.spec.program.vocabulary.label_set(labels)

    def _joined(self, supplied: frozenset[str], defined: frozenset[str]) -> frozenset[str]:
        if not supplied:
            return defined
        check_not_defined(self.spec.program.vocabulary, supplied)
        return supplied | defined

    def _is_decided(self) -> bool:
        monitor, options = self.monitor, self.options
        if monitor.violated and not monitor.violated_at.keys().isdisjoint(options.fatal):
            return True
        return bool(options.goals) and all(map(self._is_won, options.goals))

    def _is_won(self, task: str) -> bool:
        move = self.monitor.move
        place = move.places[self.spec.program.index[task]]
        return place.verdict is Verdict.SATISFIED or (move.ended and place.satisfied)

    def _bonus(self, move: Move) -> float:
        """What the options add to the reward of this position."""
        bonus = 0.0
        if not move.quiet:
            for name, weight in self.options.penalties.items():
                bonus -= weight * move.costs[name]
            for name, reward in self.options.rewards.items():
                if name not in self._won and self._is_won(name):
                    self._won.add(name)
                    bonus += reward
        return bonus

    def _info(self, inner: Info, move: Move) -> Info:
        monitor, costs = self.monitor, move.costs
        cost = move.cost if self._plain or move.quiet else sum([costs[name] for name in self.options.cost], 0.0)
        info = {**inner, "labels": move.labels, "cost": cost, "costs": costs.copy(), "violated": monitor.violated}
        if "cost" in inner:
            info["env_cost"] = inner["cost"]
        if move.ended:
            at = monitor.violated_at
            info["episode_spec"] = {
                name: {"satisfied": name not in at, "cum_cost": monitor.cum_cost(name), "violated_at": at.get(name, -1)}
                for name in costs
            }
        return info

    def _observe(self, obs: Any, move: Move) -> Any:
        augmenter = self._augmenter
        if augmenter is None:
            return obs
        if move.view is None:
            rules = zip(self.spec.program.shown_rules, move.places, strict=False)
            move.view = StateView.of([rule.canonical.number(place.states) for rule, place in rules], self._sizes)
        if augmenter.budgets and (self._shares_drift or not move.quiet):
            monitor = self.monitor
            for i, budget in enumerate(self.spec.program.budgets):
                self._shares[i] = budget.share_left(monitor.tallies[i].value(monitor.position))
        return augmenter.one(obs, move.view, self._shares)
