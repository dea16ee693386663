"""Checks a log's counters and clocks, which show where episodes have run together or rows are missing."""

import math
import re

import numpy as np

from masa_spec.ir.nodes import Op, postorder
from masa_spec.logs.cells import Column
from masa_spec.logs.naming import UNITS, role
from masa_spec.logs.rows import LogError, key
from masa_spec.runtime.arrays import first_true
from masa_spec.spec import Spec

_GAP = 1.75  # times the usual interval: more than jitter, and less than one lost row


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
        suffix = re.search(r"[\W_]([mun]s)\W?$", column.name.lower().replace("µ", "u").replace("μ", "u"))
        times = _scalars(column) * UNITS[unit or (suffix[1] if suffix else "s")]
    if (row := first_true(~np.isfinite(times))) is not None:
        raise column.error(row, "no time")
    return times


class Clocks:
    """Takes one batch of rows after another. `unread` are the columns that hold no numbers or times."""

    def __init__(self, spec: Spec, resampled: bool) -> None:
        self._counting, self._period = None if resampled else counts_steps(spec), spec.module.period
        self._latest, self._usual, self.unread = dict[str, float](), dict[str, float](), set[str]()

    def check(self, column: Column, first: np.ndarray, is_named: bool) -> None:
        """If episodes are not named, nothing else may show that they run together, so a `step` must be readable."""
        kind, name = role(column.name), column.name or "index"
        try:
            values = _scalars(column) if (times := column.seconds()) is None else times
        except LogError as error:
            if kind == "step" and not is_named:
                raise LogError(f"{error}: mend it, or add an `episode` that shows where episodes end") from None
            self.unread.update([name] * (kind != "index"))
            return
        if (row := first_true(np.isinf(values))) is not None:
            raise column.error(row, "too large")
        intervals = np.diff(values, prepend=self._latest.get(key(name), np.nan))
        intervals[first], self._latest[key(name)] = np.nan, values[-1]
        if (row := first_true(intervals < 0)) is not None:
            raise LogError(
                f"the {'step' if kind == 'step' else f'column `{name}`'} goes back{column.where(row)}, within one "
                "episode: sort the log, add an `episode` that tells them apart or, if it counts nothing, rename it"
            )
        if kind == "step" and ((intervals > 1) | (intervals < 1)).any():
            is_whole = (values % 1 == 0) & (intervals % 1 == 0)  # a `timestep` of 0.02 is a duration
            if (row := first_true(is_whole & (intervals != 1))) is not None:
                raise LogError(
                    f"step {values[row]:.15g} follows step {values[row] - intervals[row]:.15g}{column.where(row)}, so "
                    "positions are missing or repeated: restore the log or, if it has each once, rename the column"
                )
        if self._counting is not None and (intervals > 0).any():
            self._check_even(column, name, intervals)

    def _check_even(self, column: Column, name: str, intervals: np.ndarray) -> None:
        usual, problem = np.fmax.reduce(intervals), ""
        if (intervals < usual).any():
            usual = np.quantile(intervals[intervals > 0], 0.25, method="lower")
        usual = self._usual[key(name)] = min(usual, self._usual.get(key(name), math.inf))
        period, is_time = float(self._period or 0), role(name) == "clock" or (key(name) == "t" and usual != 1)
        if (row := first_true(intervals > _GAP * usual)) is not None:
            problem = f"has a gap of {intervals[row]:g}{column.where(row)}, where rows are usually {usual:g} apart"
        elif period and is_time and not any(0.75 < usual * unit / period < 1.25 for unit in UNITS.values()):
            problem = f"has rows {usual:g} apart{column.where(0)}, where the period is {period:g} s"
        if problem:
            raise LogError(
                f"column `{name}` {problem}, and `{self._counting}` counts steps. To resample the log, give the spec a "
                "`period` and pass `--time-column`; if each row is one step whatever the time, rename the column"
            )


def _scalars(column: Column) -> np.ndarray:
    if (values := column.numbers()).size != len(values):
        raise column.error(column.blank.argmin(), "not one number")
    return values.ravel()
