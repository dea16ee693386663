"""Reads a JSON Lines log: a list of labels a line, or an object with `labels`, `episode` and any readings."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Get
from masa_spec.ir.predicates import SOURCES, SUPPLIED
from masa_spec.logs.chunks import (
    EPISODE_KEYS,
    STEP_KEYS,
    Chunk,
    LogError,
    end_keys,
    key,
    number_in,
    terminations,
    unreadable_mark,
)
from masa_spec.logs.order import Order, no_reset_row
from masa_spec.runtime.arrays import NUMPY, first_true
from masa_spec.runtime.batch.inputs import LabelRows
from masa_spec.runtime.predicates.array_reader import Where
from masa_spec.runtime.predicates.fetching import is_nothing
from masa_spec.runtime.predicates.scalar_reader import Previous
from masa_spec.spec import Spec
from masa_spec.util.text import shorten

Record = dict[str, Any]
Item = TypeVar("Item")

_CHUNK = 1 << 16  # characters; more records at a time would outlive the young collections and set off full ones


def read_jsonl(spec: Spec, path: str, progress: Callable[[int], object]) -> Iterator[Chunk]:
    """`progress` is told about how many more bytes have been read."""
    reader, number = _Reader(spec), 1
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        while lines := file.readlines(_CHUNK):
            if filled := [line for line in lines if not line.isspace()]:
                yield reader.chunk(filled, partial(_place, path, number, lines))
            number += len(lines)
            progress(_CHUNK)
    if reader.order.current is None:
        raise LogError(f"{path}, line 1: the log is empty")
    if typo := spec.vocabulary.spelling.doubt(spec.labels_read, reader.seen):
        raise LogError(f"{path}: {typo}")


def _place(path: str, number: int, lines: list[str], row: int) -> str:
    return f" ({path}, line {[i for i, line in enumerate(lines, number) if not line.isspace()][row]})"


class _Reader:
    """Works on a column at a time, and on each different line once, since lines often repeat."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.order, self.seen = spec, Order(), set[str]()
        self._vocabulary, self._rows = spec.vocabulary, LabelRows(spec.vocabulary)
        self._defines = spec.vocabulary.defines
        paths = (
            [access.reading for access in spec.vocabulary.predicates.for_arrays(NUMPY).inputs] if self._defines else []
        )
        steps = [steps[0] for source, steps in paths if source == "info" and steps]
        self._fields = {step.key if isinstance(step, Get) else str(step) for step in steps}
        self._fields |= set(spec.vocabulary.declared_signals)
        self._named: bool | None = None
        self._previous: Previous = None

    def chunk(self, lines: list[str], where: Where) -> Chunk:
        different, which = _distinct(lines)

        def at(record: int) -> str:
            return where(int(np.argmax(which == record)))

        records = _parsed(different, at)
        keys = _respelt(records, {"labels", *SOURCES, *self._fields})
        if self._fields and "info" in keys:
            _respelt([record["info"] for record in records if isinstance(record.get("info"), dict)], self._fields)
        names, indices = self._episode_names(records, keys, at)
        first, episodes = self.order.episodes(names, indices[which], where)
        steps = np.full(len(records), np.nan)
        for name in _meaning(keys, STEP_KEYS)[:1]:
            steps = self._marks(records, name, at)
        owes, labels_of_spec = self.spec.has_deadlines, set(self.spec.labels) - self.spec.module.inline
        markers = [name for name in _meaning(keys, end_keys(owes)) if name not in labels_of_spec]
        ends = {name: (self._marks(records, name, at, owes) == 1)[which] for name in markers}
        self.order.check(first, steps[which], np.any([first & False, *ends.values()], axis=0), where)
        label_sets, indices = self._label_sets(records, keys, at)
        labels, signals = self._rows.array(label_sets)[indices[which]], dict[str, Any]()
        if self._defines:
            defined, signals = self._read([records[i] for i in which.tolist()], labels, first, where)
            labels |= defined
        return Chunk(labels, signals, terminations(ends.items(), len(lines)), np.flatnonzero(first), episodes, where)

    def _marks(self, records: list[Record], name: str, at: Where, decides_deadlines: bool = False) -> np.ndarray:
        """A field that shows where episodes end, or NaN. Other text is ignored if nothing depends on it."""
        values = [record.get(name) for record in records]
        if {*map(type, values)} <= {int, float, bool}:
            return np.array(values, float)
        for i, value in enumerate(values):
            values[i] = number_in(str(value))
            if values[i] is None and (decides_deadlines or not self._named):
                problem = f"`{name}` is {shorten(json.dumps(value), 40)}{at(i)}, which is not a number, true or false"
                raise unreadable_mark(problem, decides_deadlines)
        return np.array(values, float)

    def _episode_names(self, records: list[Record], keys: set[str], at: Where) -> tuple[list[str], np.ndarray]:
        name = next(iter(_meaning(keys, EPISODE_KEYS)), None)
        if name is not None and len(_meaning(keys, (key(name),))) > 1:
            _respelt(records, {name})
        named = np.array([name in record for record in records])
        self._named = named[0] if self._named is None else self._named
        if (record := first_true(named != self._named)) is not None:
            raise LogError(f"some lines have an `episode`, and some do not{at(record)}")
        if name is None:
            return ["0"], np.zeros(len(records), int)
        return _distinct([str(record[name]) for record in records])

    def _label_sets(self, records: list[Record], keys: set[str], at: Where) -> tuple[list[bytes], np.ndarray]:
        """The different sets of declared labels, as rows, and each record's place among them."""
        vocabulary = self._vocabulary
        for name in sorted(keys.intersection(vocabulary.declared).difference(SOURCES, STEP_KEYS, self._fields)):
            for i, record in enumerate(records):
                if record.get(name) == 1 and name not in (record.get("labels") or ()):
                    raise LogError(f"`{name}` is a key of its own here{at(i)}: labels belong under `labels`")
        rows, numbers, indices = list[bytes](), dict[Any, int](), []
        for i, record in enumerate(records):
            given = record.get("labels", ())
            spelling = tuple(given) if type(given) is list else repr(given)
            try:
                indices.append(numbers[spelling])
                continue
            except (KeyError, TypeError):
                indices.append(len(rows))
            try:
                if "labels" not in record and vocabulary.declared:
                    raise LabelError("this object has no `labels`")
                labels = vocabulary.label_set(given)
                # A defined label is worked out anew: it may have been recorded with other thresholds.
                rows.append(self._rows.row(labels.difference(vocabulary.module.definitions)))
            except LabelError as error:
                raise LogError(f"{error}{at(i)}") from None
            numbers[spelling] = indices[-1]
            self.seen.update(labels if len(self.seen) < 100_000 else labels.intersection(self.spec.labels))
        return rows, np.array(indices)

    def _read(
        self, records: list[Record], declared: np.ndarray, first: np.ndarray, where: Where
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The defined labels and the signals. Fields are `info`'s, unless a record has an `info` of its own."""
        predicates = self.spec.vocabulary.predicates
        reader, readouts, blank = predicates.scalar, [], [None] * len(records)
        columns: dict[str, list[Any]] = dict.fromkeys((*SOURCES, SUPPLIED), blank)
        if self._vocabulary.declared_signals or (self._vocabulary.declared and self.spec.module.inline):
            columns[SUPPLIED] = list(map(self._supplied, records, declared.tolist()))
        for source in predicates.sources - {SUPPLIED}:
            columns[source] = [record.get(source, record if source == "info" else None) for record in records]
        try:
            for starts, position in zip(first.tolist(), zip(*columns.values(), strict=True), strict=True):
                readouts.append(self._read_first(*position) if starts else reader.read(*position, self._previous))
                self._previous = readouts[-1][2]
        except LabelError as error:
            raise LogError(f"{error}{where(len(readouts))}") from None
        label_sets, indices = _distinct([readout[0] for readout in readouts])
        rows = self._rows.array(
            [bytes(name in labels for name in self._vocabulary.alphabet.labels) for labels in label_sets]
        )
        signals = {name: np.array([(own or {})[name] for _, own, _ in readouts]) for name in self.spec.signals_read}
        return rows[indices], signals

    def _read_first(
        self, obs: Any, info: Any, action: Any, reward: Any, terminated: Any, truncated: Any, labels: Any
    ) -> Any:
        if not is_nothing([action, reward]):
            raise no_reset_row("reward" if is_nothing(action) else "action", "")
        return self._vocabulary.predicates.scalar.read_first(obs, info, bool(terminated), bool(truncated), labels)

    def _supplied(self, record: Record, row: list[bool]) -> dict[str, Any]:
        """The declared labels that hold, and the declared signals: fields of their own, or under `labels`."""
        vocabulary = self._vocabulary
        held = dict.fromkeys(compress(vocabulary.alphabet.labels, row), True)
        return held | vocabulary.signals_in(record) | vocabulary.signals_in(record.get("labels"))


def _distinct(items: list[Item]) -> tuple[list[Item], np.ndarray]:
    """The different items in the order first seen, and each item's place among them."""
    numbers: dict[Item, int] = {}
    indices = np.array([numbers.setdefault(item, len(numbers)) for item in items])
    return list(numbers), indices


def _parsed(lines: list[str], at: Where) -> list[Record]:
    values: list[Any] = []
    with suppress(ValueError, RecursionError):  # all at once takes half the time; the zeros show where lines end
        values = json.loads(f"[{',0,'.join(lines)}]".encode())
    whole, values = len(values) == 2 * len(lines) - 1 and values[1::2].count(0) == len(lines) - 1, values[::2]
    if not whole or not {*map(type, values)} <= {list, dict}:
        values = [_parsed_line(line, i, at) for i, line in enumerate(lines)]
    return [{"labels": value} if type(value) is list else value for value in values]


def _parsed_line(line: str, i: int, at: Where) -> Any:
    try:
        value = json.loads(line.encode())
    except (ValueError, RecursionError) as error:
        problem = "UTF-8 text" if isinstance(error, UnicodeError) or "\0" in line else f"one line of JSON: {error}"
        raise LogError(f"this is not {problem}{at(i)}") from None
    if not isinstance(value, list | dict):
        raise LogError(f"a line is a list of labels or an object, not {shorten(line.strip(), 40)}{at(i)}")
    return value


def _respelt(records: list[Record], wanted: set[str]) -> set[str]:
    """Adds each wanted key to the records that spell it otherwise, and gives all the keys."""
    keys, by_key = set[str]().union(*records), {key(name): name for name in sorted(wanted)}
    for name in sorted(keys - wanted):
        meant = by_key.get(key(name))
        spelt = [record for record in records if name in record] if meant is not None else []
        if meant is not None and not any(meant in record for record in spelt):  # side by side, they are two things
            keys.add(meant)
            for record in spelt:
                record[meant] = record[name]
    return keys


def _meaning(keys: Iterable[str], known: tuple[str, ...]) -> list[str]:
    """Those that are one of `known`, best first."""
    return sorted((name for name in sorted(keys) if key(name) in known), key=lambda name: known.index(key(name)))
