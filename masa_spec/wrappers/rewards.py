"""What the options of `attach` do to rewards and to the ends of episodes, for one episode and for arrays.

They are written twice, since numpy would take longer than a whole single step.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.wrappers.options import Options

if TYPE_CHECKING:
    from masa_spec.runtime.batch.in_place import InPlaceBatch


class RewardModifier:
    """A reset has no reward, so what position 0 earns or costs is carried to the first step."""

    def __init__(self, options: Options) -> None:
        self._options, self._carried, self._paid = options, 0.0, set[str]()

    def start(self, monitor: Monitor) -> None:
        self._paid = set()
        self._carried = self._earned(monitor)

    def resume(self, monitor: Monitor) -> None:
        """In the middle of an episode, where all that has been earned is paid."""
        self._paid, self._carried = {name for name in self._options.rewards if monitor.has_won(name)}, 0.0

    def modified(self, reward: Any, monitor: Monitor, inert: bool = False) -> Any:
        """`inert` says that the latest position has no cost and no new verdict."""
        earned, self._carried = self._carried if inert else self._carried + self._earned(monitor), 0.0
        return reward + earned if earned else reward

    def refund(self, monitor: Monitor) -> None:
        """Gives the latest position's penalty back, since it is about to be charged again."""
        self._carried += self._penalty(monitor)

    def ends_episode(self, monitor: Monitor) -> bool:
        options = self._options
        if monitor.violated and not monitor.violated_at.keys().isdisjoint(options.ending_violations):
            return True
        return bool(options.ending_tasks) and all(map(monitor.has_won, options.ending_tasks))

    def _penalty(self, monitor: Monitor) -> float:
        costs = monitor.costs
        return sum([weight * costs[name] for name, weight in self._options.penalties.items()], 0.0)

    def _earned(self, monitor: Monitor) -> float:
        earned = -self._penalty(monitor)
        for name, reward in self._options.rewards.items():
            if name not in self._paid and monitor.has_won(name):
                self._paid.add(name)
                earned += reward
        return earned


class VectorRewardModifier:
    """As `RewardModifier`. `costs` are those that `batch.advance` gave."""

    def __init__(self, options: Options, batch: "InPlaceBatch") -> None:
        self._options, self._batch, self._carried = options, batch, np.zeros(batch.size)
        self._paid = {name: np.zeros(batch.size, bool) for name in options.rewards}

    def start(self, costs: np.ndarray, rows: np.ndarray) -> None:
        self._carried = np.where(rows, self._earned(costs, rows, rows), self._carried)

    def modified(self, rewards: np.ndarray, costs: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """The `fresh` episodes are at position 0."""
        earned = self._earned(costs, fresh, True)
        rewards, self._carried = rewards + np.where(fresh, 0.0, earned + self._carried), np.where(fresh, earned, 0.0)
        return rewards

    def ends_episode(self) -> np.ndarray:
        """By the position itself: being settled at the end of an episode does not terminate it."""
        batch, options = self._batch, self._options
        ends = np.zeros(batch.size, bool)
        for name in options.ending_violations:
            ends |= batch.violated_for_good(name)
        if options.ending_tasks:
            ends |= np.all([batch.assured(name) for name in options.ending_tasks], axis=0)
        return ends

    def _earned(self, costs: np.ndarray, fresh: np.ndarray, rows: Any) -> np.ndarray:
        batch, earned = self._batch, np.zeros(len(fresh))
        for name, weight in self._options.penalties.items():
            earned -= weight * costs[batch.row[name]]
        for name, reward in self._options.rewards.items():
            won, paid = rows & batch.has_won(name), self._paid[name] & ~fresh
            earned += reward * (won & ~paid)
            self._paid[name] = paid | won
        return earned
