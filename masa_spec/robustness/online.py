"""Robustness after each position, beside a monitor or a batch of them."""

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.robustness.online_code import RUNNING, TERMINATED, OnlineCode
from masa_spec.robustness.whole_episodes import margin_of
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.labelling import Labeller
from masa_spec.runtime.predicates.array_reader import Columns
from masa_spec.runtime.predicates.margins import margin_signal
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.vocabulary import Vocabulary

if TYPE_CHECKING:
    from masa_spec.runtime.batch.in_place import InPlaceBatch

_LONGEST_FOLLOWED = 500  # past this, working a buffer out at each position of a log would take most of the time


class EpisodeMargins:
    """For one monitor, whose `labeller` must read its positions. `signals` are the latest position's."""

    def __init__(self, code: OnlineCode, vocabulary: Vocabulary) -> None:
        self._online, self.labeller, (self._code, self._table) = code, Labeller(vocabulary, None), code.tables
        self._cells, self._results, declared = _blank(code, 1)[0], code.results, set(vocabulary.declared)
        self._bind()
        self._defined = [(at, margin_signal(name)) for name, at in code.inputs.items() if name not in declared]
        self._declared = [(at, name) for name, at in code.inputs.items() if name in declared]
        self._peaks = {budget.name: 0.0 for budget in code.program.budgets if budget.aggregate.is_peak}
        self.names: Collection[str] = frozenset(code.program.names)
        self.signals: Mapping[str, float] | None = None

    def check_label_sets_suffice(self) -> None:
        if self._defined:
            raise UsageError(
                "a label set does not say by how much a defined label holds: for robustness, use `observe`"
            )

    def advance(self, monitor: Monitor, signals: Any, terminated: bool) -> None:
        """Once `monitor` has read the position."""
        view, self.signals = self._view, signals
        for at, name in self._defined:
            view[at] = signals[name]
        if self._declared or self._peaks:
            for at, name in self._declared:
                view[at] = math.inf if name in monitor.labels else -math.inf
            for name, peak in self._peaks.items():
                self._peaks[name] = max(peak, monitor.value(name)) if monitor.position else monitor.value(name)
        if self._results:
            self._kernel(self._code, self._table, self._cells, monitor.position, TERMINATED if terminated else RUNNING)

    def of(self, monitor: Monitor, name: str) -> float:
        if monitor.position < 0:
            return math.nan
        if name in self._results:
            return self._view[self._results[name]]
        margin = self._online.program[name].limit - (self._peaks[name] if name in self._peaks else monitor.value(name))
        return margin if margin == margin else -math.inf  # as `inf - inf` is over any limit

    def settled_at(self, name: str) -> int | None:
        """The position at which a rule's margin last changed."""
        return int(self._view[self._results[name] + 1]) if name in self._results else None

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_view": None, "_kernel": None, "_cells": self._cells.copy(), "_peaks": self._peaks.copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._bind()

    def _bind(self) -> None:
        self._view: Any = memoryview(self._cells)  # three times as quick as the array, for one number
        if self._results:
            from masa_spec.robustness.row_loops import advance  # which loads numba

            self._kernel = advance


class BatchMargins:
    """For episodes side by side or, with a `size` of 1, one after another. The readers must be `with_margins`."""

    def __init__(self, code: OnlineCode, size: int) -> None:
        self._online, self._memory = code, _blank(code, size)
        self._inputs, self._throughout = (
            np.array(list(code.inputs.values()), int),
            code.longest_buffer <= _LONGEST_FOLLOWED,
        )
        self._results = np.zeros((2, len(code.results), size))

    def advance(self, batch: "InPlaceBatch", labels: np.ndarray, signals: Columns, spans: Any, terminated: Any) -> None:
        """Once `batch` has read the same."""
        from masa_spec.robustness.row_loops import advance_spans  # which loads numba

        code, rows = self._online, len(labels)
        if not code.results:
            return
        column = code.program.vocabulary.alphabet.column
        columns = {name: labels[:, column[name]] for name in code.inputs}
        margins = np.array([margin_of(NUMPY, name, columns, signals) for name in code.inputs]).reshape(-1, rows)
        spans = np.stack([np.arange(rows), np.arange(1, rows + 1)]) if spans is None else spans
        if self._results.shape[2] != batch.size:
            self._results = np.zeros((2, len(code.results), batch.size))
        ends = np.array(terminated, bool)
        advance_spans(
            *code.tables, self._memory, self._inputs, margins, spans, batch.read, ends, self._throughout, self._results
        )

    def values(self, batch: "InPlaceBatch") -> dict[str, np.ndarray]:
        program = self._online.program
        found = dict(zip(self._online.results, self._results[0].copy(), strict=True))
        found |= {
            budget.name: np.nan_to_num(batch.margin(budget), False, -np.inf, np.inf, -np.inf)
            for budget in program.budgets
        }
        return {name: found[name] for name in program.names}

    def settled_at(self) -> dict[str, np.ndarray]:
        """The position at which each rule's margin last changed, if that is known."""
        return dict(zip(self._online.results, self._results[1].astype(int), strict=True)) if self._throughout else {}


def _blank(code: OnlineCode, episodes: int) -> np.ndarray:
    try:
        return np.zeros((episodes, code.size))
    except MemoryError:
        size = 8 * episodes * code.size / 2**30
        raise UsageError(
            f"robustness takes {size:.2g} GB for {episodes:,} episodes at once, which does not fit in memory: run "
            "fewer at once, or shorten the bounds"
        ) from None
