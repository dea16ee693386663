"""Checks a log's counters and clocks, which show where episodes have run together or rows are missing."""

import math
import re
from collections import defaultdict

import numpy as np

from masa_spec.ir.nodes import Op, postorder
from masa_spec.logs.cells import Column
from masa_spec.logs.naming import UNITS, role
from masa_spec.logs.rows import LogError, key
from masa_spec.runtime.arrays import first_true
from masa_spec.spec import Spec

_GAP = 1.75  # times the usual interval: more than jitter, and less than one lost row
_STRETCH = 8  # rows, over which jitter evens out


def counts_steps(spec: Spec) -> str | None:
    """The name of a property whose answer depends on how far apart the positions are."""
    for rule in spec.all_rules:
        waits = [node.value for node in postorder([rule.definition.formula]) if node.op in (Op.UNTIL, Op.SINCE)]
        if any(wait.low or wait.high is not None for wait in waits):
            return rule.name
    for budget in spec.budgets:
        counts = budget.exact or any(node.op in (Op.LABEL, Op.COMPARE) for node in postorder([budget.definition.cost]))
        if budget.definition.function != "max" and (counts or spec.module.period or not budget.aggregate.is_total):
            return budget.name
    looks_back = spec.vocabulary.predicates.looks_back
    return next((prop.name for prop in spec.running if looks_back([*prop.labels, *prop.signals])), None)


def seconds(column: Column, unit: str | None) -> np.ndarray:
    """With no `unit`, numbers are in the one that ends the column's name, or else in seconds."""
    if (times := column.seconds()) is None:
        times = _scalars(column) * UNITS[unit or _unit_in(column.name) or "s"]
    if (row := first_true(~np.isfinite(times))) is not None:
        raise column.error(row, "no time")
    return times


class _Clock:
    """One counter or clock. `intervals` has how far it moves at each row of the latest batch, or NaN."""

    def __init__(self) -> None:
        self._latest, self._blanks, self.recent = math.nan, 0, np.zeros(0)
        self.usual, self.has_moved, self.stood_at = math.inf, False, ""

    def read(self, column: Column, first: np.ndarray) -> None:
        times = column.seconds()
        self.column, self.name, self.kind = column, column.name or "index", role(column.name)
        self.is_dated, self.values = times is not None, _scalars(column) if times is None else times
        if self._blanks or np.isnan(self.values).any():
            self._read_across_blanks(first)
        else:
            self.intervals = self.changes = np.diff(self.values, prepend=self._latest)
            self.intervals[first], self._latest = np.nan, self.values[-1]

    def _read_across_blanks(self, first: np.ndarray) -> None:
        values, rows = np.append(self._latest, self.values), np.append(-1 - self._blanks, np.arange(len(first)))
        source = np.maximum.accumulate(np.arange(len(values)) * (~np.isnan(values) | np.append(False, first)))
        self.changes = np.where(first, np.nan, self.values - values[source[:-1]])
        self.intervals = self.changes / (rows[1:] - rows[source[:-1]])
        self._latest, self._blanks = values[source[-1]], rows[-1] - rows[source[-1]]


class Clocks:
    """Takes one batch of rows after another. `unread` are the columns that hold no numbers or times."""

    def __init__(self, spec: Spec, resampled: bool) -> None:
        self._counting, self._period = None if resampled else counts_steps(spec), float(spec.module.period or 0)
        self._resampled, self._clocks, self.unread = resampled, defaultdict[str, _Clock](_Clock), set[str]()

    def check(self, columns: list[Column], first: np.ndarray, is_named: bool) -> None:
        clocks = [clock for column in columns if (clock := self._read(column, first, is_named))]
        is_counted = np.any([clock.intervals > 0 for clock in clocks if clock.kind in ("step", "counter")], axis=0)
        for clock in clocks:
            _check_order(clock)
            if not (self._resampled or clock.is_dated or clock.kind == "index"):  # a date may be coarser than a step
                _check_moving(clock, is_counted)
            if self._counting is not None and (clock.intervals > 0).any():
                self._check_even(clock)

    def _read(self, column: Column, first: np.ndarray, is_named: bool) -> _Clock | None:
        """If episodes are not named, nothing else may show that they run together, so a `step` must be readable."""
        clock = self._clocks[key(column.name)]
        try:
            clock.read(column, first)
        except LogError as error:
            if clock.kind == "step" and not is_named:
                raise LogError(f"{error}: mend it, or add an `episode` that shows where episodes end") from None
            self.unread.update([clock.name] * (clock.kind != "index"))
            return None
        if (row := first_true(np.isinf(clock.values))) is not None:
            raise column.error(row, "too large")
        return clock

    def _check_even(self, clock: _Clock) -> None:
        intervals, usual = clock.intervals, np.fmax.reduce(clock.intervals)
        if (intervals < usual).any():
            usual = np.quantile(intervals[intervals > 0], 0.25, method="lower")
        usual = clock.usual = min(usual, clock.usual)
        is_time = clock.is_dated or clock.kind == "clock" or (key(clock.name) == "t" and usual != 1)
        problem = self._off_period(clock) if self._period and is_time else ""
        if (row := first_true(intervals > _GAP * usual)) is not None:
            place = clock.column.where(row)
            problem = f"has a gap of {intervals[row]:g}{place}, where rows are usually {usual:g} apart"
        if problem:
            raise LogError(
                f"column `{clock.name}` {problem}, and `{self._counting}` counts steps. To resample the log, give the "
                "spec a `period` and pass `--time-column`; if each row is one step whatever the time, rename the column"
            )

    def _off_period(self, clock: _Clock) -> str:
        """Numbers are in the unit that ends the column's name, or else in whichever fits."""
        known = "s" if clock.is_dated else _unit_in(clock.name)
        periods = [self._period / size for unit, size in UNITS.items() if known in (None, unit)]
        period = min(periods, key=lambda own: abs(math.log(own / clock.usual)))
        intervals = np.concatenate([np.full(_STRETCH, np.nan), clock.recent, clock.intervals])
        means = np.convolve(intervals, np.full(_STRETCH, 1 / _STRETCH), "valid")[-len(clock.intervals) :]
        clock.recent = intervals[-_STRETCH:]
        if abs(clock.usual / period - 1) >= 0.25:  # which shows in shorter episodes too
            means[0] = clock.usual
        if (row := first_true(abs(means / period - 1) >= 0.25)) is None:
            return ""
        return f"has rows {means[row]:g} apart{clock.column.where(row)}, where the period is {self._period:g} s"


def _check_order(clock: _Clock) -> None:
    intervals, values, where = clock.intervals, clock.values, clock.column.where
    if (row := first_true(intervals < 0)) is not None:
        raise LogError(
            f"the {'step' if clock.kind == 'step' else f'column `{clock.name}`'} goes back{where(row)}, within one "
            "episode: sort the log, add an `episode` that tells them apart or, if it counts nothing, rename it"
        )
    if clock.kind == "step" and ((intervals > 1) | (intervals < 1)).any():
        is_whole = (values % 1 == 0) & (clock.changes % 1 == 0)  # a `timestep` of 0.02 is a duration
        if (row := first_true(is_whole & (intervals != 1))) is not None:
            raise LogError(
                f"step {values[row]:.15g} follows step {values[row] - clock.changes[row]:.15g}{where(row)}, so "
                "positions are missing or repeated: restore the log or, if it has each once, rename the column"
            )


def _check_moving(clock: _Clock, is_counted: np.ndarray) -> None:
    """One that never moves within an episode is no clock of it."""
    clock.has_moved = clock.has_moved or bool((clock.intervals > 0).any())
    if not clock.stood_at and (row := first_true((clock.intervals == 0) & ~is_counted)) is not None:
        clock.stood_at = clock.column.where(row)
    if clock.has_moved and clock.stood_at:
        raise LogError(
            f"the column `{clock.name}` repeats{clock.stood_at}, within one episode, as when several agents' or "
            "environments' rows take turns: sort the log, and give each its own `episode`. Otherwise add a `step`"
        )


def _unit_in(name: str) -> str | None:
    suffix = re.search(r"[\W_]([mun]?)(s|secs?|seconds)\W?$", name.lower().replace("µ", "u").replace("μ", "u"))
    return None if suffix is None else suffix[1] + "s"


def _scalars(column: Column) -> np.ndarray:
    if (values := column.numbers()).size != len(values):
        raise column.error(column.blank.argmin(), "not one number")
    return values.ravel()
