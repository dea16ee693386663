"""`run_log`: a spec against recorded episodes, streamed."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import MissingFileError, UsageError
from masa_spec.logs.chunks import Chunk
from masa_spec.runtime.batch.running import Batch
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Property
from masa_spec.runtime.status import ByName
from masa_spec.spec import Spec, SpecLike, as_spec


class Failure(NamedTuple):
    episode: str
    position: int


@dataclass(frozen=True)
class LogFinding:
    """`holds` is whether no episode failed; for an `E[...]` budget, whether `mean_value` is within its limit.

    It is None for a query, and for a `pctl` bound that some episodes fail, as it may allow. Only a budget has a
    `mean_value`.
    """

    kind: str
    holds: bool | None
    failed: int
    first_failure: Failure | None
    mean_cost: float
    mean_value: float | None
    is_query: bool

    def __bool__(self) -> bool:
        raise TypeError("a finding is neither true nor false: read `.holds`")


class LogReport(ByName[LogFinding]):
    """`report[name]` is a `LogFinding`."""

    episodes: int
    positions: int

    @property
    def holds(self) -> bool:
        return all(finding.holds or finding.is_query for finding in self.values())


def run_log(
    spec: SpecLike,
    log: Any,
    *,
    label_fn: Callable[..., Any] | None = None,
    batch_label_fn: Callable[..., Any] | None = None,
    on_episodes: Callable[[list[str], dict[str, Any]], object] | None = None,
    progress: Callable[[int], object] = int,
) -> LogReport:
    """`log` is the path of a CSV or JSON Lines file, or a Minari dataset, whose labels a function may supply.

    As episodes end, `on_episodes` gets their names, and each property's fields as arrays. `progress` is told how many
    more bytes of a file have been read.
    """
    spec = as_spec(spec)
    tallies = {name: _Tally(prop) for name, prop in spec.program.properties.items()}
    episodes = positions = 0
    for names, batch in _finished(spec, log_chunks(spec, log, label_fn, batch_label_fn, progress)):
        for tally in tallies.values():
            tally.add(names, batch)
        episodes, positions = episodes + len(names), positions + int(batch.read.sum())
        if on_episodes is not None:
            on_episodes(names, batch.status().properties)
    report = LogReport({name: tally.finding(episodes) for name, tally in tallies.items()})
    report.episodes, report.positions = episodes, positions
    return report


def log_chunks(spec: Spec, log: Any, label_fn: Any, batch_label_fn: Any, progress: Any) -> Iterator[Chunk]:
    if not isinstance(log, str | os.PathLike):
        from masa_spec.logs.datasets import read_dataset

        if not isinstance(log, Iterable):
            raise UsageError(f"log={log!r} is not a path or a Minari dataset")
        return read_dataset(spec, log, label_fn, batch_label_fn)
    if label_fn is not None or batch_label_fn is not None:
        raise UsageError("a log file brings its labels: label functions are for Minari datasets")
    path = os.fsdecode(log)
    if not os.path.isfile(path):
        raise MissingFileError(f"there is no log file {path!r}" + ", only a directory or a pipe" * os.path.exists(path))
    suffix = os.path.splitext(path)[1].lower()
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        looks_like_json = file.read(4096).lstrip().startswith(("[", "{"))
    if suffix in (".jsonl", ".ndjson", ".json") or (looks_like_json and suffix not in (".csv", ".tsv")):
        from masa_spec.logs.jsonl_log import read_jsonl

        return read_jsonl(spec, path, progress)
    from masa_spec.logs.csv_log import read_csv  # which loads pyarrow

    return read_csv(spec, path, progress)


def _finished(spec: Spec, chunks: Iterable[Chunk]) -> Iterator[tuple[list[str], Batch]]:
    """Episodes that have ended, with their names. A chunk's last stays open, since the next may go on with it."""
    plan, previous, name = spec.engine.plan, None, ""
    for chunk in chunks:
        bounds = np.concatenate([[0] if previous else [], chunk.opens, [len(chunk.labels)]]).astype(np.int64)
        names = [name] * bool(previous) + chunk.episodes
        batch, place = Batch(plan, len(names), consecutive=True), np.arange(len(names))
        if previous:
            batch.continue_from(previous)
        fresh, last = place >= bool(previous), place < len(names) - 1
        batch.advance(chunk.labels, chunk.signals, np.stack([bounds[:-1], bounds[1:]]), fresh, last, chunk.where)
        previous, name = batch.sliced(slice(-1, None)), names[-1]
        if names[1:]:
            yield names[:-1], batch.sliced(slice(-1))
    assert previous is not None  # every reader refuses an empty log
    no_rows, signals = chunk.labels[:0], {signal: values[:0] for signal, values in chunk.signals.items()}
    previous.advance(no_rows, signals, np.zeros((2, 1), np.int64), np.zeros(1, bool), np.ones(1, bool), chunk.where)
    yield [name], previous


class _Tally:
    def __init__(self, prop: Property) -> None:
        self.prop, self.failed, self.cost = prop, 0, 0.0
        self.first: Failure | None = None
        self.value: Fraction | float = Fraction(0)

    def add(self, names: list[str], batch: Batch) -> None:
        row, prop = batch.plan.row[self.prop.name], self.prop
        failed = np.flatnonzero(batch.violated_at[row] >= 0)
        if len(failed) and self.first is None:
            self.first = Failure(names[failed[0]], int(batch.violated_at[row, failed[0]]))
        self.failed += len(failed)
        self.cost += float(batch.cum_costs[row].sum())
        if not isinstance(prop, BudgetProperty):
            return
        aggregates = batch.aggregates[batch.plan.program.index[prop.name]]
        if aggregates.dtype.kind == "f" or not prop.definition.expected:
            self.value += float(batch.value(prop).sum())
            return
        # Exactly, since the mean decides the budget.
        divisors = batch.read if prop.aggregate.averaged else np.ones_like(batch.read)
        for divisor in np.unique(divisors).tolist():
            self.value += Fraction(sum(aggregates[divisors == divisor].tolist()), divisor * prop.accumulator.scale)

    def finding(self, episodes: int) -> LogFinding:
        prop, mean = self.prop, self.value / episodes
        holds: bool | None = not self.failed
        if isinstance(prop, BudgetProperty) and prop.definition.expected:
            limit = prop.definition.limit if isinstance(mean, Fraction) else prop.limit
            holds = mean < limit if prop.definition.strict else mean <= limit
        elif prop.is_query or (self.failed and prop.allowed_failures):
            holds = None
        value = float(mean) if isinstance(prop, BudgetProperty) else None
        return LogFinding(prop.kind, holds, self.failed, self.first, self.cost / episodes, value, prop.is_query)
