"""What the options of `attach` do to one episode's rewards and to its end."""

from typing import Any

from masa_spec.ir.properties import Verdict
from masa_spec.runtime.monitor import Monitor
from masa_spec.runtime.program import Program
from masa_spec.runtime.table import Move
from masa_spec.wrappers.options import Options


class Incentives:
    def __init__(self, options: Options, program: Program) -> None:
        self.options, self._index = options, program.index
        self._owed = 0.0
        self._paid: set[str] = set()

    def start(self, move: Move) -> None:
        """A reset has no reward, so what it earns is paid with the first step."""
        self._paid = set()
        self._owed = self._earned(move)

    def resume(self, move: Move) -> None:
        """In the middle of an episode, where all that has been earned is paid."""
        self._paid, self._owed = {name for name in self.options.rewards if self._is_won(name, move)}, 0.0

    def adjust(self, reward: Any, move: Move, charged: Move | None = None) -> Any:
        """`charged` is the same position before it was settled, if `reward` was already adjusted for that."""
        earned, self._owed = self._owed if move.quiet else self._owed + self._earned(move), 0.0
        earned += 0.0 if charged is None else self._penalty(charged)
        return reward + earned if earned else reward

    def ends_episode(self, monitor: Monitor) -> bool:
        if monitor.violated and not monitor.violated_at.keys().isdisjoint(self.options.fatal):
            return True
        return bool(self.options.goals) and all(self._is_won(task, monitor.move) for task in self.options.goals)

    def _penalty(self, move: Move) -> float:
        return sum([weight * move.costs[name] for name, weight in self.options.penalties.items()], 0.0)

    def _earned(self, move: Move) -> float:
        earned = -self._penalty(move)
        for name, reward in self.options.rewards.items():
            if name not in self._paid and self._is_won(name, move):
                self._paid.add(name)
                earned += reward
        return earned

    def _is_won(self, task: str, move: Move) -> bool:
        place = move.places[self._index[task]]
        return place.verdict is Verdict.SATISFIED or (move.ended and place.satisfied)
