"""The monitors of a vector environment, with the options' effects and the infos that they give."""

from typing import Any

import numpy as np

from masa_spec.runtime.batch import kernels
from masa_spec.runtime.batch.labelling import BatchLabeller
from masa_spec.runtime.batch.readings import Position
from masa_spec.runtime.batch.running import Batch
from masa_spec.spec import Spec
from masa_spec.wrappers import batched
from masa_spec.wrappers.augmenting import augmenter
from masa_spec.wrappers.batched import Infos
from masa_spec.wrappers.options import Options


def _spans(rows: np.ndarray) -> np.ndarray:
    """Each marked environment reads its own row, and the others nothing."""
    return np.stack([np.arange(len(rows)), np.arange(len(rows)) + rows])


def _in_environment(row: int) -> str:
    return f" (in environment {row})"


class VectorMonitor:
    def __init__(
        self,
        env: Any,
        spec: Spec,
        labeller: BatchLabeller,
        obs_type: str | None,
        options: Options,
    ) -> None:
        self.program, self.options, plan, size = spec.program, options, spec.engine.plan, env.num_envs
        self.labeller = labeller
        self.batch = Batch(plan, size, checked=bool(self.program.module.assumptions))
        self.augmenter = None
        if obs_type is not None:
            sizes = [rule.canonical.size for rule in self.program.shown_rules]
            self.augmenter = augmenter(obs_type, env.single_observation_space, sizes, len(self.program.budgets))
        self._row = {name: plan.row[name] for name in self.program.names}
        self._keys = [(name, f"_{name}", row) for name, row in self._row.items()]
        self._shown = np.array(list(self._row.values()))
        self._counted = np.isin(np.arange(len(self.batch.cum_costs)), [self._row[name] for name in options.cost])
        self._nobody, self._everybody = np.zeros(size, bool), np.ones(size, bool)
        self._owed = np.zeros(size)  # what the reset earned, to be paid with the first step
        self._paid = {name: np.zeros(size, bool) for name in options.rewards}

    def start(self, obs: Any, infos: Infos, rows: np.ndarray) -> Infos:
        """Reads position 0 in the marked environments, and gives the infos of just those."""
        position = Position(obs, infos, None, None, self._nobody, self._nobody)
        labels, signals = self.labeller(position, rows, rows, _in_environment)
        spans, ended = _spans(rows), self.batch.ended & ~rows
        costs = self.batch.advance(labels, signals, spans, rows, self._nobody, _in_environment)
        self.batch.ended = ended
        self._owed = np.where(rows, self._earned(costs, rows, rows), self._owed)
        return batched.only(self._infos(labels, costs, self._nobody), rows)

    def arrive(self, position: Position, fresh: np.ndarray) -> tuple[Infos, Any, Any, np.ndarray | None]:
        """Reads a position in every environment: for the `fresh` ones, position 0.

        Gives the infos, the rewards, `terminated`, and which episodes only the options ended, if any.
        """
        batch, rewards, terminated, stopped = self.batch, position.reward, position.terminated, None
        last = np.logical_or(terminated, position.truncated)
        labels, signals = self.labeller(position, fresh, None, _in_environment)
        costs = batch.advance(labels, signals, None, fresh, last, _in_environment)
        if self.options.fatal or self.options.goals:
            decided = self._decided() & ~fresh
            terminated = terminated | decided
            if (decided & ~last).any():
                stopped, last = decided & ~last, last | decided
                costs += batch.advance(labels, signals, _spans(self._nobody), self._nobody, last, _in_environment)
        if self.options.pays:
            earned = self._earned(costs, fresh, self._everybody)
            rewards, self._owed = rewards + np.where(fresh, 0.0, earned + self._owed), np.where(fresh, earned, 0.0)
        return self._infos(labels, costs, last), rewards, terminated, stopped

    def observe(self, obs: Any) -> Any:
        if self.augmenter is None:
            return obs
        shares = np.empty((len(self._nobody), len(self.program.budgets)))
        for i, budget in enumerate(self.program.budgets):
            shares[:, i] = budget.share_left(self.batch.value(budget))
        return self.augmenter.many(obs, self.batch.states(), shares)

    def _decided(self) -> np.ndarray:
        """By the position itself: being settled at the end of an episode does not terminate it."""
        batch, decided = self.batch, self._nobody
        for name in self.options.fatal:
            decided = decided | batch.violated_for_good(name)
        if self.options.goals:
            decided = decided | np.all([batch.assured(name) for name in self.options.goals], axis=0)
        return decided

    def _earned(self, costs: np.ndarray, fresh: np.ndarray, rows: np.ndarray) -> np.ndarray:
        batch, earned = self.batch, np.zeros(len(fresh))
        for name, weight in self.options.penalties.items():
            earned -= weight * costs[self._row[name]]
        for name, reward in self.options.rewards.items():
            won = rows & (batch.assured(name) | (batch.ended & (batch.violated_at[self._row[name]] < 0)))
            paid = self._paid[name] & ~fresh
            earned += reward * (won & ~paid)
            self._paid[name] = paid | won
        return earned

    def _infos(self, labels: np.ndarray, costs: np.ndarray, ended: np.ndarray) -> Infos:
        batch, everybody = self.batch, self._everybody.copy()
        size, shape = len(ended), (len(self._keys), len(ended))
        cost, violated = np.zeros(size), np.zeros(size, bool)
        satisfied, totals, places = np.zeros(shape, bool), np.zeros(shape), np.zeros(shape, np.int64)
        kernels.summarise(
            self._shown, self._counted, costs, batch.violated_at, batch.cum_costs, ended,
            cost, violated, satisfied, totals, places,
        )  # fmt: skip
        each: Infos = {}
        for name, mask, row in self._keys:
            each[name], each[mask] = costs[row], everybody
        infos: Infos = {
            "labels": labels, "_labels": everybody, "cost": cost, "_cost": everybody,
            "costs": each, "_costs": everybody, "violated": violated, "_violated": everybody,
        }  # fmt: skip
        if np.count_nonzero(ended):
            infos["_episode_spec"] = ended = ended.copy()
            summary: Infos = {}
            infos["episode_spec"] = summary
            for i, (name, mask, _) in enumerate(self._keys):
                summary[name], summary[mask] = {
                    "satisfied": satisfied[i], "_satisfied": ended, "cum_cost": totals[i], "_cum_cost": ended,
                    "violated_at": places[i], "_violated_at": ended,
                }, ended  # fmt: skip
            for budget in self.program.aggregated_expectations:
                values, infos["_episode_values"] = infos.setdefault("episode_values", {}), ended
                values[budget.name], values[f"_{budget.name}"] = np.where(ended, batch.value(budget), 0.0), ended
        return infos
