"""`run_log`: a spec against recorded episodes, streamed."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from masa_spec.diagnostics import MissingFileError, UsageError
from masa_spec.logs.chunks import Chunk, chunks, labelled
from masa_spec.logs.datasets import dataset_rows, load_dataset
from masa_spec.logs.formats import Progress, file_rows, frame_rows
from masa_spec.logs.log_margins import LogMargins
from masa_spec.logs.log_totals import LogResult, Totals
from masa_spec.logs.naming import UNITS
from masa_spec.logs.positions import PositionReader
from masa_spec.logs.resampling import Resampler
from masa_spec.logs.rows import LogError, LogRows
from masa_spec.results import Results
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch.batch_labelling import BatchLabeller
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.runtime.scalar.episodes import Recording
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.util.text import closest, counted, listed, shorten


class LogReport(Results[LogResult]):
    """`report[name]` is a `LogResult`. `notes` say how the log was read, and what is missing from it."""

    episodes: int
    positions: int
    confidence: float
    notes: list[str]


class Log:
    """One pass over a log, as chunks. The arguments are those of `run_log`."""

    def __init__(
        self, spec: Spec, source: Any, label_fn: LabelFn | None = None, batch_label_fn: LabelFn | None = None,
        episode_column: str | None = None, time_column: str | None = None, time_unit: str | None = None,
        progress: Progress = int,
    ) -> None:  # fmt: skip
        for option, name in (("episode_column", episode_column), ("time_column", time_column)):
            if not isinstance(name, str | None):
                raise UsageError(f"{option}={name!r} is not the name of a column")
        if time_unit is not None and (time_unit not in list(UNITS) or time_column is None):
            raise UsageError(f"time_unit={time_unit!r} needs a time column, and must be one of {listed(UNITS)}")
        if time_column is not None and spec.module.period is None:
            raise UsageError(f"to resample by `{time_column}`, the spec needs a period, such as `period 10ms`")
        self._spec, self._time_column = spec, time_column
        self._labeller = BatchLabeller(spec.vocabulary, label_fn, batch_label_fn)
        self._reader = PositionReader(spec, episode_column, time_column, time_unit)
        self._rows = self._opened(source, progress)

    def __iter__(self) -> Iterator[Chunk]:
        pieces, wanted = self._reader.read(self._rows), self._reader.wanted
        if self._time_column is not None:
            pieces = Resampler(self._spec, wanted, float(self._spec.module.period or 0))(pieces)
        return chunks(self._spec, wanted, pieces)

    def notes(self, held: set[str]) -> Iterator[str]:
        """For the end of the pass, given the labels that `held` somewhere. It raises if one of the rest is misspelt."""
        spec, seen = self._spec, held | self._reader.seen | self._labeller.label_rows.seen
        if typo := spec.vocabulary.spelling.doubt(spec.labels_read, seen):
            raise LogError(f"in this log, {typo}")
        yield from self._reader.notes()
        if self._time_column is not None:
            yield f"It was resampled by `{self._time_column}`, to a position each {float(spec.module.period or 0):g} s."
        for label in [name for name in spec.labels_read if name not in held][:10]:
            twin = closest(label, sorted(seen - spec.vocabulary.spelling.known), cutoff=0.75)
            yield f"`{label}` never held in these episodes" + (f", and undeclared `{twin}` did." if twin else ".")

    def _opened(self, source: Any, progress: Progress) -> Iterator[LogRows]:
        if is_path := isinstance(source, str | os.PathLike):
            path = Path(os.fsdecode(source))
            if folders := [folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()]:
                return self._opened(load_dataset(folders[0]), progress)
            if not path.is_file():
                aside = ", only a pipe or a directory that is no Minari dataset" if path.exists() else ""
                raise MissingFileError(f"there is no log file {str(path)!r}{aside}")
        elif not hasattr(source, "__arrow_c_stream__") and not hasattr(source, "reset_index"):
            if not isinstance(source, Iterable) and not hasattr(source, "iterate_episodes"):
                raise UsageError(f"log={shorten(repr(source))} is not a path, a table or a Minari dataset")
            episodes = source.iterate_episodes() if hasattr(source, "iterate_episodes") else source
            return dataset_rows(episodes, self._spec.vocabulary, self._labeller)
        if self._labeller.each or self._labeller.whole:
            raise UsageError("a file or a table brings its labels: label functions are for Minari datasets")
        return file_rows(path, self._reader.wanted, progress) if is_path else frame_rows(source, self._reader.wanted)


def run_log(
    spec: SpecLike,
    log: Any,
    *,
    episode_column: str | None = None,
    time_column: str | None = None,
    time_unit: str | None = None,
    confidence: float = 0.99,
    label_fn: LabelFn | None = None,
    batch_label_fn: LabelFn | None = None,
    on_episodes: Callable[[list[str], dict[str, Any]], object] | None = None,
    progress: Progress = int,
) -> LogReport:
    """`log` is a path, a DataFrame, an Arrow table, or a Minari dataset, whose labels a function may supply.

    With a `time_column`, it is resampled to the spec's period. As episodes end, `on_episodes` gets their names, and
    each property's fields as arrays. `progress` is told how many more bytes of a file have been read.
    """
    if not isinstance(confidence, numbers.Real) or not 0 < confidence < 1:
        raise UsageError(f"confidence={confidence!r} is not between 0 and 1, as 0.99 is")
    spec = as_spec(spec)
    source = Log(spec, log, label_fn, batch_label_fn, episode_column, time_column, time_unit, progress)
    totals, held = {name: Totals(spec, spec[name]) for name in spec.names}, set[str]()
    episodes = positions = longest = 0
    margins = spec.reported_code and LogMargins(spec.reported_code)
    for chunk, labels, signals, batch in _monitored(spec, source, spec.vocabulary.with_margins):
        if margins is not None:
            margins.add(chunk, labels, signals, batch)
        column = spec.vocabulary.alphabet.column
        held.update([name for name in spec.labels_read if name not in held and labels[:, column[name]].any()])
        if not (count := int(chunk.last.sum())):
            continue
        names, ended = chunk.names[:count], batch.sliced(slice(count))
        for own in totals.values():
            own.add(names, ended, chunk.terminated[:count])
        episodes, positions = episodes + count, positions + int(ended.read.sum())
        longest = max(longest, int(ended.read.max()))
        if on_episodes is not None:
            on_episodes(names, ended.status().properties)
    if not episodes:
        raise LogError("the log is empty")
    summaries = {} if margins is None else margins.summaries()
    report = LogReport({name: own.result(longest, 1 - confidence, summaries.get(name)) for name, own in totals.items()})
    report.episodes, report.positions, report.confidence = episodes, positions, confidence
    report.notes = [*source.notes(held), *(note for name in report for note in _notes_on(spec[name], report, longest))]
    return report


def _monitored(
    spec: Spec, log: Log, vocabulary: Vocabulary
) -> Iterator[tuple[Chunk, np.ndarray, dict[str, Any], InPlaceBatch]]:
    """Each chunk, with its labels and signals, and its episodes as they stand after it."""
    recall, batch = Consecutive(NUMPY), None
    for chunk in log:
        labels, signals = labelled(vocabulary, chunk.position, chunk.first, chunk.where, recall)
        previous, batch = batch, InPlaceBatch(spec.kernel_arguments, len(chunk.names), consecutive=True)
        if previous is not None:
            batch.continue_from(previous.sliced(slice(-1, None)))
        batch.advance(labels, signals, chunk.spans, chunk.fresh, chunk.last, chunk.terminated, chunk.where)
        yield chunk, labels, signals, batch


def _notes_on(prop: Any, report: LogReport, longest: int) -> Iterator[str]:
    found = report[prop.name]
    if found.robustness is not None:
        yield f"{prop.name}: {found.robustness.described('episode')}."
    if found.interval is None:
        return
    interval = "the {:g}% interval is [{:.4g}, {:.4g}]".format(100 * report.confidence, *found.interval)
    if prop.is_expectation:
        lengths = f"for episodes of up to {counted(longest, 'position')}"
        yield f"{prop.name}: the mean is {found.mean_value:.6g}, and the limit {prop.limit:g}; {interval}, {lengths}."
    else:
        yield f"{prop.name}: {interval}."
    if found.undecided:
        yield (
            f"{prop.name}: {found.undecided} episodes were cut off before they decided it, which widens its interval. "
            f"Give its path a bound, such as `G<={longest - 1}`, or mark the episodes that terminated."
        )
    if found.holds is None and not found.is_query and not all(map(math.isfinite, found.interval)):
        yield (
            f"{prop.name}: its cost has no known range, so no number of episodes rules out a rare, large one. "
            "Give each of its signals a range, as in `signal c = info.cost in [0, 1]`."
        )


def logged_episode(spec: Spec, log: os.PathLike[str], name: str | None, **options: Any) -> tuple[str, Recording]:
    """Its name, and what was read. With no `name`, the first that fails a property, or else the very first.

    `options` are `episode_column`, `time_column` and `time_unit`.
    """
    first: dict[bool, str] = {}

    def note(names: list[str], properties: dict) -> None:
        failed = np.any([~fields.satisfied for fields in properties.values()], axis=0)
        first.setdefault(bool(failed.any()), names[failed.argmax()])

    run_log(spec, log, on_episodes=note, **options)
    name = name or first.get(True) or first[False]
    pieces = []
    for chunk, labels, signals, _ in _monitored(spec, Log(spec, log, **options), spec.vocabulary.with_sides):
        if name in chunk.names:
            rows = slice(*chunk.spans[:, (episode := chunk.names.index(name))])
            pieces.append((labels[rows], {signal: column[rows] for signal, column in signals.items()}))
            if chunk.last[episode]:
                labels = np.concat([own for own, _ in pieces])
                signals = {signal: np.concat([own[signal] for _, own in pieces]) for signal in signals}
                names, terminated = spec.vocabulary.alphabet.labels, bool(chunk.terminated[episode])
                return name, Recording.of_rows(names, labels, signals, terminated)
    raise UsageError(f"the log has no episode {name}")
