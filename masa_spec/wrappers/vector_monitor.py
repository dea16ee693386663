"""The monitors of a vector environment, with the options' effects and the infos that they give."""

from typing import Any

import numpy as np

from masa_spec.robustness.online import BatchMargins
from masa_spec.runtime.batch.batch_info import InfoWriter
from masa_spec.runtime.batch.batch_labelling import BatchLabeller
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.info import ROBUSTNESS, Info, mask_of
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.spec import Spec
from masa_spec.wrappers import vector_infos
from masa_spec.wrappers.augmenting import COMPACT, Augmenter, augmenter_for
from masa_spec.wrappers.compact_view import CompactView
from masa_spec.wrappers.options import Options
from masa_spec.wrappers.rewards import VectorRewardModifier


def _spans(rows: np.ndarray) -> np.ndarray:
    """Each marked environment reads its own row, and the others nothing."""
    return np.stack([np.arange(len(rows)), np.arange(len(rows)) + rows])


def in_environment(row: int) -> str:
    return f" (in environment {row})"


class VectorMonitor:
    def __init__(self, env: Any, spec: Spec, labeller: BatchLabeller, obs_type: str | None, options: Options) -> None:
        self._budgets, self._options, self._labeller = spec.budgets, options, labeller
        self.batch = InPlaceBatch(spec.kernel_arguments, env.num_envs, checked=bool(spec.module.assumptions))
        space = env.single_observation_space
        self.augmenter: Augmenter | CompactView | None = None
        if obs_type is not None:
            self.augmenter = CompactView(spec, space) if obs_type == COMPACT else augmenter_for(spec, obs_type, space)
        self.space = None if self.augmenter is None else self.augmenter.space
        self.failing_if_ended = self.batch.failing_if_ended
        self._rewards, self._infos = VectorRewardModifier(options, self.batch), InfoWriter(self.batch, options.cost)
        # A budget that counts a deadline must know whether an option ends the episode before it is charged.
        self._reads_again = options.terminates and any(
            rule.has_deadlines and rule.name in spec.budgeted for rule in spec.all_rules
        )
        self._margins = BatchMargins(spec.online_code, env.num_envs) if options.robustness else None
        self._nobody = np.zeros(env.num_envs, bool)

    @property
    def ended(self) -> np.ndarray:
        return self.batch.ended

    def start(self, obs: Any, infos: Info, rows: np.ndarray) -> Info:
        """Reads position 0 in the marked environments, and gives the infos of just those."""
        position = Position(obs, infos, None, None, self._nobody, self._nobody)
        labels, signals = self._labeller(position, rows, rows, in_environment)
        spans, ended = _spans(rows), self.batch.ended & ~rows
        costs = self.batch.advance(labels, signals, spans, rows, self._nobody, self._nobody, in_environment)
        self.batch.ended = ended
        self._rewards.start(costs, rows)
        added = self._infos(labels, costs, self._nobody)
        if self._margins is not None:
            added |= self._robustness(self._margins, labels, signals, spans, self._nobody)
        return vector_infos.only(added, rows)

    def arrive(self, position: Position, fresh: np.ndarray) -> tuple[Info, Any, Any, np.ndarray | None]:
        """Reads a position in every environment: for the `fresh` ones, position 0.

        Gives the infos, the rewards, `terminated`, and which episodes only the options ended, if any.
        """
        batch, rewards, terminated, stopped = self.batch, position.reward, position.terminated, None
        last = np.logical_or(terminated, position.truncated)
        labels, signals = self._labeller(position, fresh, None, in_environment)
        saved = batch.saved() if self._reads_again else None
        costs = batch.advance(labels, signals, None, fresh, last, np.asarray(terminated, bool), in_environment)
        if (
            self._options.terminates
            and (decided := self._rewards.ends_episode() & ~fresh & np.logical_not(terminated)).any()
        ):
            stopped = decided & ~last if (decided & ~last).any() else None
            terminated, last = terminated | decided, last | decided
            if saved is None:
                costs += batch.advance(
                    labels, signals, _spans(self._nobody), self._nobody, last, decided, in_environment
                )
            else:
                batch.restore(saved)
                costs = batch.advance(labels, signals, None, fresh, last, np.asarray(terminated, bool), in_environment)
        if self._options.pays:
            rewards = self._rewards.modified(rewards, costs, fresh)
        added = self._infos(labels, costs, last)
        if self._margins is not None:
            added |= self._robustness(self._margins, labels, signals, None, terminated)
        return added, rewards, terminated, stopped

    def observe(self, obs: Any) -> Any:
        if self.augmenter is None:
            return obs
        if isinstance(self.augmenter, CompactView):
            return self.augmenter.many(obs, self.batch.snapshot())
        shares = np.empty((self.batch.size, len(self._budgets)))
        for i, budget in enumerate(self._budgets):
            shares[:, i] = budget.share_left(self.batch.value(budget))
        return self.augmenter.many(obs, self.batch.states(), shares)

    def _robustness(self, margins: BatchMargins, labels: np.ndarray, signals: Any, spans: Any, terminated: Any) -> Info:
        margins.advance(self.batch, labels, signals, spans, terminated)
        values, everybody = margins.values(self.batch), ~self._nobody
        return {ROBUSTNESS: values | dict.fromkeys(map(mask_of, values), everybody), mask_of(ROBUSTNESS): everybody}
