"""`run_log`: a spec against recorded episodes, streamed."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import MissingFileError, UsageError
from masa_spec.logs.chunks import Chunk
from masa_spec.results import Result, Results
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.interface import Property
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.scalar.episodes import Recording
from masa_spec.spec import Spec, SpecLike, as_spec


class Failure(NamedTuple):
    episode: str
    position: int


@dataclass(frozen=True)
class LogResult(Result):
    """`holds` is whether no episode failed; for an `E[...]` budget, whether `mean_value` is within its limit.

    It is None for a query, and for a `pctl` bound that some episodes fail, as it may allow. Only a budget has a
    `mean_value`.
    """

    failed: int
    first_failure: Failure | None
    mean_cost: float
    mean_value: float | None


class LogReport(Results[LogResult]):
    """`report[name]` is a `LogResult`."""

    episodes: int
    positions: int


def run_log(
    spec: SpecLike,
    log: Any,
    *,
    label_fn: LabelFn | None = None,
    batch_label_fn: LabelFn | None = None,
    on_episodes: Callable[[list[str], dict[str, Any]], object] | None = None,
    progress: Callable[[int], object] = int,
) -> LogReport:
    """`log` is the path of a CSV or JSON Lines file, or a Minari dataset, whose labels a function may supply.

    As episodes end, `on_episodes` gets their names, and each property's fields as arrays. `progress` is told how many
    more bytes of a file have been read.
    """
    spec = as_spec(spec)
    totals = {name: _Totals() for name in spec.names}
    episodes = positions = 0
    for names, batch in _finished(spec, log_chunks(spec, log, label_fn, batch_label_fn, progress)):
        for name, own in totals.items():
            own.add(names, batch.violated_at[batch.row[name]], batch.cum_costs[batch.row[name]])
        for budget in spec.budgets:
            totals[budget.name].value = (totals[budget.name].value or 0) + batch.total_value(budget)
        episodes, positions = episodes + len(names), positions + int(batch.read.sum())
        if on_episodes is not None:
            on_episodes(names, batch.status().properties)
    report = LogReport({name: own.result(spec[name], episodes) for name, own in totals.items()})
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
        aside = ", only a directory or a pipe" if os.path.exists(path) else ""
        raise MissingFileError(f"there is no log file {path!r}{aside}")
    suffix = os.path.splitext(path)[1].lower()
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        looks_like_json = file.read(4096).lstrip().startswith(("[", "{"))
    if suffix in (".jsonl", ".ndjson", ".json") or (looks_like_json and suffix not in (".csv", ".tsv")):
        from masa_spec.logs.jsonl_log import read_jsonl

        return read_jsonl(spec, path, progress)
    from masa_spec.logs.csv_log import read_csv  # which loads pyarrow

    return read_csv(spec, path, progress)


def _finished(spec: Spec, chunks: Iterable[Chunk]) -> Iterator[tuple[list[str], InPlaceBatch]]:
    """Episodes that have ended, with their names. A chunk's last stays open, since the next may go on with it."""
    args, previous, name = spec.kernel_arguments, None, ""
    for chunk in chunks:
        bounds = np.concatenate([[0] if previous else [], chunk.opens, [len(chunk.labels)]]).astype(np.int64)
        names = [name, *chunk.episodes] if previous else chunk.episodes
        batch, place = InPlaceBatch(args, len(names), consecutive=True), np.arange(len(names))
        if previous:
            batch.continue_from(previous)
        fresh, last = place >= bool(previous), place < len(names) - 1
        spans, terminated = (
            np.stack([bounds[:-1], bounds[1:]]),
            chunk.terminated[bounds[1:] - 1] & (np.diff(bounds) > 0),
        )
        batch.advance(chunk.labels, chunk.signals, spans, fresh, last, terminated, chunk.where)
        previous, name = batch.sliced(slice(-1, None)), names[-1]
        if names[1:]:
            yield names[:-1], batch.sliced(slice(-1))
    assert previous is not None  # every reader refuses an empty log
    no_rows, signals = chunk.labels[:0], {signal: values[:0] for signal, values in chunk.signals.items()}
    no = np.zeros(1, bool)
    previous.advance(no_rows, signals, np.zeros((2, 1), np.int64), no, ~no, no, chunk.where)
    yield [name], previous


@dataclass
class _Totals:
    """Of one property, over the episodes so far. A budget's `value` is exact where its cost is."""

    failed: int = 0
    first: Failure | None = None
    cost: float = 0.0
    value: Fraction | float | None = None

    def add(self, names: list[str], violated_at: np.ndarray, costs: np.ndarray) -> None:
        failed = np.flatnonzero(violated_at >= 0)
        if len(failed) and self.first is None:
            self.first = Failure(names[failed[0]], int(violated_at[failed[0]]))
        self.failed += len(failed)
        self.cost += float(costs.sum())

    def result(self, prop: Property, episodes: int) -> LogResult:
        mean = None if self.value is None else self.value / episodes
        holds: bool | None = not self.failed
        if prop.bound is not None and prop.is_expectation:
            holds = prop.bound.test(mean)
        elif prop.is_query or prop.asks_for_failures or (self.failed and prop.allowed_failures):
            holds = None
        value = None if mean is None else float(mean)
        return LogResult(prop.kind, holds, prop.is_query, self.failed, self.first, self.cost / episodes, value)


def logged_episode(spec: Spec, log: os.PathLike[str], name: str | None) -> tuple[str, Recording]:
    """Its name, and what was read. With no `name`, the first that fails a property, or else the very first."""
    first: dict[bool, str] = {}

    def note(names: list[str], properties: dict) -> None:
        failed = np.any([~fields.satisfied for fields in properties.values()], axis=0)
        first.setdefault(bool(failed.any()), names[failed.argmax()])

    run_log(spec, log, on_episodes=note)
    name = name or first.get(True) or first[False]
    labels, current, terminated = np.array(spec.vocabulary.alphabet.labels, object), None, False
    trace, signals = [], []
    for chunk in log_chunks(spec, log, None, None, int):
        starts = [0, *chunk.opens, len(chunk.labels)]
        for episode, start, end in zip([current, *chunk.episodes], starts, starts[1:], strict=False):
            if episode == name:
                trace += [frozenset(labels[row]) for row in chunk.labels[start:end]]
                signals += [{s: float(chunk.signals[s][row]) for s in spec.signals_read} for row in range(start, end)]
                terminated |= bool(chunk.terminated[start:end].any())
        current = chunk.episodes[-1] if chunk.episodes else current
    if not trace:
        raise UsageError(f"the log has no episode {name}")
    return name, Recording(trace, signals, terminated)
