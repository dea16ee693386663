"""Reads a CSV log: a true/false column for each declared label, and a numeric one for each reading."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from masa_spec.diagnostics import shorten
from masa_spec.ir.nodes import Get, Reading, Slice
from masa_spec.ir.readings import STEPPED
from masa_spec.logs import csv_cells
from masa_spec.logs.chunks import Chunk, EpisodeOrder, LogError, out_of_step, runs_on
from masa_spec.logs.csv_header import Header, Wanted, find_header
from masa_spec.runtime.batch.arrays import NUMPY
from masa_spec.runtime.readings import Need
from masa_spec.spec import Spec

Where = Callable[[int], str]

_BLOCK = 1 << 20  # bytes


def read_csv(spec: Spec, path: str, progress: Callable[[int], object]) -> Iterator[Chunk]:
    """`progress` is told how many more bytes have been read."""
    declared, reader = spec.program.vocabulary.declared, spec.engine.reader(NUMPY)
    wanted = [Wanted((name,), f"the label `{name}`", is_label=True) for name in declared] + [
        _wanted(need) for need in reader.needs
    ]
    header, order, done = find_header(path, wanted), EpisodeOrder(), 0
    step, ended = np.nan, False
    for table in _tables(header, progress):

        def where(row: int, done: int = done) -> str:
            return f" ({path}, line {next(islice(header.rows(), done + row, None))[0]})"

        rows = table.num_rows
        opens, episodes = _episodes(table, header, order, where)
        first = np.zeros(rows, bool)
        first[opens] = True
        _check_quotes(table, header, where)
        step, ended = _check_order(table, header, first, step, ended, where)
        labels = np.empty((rows, len(spec.labels)), bool)
        for name, index in zip(declared, header.columns, strict=False):
            labels[:, spec.labels.index(name)] = _cells(csv_cells.truths, table, header, index, where)
        present, values = dict.fromkeys(reader.flags, np.ones(rows, bool)) | {STEPPED: ~first}, []
        for need, index in zip(reader.needs, header.columns[len(declared) :], strict=True):
            value = _reading(need, table, header, index, first, where)
            if need.presence not in (None, STEPPED):
                present[need.presence] = present[need.presence] & ~np.isnan(value)
            values.append(value[:, None] if need.spread else value)
        with NUMPY.wide():
            defined, signals = reader.evaluate(values, [present[flag] for flag in reader.flags], rows, None, where)
        for name, column in defined.items():
            labels[:, spec.labels.index(name)] = column
        yield Chunk(labels, signals, opens, episodes, where)
        done += rows
    if not done:
        raise LogError(f"{path}, line {header.line + 1}: the log is empty: there is no row under its header")


def _check_quotes(table: Any, header: Header, where: Where) -> None:
    """A cell may span lines, but not lines that look like rows: a stray quote has then swallowed them."""
    for column in table.columns:
        data = bytes(column.buffers()[2] or b"")
        for row, cell in enumerate(column.to_pylist() if b"\n" in data or b"\r" in data else ()):
            if any(line.count(header.separator.encode()) >= table.num_columns - 1 for line in cell.splitlines()[1:]):
                raise LogError(f'a `"` is not closed{where(row)}, and takes in the rows below it')


def _check_order(
    table: Any, header: Header, first: np.ndarray, step: float, ended: bool, where: Where
) -> tuple[float, bool]:
    """Columns that show where episodes end must agree with `first`. Takes, and gives, what the row before said."""
    steps, ends = np.full(len(first), np.nan), np.zeros(len(first), bool)
    with suppress(csv_cells.BadCell):  # then the column is about something else
        steps = steps if header.step is None else csv_cells.numbers(table.column(header.step), header.separator)
        for index in header.ends:
            ends |= csv_cells.numbers(table.column(index), header.separator) == 1
    before = np.append(step, steps[:-1])
    for row in np.flatnonzero((np.abs(steps - before - 1) > 0) & ~first)[:1]:
        raise out_of_step(before[row], steps[row], where(row))
    for row in np.flatnonzero(np.append(ended, ends[:-1]) & ~first)[:1]:
        raise runs_on("a row follows the end", where(row))
    return steps[-1], ends[-1]


def _wanted(need: Need) -> Wanted:
    source, steps = need.reading
    if any(isinstance(step, Slice) or (isinstance(step, int) and step < 0) for step in steps):
        raise LogError(f"{need.owner} reads `{need.reading}`, but a CSV log has no arrays: use JSON Lines")
    plain = tuple(step.key if isinstance(step, Get) else step for step in steps)
    names = [str(Reading(source, plain))]
    if source == "info" and plain:
        names.insert(0, str(Reading(str(plain[0]), plain[1:])))
    return Wanted(tuple(names), need.owner, required=plain == steps)


def _reading(need: Need, table: Any, header: Header, index: int | None, first: np.ndarray, where: Where) -> np.ndarray:
    last = need.reading.steps[-1] if need.reading.steps else None
    value = np.full(len(first), np.nan)
    if index is not None:
        value = _cells(lambda column: csv_cells.numbers(column, header.separator), table, header, index, where)
    if isinstance(last, Get):
        return np.where(_blank(table.column(index)) if index is not None else True, last.default, value)
    missing = np.isnan(value) if need.presence is None else np.isnan(value) & ~first
    if missing.any() and index is not None:
        raise LogError(f"column `{header.headings[index]}` is blank or NaN{where(int(missing.argmax()))}")
    return value


def _cells(convert: Callable[[Any], np.ndarray], table: Any, header: Header, index: Any, where: Where) -> np.ndarray:
    try:
        return convert(table.column(index))
    except csv_cells.BadCell as bad:
        text = f"`{shorten(bad.text, 40)}`" if bad.text else "a blank cell"
        raise LogError(
            f"column `{header.headings[index]}` has {text}{where(bad.row)}, which is {bad.problem}"
        ) from None


def _episodes(table: Any, header: Header, order: EpisodeOrder, where: Where) -> tuple[np.ndarray, list[str]]:
    if header.episode is None:
        texts, indices = ["0"], np.zeros(table.num_rows, int)
    else:
        texts, indices = csv_cells.distinct(table.column(header.episode))
    opens, episodes = [], []
    changes = np.flatnonzero(np.diff(indices, prepend=-1))
    for row, index in zip(changes.tolist(), indices[changes].tolist(), strict=True):
        if (name := texts[index].removesuffix(".0")) != order.current:
            order.begin(name, where, row)
            opens.append(row)
            episodes.append(name)
    return np.array(opens, np.int64), episodes


def _tables(header: Header, progress: Callable[[int], object]) -> Iterator[Any]:
    """Blocks of rows, as bytes, without the blank rows."""
    names = [str(i) for i in range(len(header.headings))]
    if header.offset == os.path.getsize(header.path):
        return
    blank = f' \t"{header.separator}'
    parsing = csv.ParseOptions(
        delimiter=header.separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
    )
    as_bytes = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()), null_values=[])
    with pa.OSFile(header.path) as file:
        file.seek(header.offset)
        try:
            reading = csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False)
            for table in csv.open_csv(file, reading, parsing, as_bytes):
                empty = np.ones(table.num_rows, bool)
                for column in table.columns:
                    empty = empty & _blank(column) if empty.any() else empty
                if not empty.all():
                    yield table.filter(~empty) if empty.any() else table
                progress(_BLOCK)
        except pa.ArrowInvalid as error:
            for line, cells in header.rows():
                if len(cells) != len(names):
                    problem = f"this row has {len(cells)} cells, and the header has {len(names)}"
                    raise LogError(f"{header.path}, line {line}: {problem}") from None
            if any(header.rows()):
                raise LogError(f"{header.path} is not valid CSV: {error}") from None


def _blank(column: Any) -> np.ndarray:
    return pc.equal(pc.ascii_trim_whitespace(column.view(pa.string())), "").to_numpy(zero_copy_only=False)
