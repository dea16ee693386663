"""Splits and joins the observations and actions of a vector environment by their spaces.

Their shape alone cannot tell: a tuple is the parts of a `Tuple` space, but the members of a `Sequence` space.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from masa_spec.ir.nodes import Get, Reading
from masa_spec.runtime.batch.batch_labelling import BatchLayout

_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class Splitter(BatchLayout):
    """For batches of `size` items of one member's `space`."""

    def __init__(self, space: spaces.Space, size: int) -> None:
        self._space, self._size, self._batched = space, size, batch_space(space, size)
        self._is_array = isinstance(space, _ARRAYS)

    def rows(self, batch: Any) -> Any:
        return batch if self._is_array else list(iterate(self._batched, batch))

    def spliced(self, batch: Any, rows: np.ndarray, items: Any) -> Any:
        """A copy of `batch`, with `items[row]` in each of the marked rows."""
        if self._is_array:  # keeps the environment's own dtype, and needs no loop over the other rows
            result = np.array(batch)
            for row in np.flatnonzero(rows).tolist():
                result[row] = items[row]
            return result
        chosen = [items[row] if rows[row] else item for row, item in enumerate(self.rows(batch))]
        out: Any = create_empty_array(self._space, self._size)
        return concatenate(self._space, chosen, out)

    def boxed(self, batch: Any, rows: np.ndarray) -> np.ndarray:
        """As `final_obs` is: a copy for each marked row, and None for the others."""
        boxed, items = np.full(len(rows), None, object), self.rows(batch)
        for row in np.flatnonzero(rows).tolist():
            boxed[row] = copy.deepcopy(items[row])
        return boxed

    def normalised(self, batch: Any) -> Any:
        """With arrays and tuples as the space has them, whatever sequences the caller used."""
        return batch if self._is_array and type(batch) is np.ndarray else _normalised(self._space, batch)

    def is_array(self, reading: Reading) -> bool:
        space = self._space
        for step in reading.steps:
            key = step.key if isinstance(step, Get) else step
            if isinstance(space, spaces.Dict):
                if key not in space.spaces:
                    return True  # a default, or an error either way
                space = space.spaces[str(key)]
            elif isinstance(space, spaces.Tuple) and isinstance(key, int) and -len(space) <= key < len(space):
                space = space[key]
            else:
                break
        return _holds_arrays(space)


def _holds_arrays(space: spaces.Space) -> bool:
    return all(map(_holds_arrays, space)) if isinstance(space, spaces.Tuple) else isinstance(space, _ARRAYS)


def _normalised(space: spaces.Space, batch: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_normalised(part, batch[i]) for i, part in enumerate(space))
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        return {key: _normalised(part, batch[key]) for key, part in space.items()}
    return np.asarray(batch) if isinstance(space, _ARRAYS) and isinstance(batch, list | tuple) else batch
