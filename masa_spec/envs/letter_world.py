"""A 7 by 7 grid of letters, with a new map each episode, for policies that follow many tasks."""

from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.envs.grid import MOVES

SIZE, LETTERS, COPIES = 7, tuple("abcdefghijkl"), 2
DECLARATIONS = f"labels {', '.join(LETTERS)}  assume atmostone({', '.join(LETTERS)})"
_CENTRE = SIZE // 2
_LABELS = [*(frozenset([letter]) for letter in LETTERS), frozenset[str]()]
_ONE_HOT = np.eye(len(LETTERS) + 1, len(LETTERS), dtype=np.float32)


class LetterWorld(gym.Env):
    """Each letter is on two cells, and holds while the agent stands on one. The edges wrap around.

    The observation is the map, centred on the agent, with a channel for each letter. The agent starts on an empty cell.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 1, (SIZE, SIZE, len(LETTERS)))
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        others = np.minimum(self.np_random.permutation(SIZE * SIZE - 1) // COPIES, len(LETTERS))
        cells = np.insert(others, SIZE * SIZE // 2, len(LETTERS)).reshape(SIZE, SIZE)
        self._cells = np.tile(cells, (2, 2))  # so that every view of it is a slice
        self._tiles, self._row, self._column = _ONE_HOT[self._cells], 0, 0
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2, 3):
            raise UsageError(f"action={action!r} is not one of 0 (left), 1 (right), 2 (down), 3 (up)")
        down, right = MOVES[int(action)]
        self._row, self._column = (self._row + down) % SIZE, (self._column + right) % SIZE
        obs, info = self._seen()
        return obs, 0.0, False, False, info

    def render(self) -> Any:
        """`@` is the agent."""
        cells = np.array([*LETTERS, "."])[self._cells[self._row :, self._column :][:SIZE, :SIZE]]
        cells[_CENTRE, _CENTRE] = "@"
        text = "".join(" ".join(row) + "\n" for row in cells)
        return print(text) if self.render_mode == "human" else text

    def _seen(self) -> tuple[np.ndarray, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        row, column = self._row, self._column
        labels = _LABELS[self._cells[row + _CENTRE, column + _CENTRE]]
        return self._tiles[row : row + SIZE, column : column + SIZE].copy(), {"labels": labels}
