"""Reads a JSON Lines log: a list of labels a line, or an object with `labels`, `episode` and any readings."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError, shorten
from masa_spec.ir.readings import SOURCES
from masa_spec.logs.chunks import (
    END_KEYS,
    EPISODE_KEYS,
    STEP_KEYS,
    Chunk,
    EpisodeOrder,
    LogError,
    key,
    out_of_step,
    runs_on,
)
from masa_spec.runtime.batch.inputs import LabelRows
from masa_spec.spec import Spec

_CHUNK = 1 << 20  # characters


def read_jsonl(spec: Spec, path: str, progress: Callable[[int], object]) -> Iterator[Chunk]:
    """`progress` is told about how many more bytes have been read."""
    records, number = _Records(spec, path), 0
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        while lines := file.readlines(_CHUNK):
            numbered = [(i, line) for i, line in enumerate(lines, number + 1) if not line.isspace()]
            if numbered:
                yield records.chunk(numbered)
            number += len(lines)
            progress(_CHUNK)
    if records.order.current is None:
        raise LogError(f"{path}, line 1: the log is empty")


class _Records:
    def __init__(self, spec: Spec, path: str) -> None:
        self.spec, self.path, self.order = spec, path, EpisodeOrder()
        self._vocabulary, self._rows = spec.program.vocabulary, LabelRows(spec.program.vocabulary)
        self._defines = bool(spec.program.module.definitions or spec.signals)
        self._parsed = lru_cache(maxsize=4096)(self._parse)  # lines repeat
        self._declared = set(self._vocabulary.declared) - set(SOURCES)
        self._ended, self._end_keys = False, [name for name in END_KEYS if name not in spec.labels]
        self._named: bool | None = None
        self._step: int | None = None

    def chunk(self, lines: list[tuple[int, str]]) -> Chunk:
        def where(row: int) -> str:
            return f" ({self.path}, line {lines[row][0]})"

        rows, signals, opens, episodes = [], [], [], []
        for row, (_, line) in enumerate(lines):
            try:
                episode, labels, record = self._parsed(line)
                if first := episode != self.order.current:
                    self.order.begin(episode, lambda _: "", row)
                    opens.append(row)
                    episodes.append(episode)
                elif self._ended:
                    raise runs_on("a line follows the end", "")
                if len(record) > 1:
                    self._check_step(record, first)
                self._ended = len(record) > 1 and any(record.get(name) is True for name in self._end_keys)
                if self._defines:
                    labels, values = self._read(labels, record, first)
                    signals.append(values)
                rows.append(labels)
            except LabelError as error:
                raise LogError(f"{error}{where(row)}") from None
        columns = {name: np.array([values[name] for values in signals]) for name in self.spec.program.signals}
        return Chunk(self._rows.array(rows), columns, np.array(opens, np.int64), episodes, where)

    def _check_step(self, record: dict[str, Any], first: bool) -> None:
        before, step = self._step, record.get(STEP_KEYS[0], record.get(STEP_KEYS[1]))
        self._step = step if type(step) is int else None
        if not first and before is not None and self._step is not None and self._step != before + 1:
            raise out_of_step(before, self._step, "")

    def _parse(self, line: str) -> tuple[str, Any, dict[str, Any]]:
        """The episode, the labels (as a row, unless some are yet to be defined), and the whole record."""
        try:
            record = json.loads(line.encode())
        except (UnicodeError, ValueError, RecursionError) as error:
            text = isinstance(error, UnicodeError) or "\0" in line
            raise LabelError("this is not UTF-8 text" if text else f"this is not one line of JSON: {error}") from None
        if not isinstance(record, list | dict):
            raise LabelError(f"a line is a list of labels or an object, not {shorten(line.strip(), 40)}")
        record = {"labels": record} if isinstance(record, list) else record
        labels_key, episode_key = _keys(tuple(record))
        if labels_key is None and self._vocabulary.declared:
            raise LabelError("this object has no `labels`")
        if stray := [name for name in record.keys() & self._declared if record[name] is True]:
            raise LabelError(f"`{min(stray)}` is a key of its own here: labels belong under `labels`")
        if self._named not in (None, episode_key is not None):
            raise LabelError("some lines have an `episode`, and some do not")
        self._named = episode_key is not None
        episode = "0" if episode_key is None else "" if record[episode_key] is None else str(record[episode_key])
        labels = self._vocabulary.label_set(() if labels_key is None else record[labels_key])
        return episode.removesuffix(".0"), labels if self._defines else self._rows.row(labels), record

    def _read(self, labels: frozenset[str], record: dict[str, Any], first: bool) -> tuple[bytes, Any]:
        """Fields are `info`'s, unless the record has an `info` of its own."""
        position = [record.get(source, record if source == "info" else None) for source in SOURCES]
        reader = self.spec.reader
        if first:
            defined, signals = reader.read_carefully(*position[:4], *map(bool, position[4:]), stepped=False)
        else:
            defined, signals = reader.read(*position)
        labels = labels.difference(self._vocabulary.module.definitions)  # as recorded, perhaps with other thresholds
        return self._rows.row(labels | defined, with_defined=True), signals


@lru_cache(maxsize=64)
def _keys(keys: tuple[str, ...]) -> tuple[str | None, str | None]:
    by_key = {key(name): name for name in reversed(keys)}
    return by_key.get("labels"), next((by_key[name] for name in EPISODE_KEYS if name in by_key), None)
