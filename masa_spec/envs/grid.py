"""A slippery 9 by 9 grid."""

from bisect import bisect_right
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError

SIZE = 9
MOVES = ((0, -1), (0, 1), (1, 0), (-1, 0), (0, 0))  # left, right, down, up, stay


def labels_by_state(**cells: tuple[int, ...]) -> list[frozenset[str]]:
    return [frozenset(name for name, states in cells.items() if state in states) for state in range(SIZE * SIZE)]


class GridWorld(gym.Env):
    """The state is 9 * row + column. With probability `slip_prob`, one of the other four actions happens instead.

    Entering a terminal state pays 1. `P` and `initial_state_distrib` are the model, as Gymnasium's toy-text
    environments give theirs.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi", "human"], "render_fps": 4}  # noqa: RUF012
    labels: ClassVar[list[frozenset[str]]]
    symbols: ClassVar[dict[str, str]]
    terminal: ClassVar[frozenset[str]]
    walls: ClassVar[frozenset[int]] = frozenset()

    def __init__(self, slip_prob: float = 0.1, render_mode: str | None = None) -> None:
        if not 0 <= slip_prob <= 1:
            raise UsageError(f"slip_prob={slip_prob!r} is not between 0 and 1")
        self.render_mode = render_mode
        self.observation_space, self.action_space = gym.spaces.Discrete(SIZE * SIZE), gym.spaces.Discrete(len(MOVES))
        self.state = self.start = next(state for state, labels in enumerate(self.labels) if "start" in labels)
        self.initial_state_distrib = np.eye(SIZE * SIZE)[self.start]
        self.P = {s: {a: self._outcomes(s, a, slip_prob) for a in range(len(MOVES))} for s in range(SIZE * SIZE)}
        self._thresholds = [[_cumulative(outcomes) for outcomes in row.values()] for row in self.P.values()]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start
        if self.render_mode == "human":
            self.render()
        return self.state, {"labels": self.labels[self.state]}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        try:
            index = int(action)
            outcomes = self.P[self.state][index if index == action else -1]
        except (KeyError, TypeError, ValueError):
            choices = "0 (left), 1 (right), 2 (down), 3 (up), 4 (stay)"
            raise UsageError(f"action={action!r} is not one of {choices}") from None
        drawn = bisect_right(self._thresholds[self.state][index], self.np_random.random())
        _, self.state, reward, terminated = outcomes[drawn]
        if self.render_mode == "human":
            self.render()
        return self.state, reward, terminated, False, {"labels": self.labels[self.state]}

    def render(self) -> Any:
        """`@` is the agent, `#` a wall, and a letter a label."""
        cells = ["".join(self.symbols[name] for name in labels) or "." for labels in self.labels]
        cells = ["@" if s == self.state else "#" if s in self.walls else cell for s, cell in enumerate(cells)]
        text = "".join(" ".join(cells[row * SIZE : (row + 1) * SIZE]) + "\n" for row in range(SIZE))
        return print(text) if self.render_mode == "human" else text

    def _outcomes(self, state: int, action: int, slip_prob: float) -> list[tuple[float, int, float, bool]]:
        chances: dict[int, float] = {}
        for happens, (down, right) in enumerate(MOVES):
            row, column = state // SIZE + down, state % SIZE + right
            free = 0 <= row < SIZE and 0 <= column < SIZE and row * SIZE + column not in self.walls
            target = row * SIZE + column if free else state
            chances[target] = chances.get(target, 0.0) + (1 - slip_prob if happens == action else slip_prob / 4)
        ends = {target: not self.terminal.isdisjoint(self.labels[target]) for target in chances}
        return [(chance, target, float(ends[target]), ends[target]) for target, chance in sorted(chances.items())]


def _cumulative(outcomes: list[tuple[float, int, float, bool]]) -> list[float]:
    """As `Generator.choice` makes it, so that a seed gives the same episode as in MASA."""
    sums = np.cumsum([chance for chance, *_ in outcomes])
    return (sums / sums[-1]).tolist()
