"""The robustness of a log's episodes."""

from array import array

import numpy as np

from masa_spec.logs.chunks import Chunk
from masa_spec.robustness.online import BatchMargins
from masa_spec.robustness.online_code import OnlineCode
from masa_spec.robustness.summary import MarginSummary, median_margin
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.predicates.array_reader import Columns


class LogMargins:
    """For the median, it keeps one number an episode."""

    def __init__(self, code: OnlineCode) -> None:
        self._margins, self._all = BatchMargins(code, 1), {name: array("d") for name in code.program.names}
        self._closest: dict[str, tuple[float, str, int | None]] = {}

    def add(self, chunk: Chunk, labels: np.ndarray, signals: Columns, batch: InPlaceBatch) -> None:
        self._margins.advance(batch, labels, signals, chunk.spans, chunk.terminated)
        positions = self._margins.settled_at()
        for name, values in self._margins.values(batch).items() if chunk.last.any() else ():
            self._all[name].frombytes((ended := values[chunk.last]).tobytes())
            closest = int(ended.argmin())
            if name not in self._closest or ended[closest] < self._closest[name][0]:
                position = int(positions[name][closest]) if name in positions else None
                self._closest[name] = float(ended[closest]), chunk.names[closest], position

    def summaries(self) -> dict[str, MarginSummary]:
        return {
            name: MarginSummary(least, median_margin(self._all[name]), episode, position)
            for name, (least, episode, position) in self._closest.items()
        }
