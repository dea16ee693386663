"""Reads a CSV log: a true/false column for each declared label, and a numeric one for each reading."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from masa_spec.ir.nodes import Axes, Get, Reading, Slice
from masa_spec.ir.predicates import STEPPED, SUPPLIED
from masa_spec.logs import csv_cells
from masa_spec.logs.chunks import Chunk, LogError, end_keys, terminations, unreadable_mark
from masa_spec.logs.csv_header import Header, Wanted, find_header
from masa_spec.logs.order import Order, no_reset_row
from masa_spec.runtime.arrays import NUMPY, first_true
from masa_spec.runtime.predicates.array_reader import Where
from masa_spec.runtime.predicates.fetching import Input
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.spec import Spec
from masa_spec.util.text import shorten

_BLOCK = 1 << 20  # bytes


def read_csv(spec: Spec, path: str, progress: Callable[[int], object]) -> Iterator[Chunk]:
    """`progress` is told how many more bytes have been read."""
    declared, reader = spec.vocabulary.declared, spec.vocabulary.predicates.for_arrays(NUMPY)
    places = spec.vocabulary.alphabet.column
    wanted = [Wanted((name,), f"the label `{name}`", is_label=True) for name in declared]
    wanted += map(_wanted, reader.inputs)
    header, order, done = find_header(path, wanted, end_keys(spec.has_deadlines)), Order(), 0
    inputs = list(zip(reader.inputs, header.columns[len(declared) :], strict=True))
    recall = Consecutive(NUMPY)
    optional = {index for access, index in inputs if _may_be_blank(access)}
    for table in _tables(header, len(header.headings) == len(optional - {None}), progress):

        def where(row: int, done: int = done) -> str:
            return f" ({path}, line {next(islice(header.rows(), done + row, None))[0]})"

        rows = table.num_rows
        if header.episode is None:
            first, episodes = order.episodes(["0"], np.zeros(rows, int), where)
        else:
            first, episodes = order.episodes(*csv_cells.distinct(table[header.episode]), where)
        _check_quotes(table, header, where)
        ends = [_marks(table, header, index, where, spec.has_deadlines) == 1 for index in header.ends]
        order.check(first, _marks(table, header, header.step, where), np.any([first & False, *ends], axis=0), where)
        labels = np.empty((rows, len(places)), bool)
        for name, index in zip(declared, header.columns, strict=False):
            labels[:, places[name]] = _cells(csv_cells.truths, table, header, index, where)
        present, values = dict.fromkeys(reader.flags, np.ones(rows, bool)) | {STEPPED: ~first}, []
        for access, index in inputs:
            value = _reading(access, table, header, index, first, where)
            if access.presence not in (None, STEPPED):
                present[access.presence] = present[access.presence] & ~np.isnan(value)
            values.append(value[:, None, None, None] if access.vector else value)
        flags, supplied = [present[flag] for flag in reader.flags], {name: labels[:, places[name]] for name in declared}
        with NUMPY.wide():
            defined, signals = reader.evaluate(values, flags, rows, None, where, recall, supplied)
        for name, column in defined.items():
            labels[:, places[name]] = column
        terminated = terminations(zip((header.headings[index] for index in header.ends), ends, strict=True), rows)
        yield Chunk(labels, signals, terminated, np.flatnonzero(first), episodes, where)
        done += rows
    if not done:
        raise LogError(f"{path}, line {header.line + 1}: the log is empty: there is no row under its header")


def _check_quotes(table: Any, header: Header, where: Where) -> None:
    """A cell may span lines, but not lines that look like rows: a stray quote has then swallowed them."""
    for column in table.columns:
        data = bytes(column.buffers()[2] or b"")
        if b"\n" not in data and b"\r" not in data:
            continue
        for row, cell in enumerate(column.to_pylist()):
            if any(line.count(header.separator.encode()) >= table.num_columns - 1 for line in cell.splitlines()[1:]):
                raise LogError(f'a `"` is not closed{where(row)}, and takes in the rows below it')


def _marks(table: Any, header: Header, index: int | None, where: Where, decides_deadlines: bool = False) -> np.ndarray:
    """A column that shows where episodes end, or NaN. One of text is ignored if nothing depends on it."""
    try:
        if index is not None:
            return _numbers(table, header, index, where)
    except LogError as error:
        if header.episode is None or decides_deadlines:
            raise unreadable_mark(error, decides_deadlines) from None
    return np.full(table.num_rows, np.nan)


def _numbers(table: Any, header: Header, index: int, where: Where) -> np.ndarray:
    return _cells(lambda column: csv_cells.numbers(column, header.separator), table, header, index, where)


def _may_be_blank(access: Input) -> bool:
    return access.presence is not None or any(isinstance(step, Get) for step in access.reading.steps)


def _wanted(access: Input) -> Wanted:
    source, steps = access.reading
    if any(isinstance(step, Slice | Axes) or (isinstance(step, int) and step < 0) for step in steps):
        raise LogError(f"{access.owner} reads `{access.reading}`, but a CSV log has no arrays: use JSON Lines")
    if source == SUPPLIED:
        return Wanted((str(steps[0]),), access.owner)
    plain = tuple(step.key if isinstance(step, Get) else step for step in steps)
    names = [str(Reading(source, plain))]
    if source == "info" and plain:
        names.insert(0, str(Reading(str(plain[0]), plain[1:])))
    return Wanted(tuple(names), access.owner, required=plain == steps)


def _reading(
    access: Input, table: Any, header: Header, index: int | None, first: np.ndarray, where: Where
) -> np.ndarray:
    last = access.reading.steps[-1] if access.reading.steps else None
    value = np.full(len(first), np.nan) if index is None else _numbers(table, header, index, where)
    if access.presence is STEPPED and (row := first_true(first & (np.abs(value) > 0))) is not None:
        raise no_reset_row(access.reading.source, where(row))
    if isinstance(last, Get):
        return np.where(_blank(table.column(index)) if index is not None else True, last.default, value)
    missing = np.isnan(value) if access.presence is None else np.isnan(value) & ~first
    if missing.any() and index is not None:
        raise LogError(f"column `{header.headings[index]}` is blank or NaN{where(int(missing.argmax()))}")
    return value


def _cells(convert: Callable[[Any], np.ndarray], table: Any, header: Header, index: Any, where: Where) -> np.ndarray:
    try:
        return convert(table.column(index))
    except csv_cells.BadCell as bad:
        text = f"`{shorten(bad.text, 40)}`" if bad.text else "a blank cell"
        problem = f"{text}{where(bad.row)}, which is {bad.problem}"
        raise LogError(f"column `{header.headings[index]}` has {problem}") from None


@cache
def _parsing(separator: str, keep_empty_lines: bool) -> Any:
    """Kept for good: if pyarrow's own thread were the last to hold the handler, freeing it could abort the exit."""
    return csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=not keep_empty_lines,
        invalid_row_handler=lambda row: "error" if row.text.strip(f' \t"{separator}') else "skip",
    )


def _tables(header: Header, all_optional: bool, progress: Callable[[int], object]) -> Iterator[Any]:
    """Blocks of rows, as bytes, without the blank rows."""
    names = [str(i) for i in range(len(header.headings))]
    if header.offset == os.path.getsize(header.path):
        return
    # If no cell must be filled, a blank row could be a position. In one column, it could be a lost reading.
    blank_is_ambiguous, after_blank = all_optional or len(names) == 1, False
    parsing = _parsing(header.separator, keep_empty_lines=all_optional and len(names) == 1)
    as_bytes = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()), null_values=[])
    with pa.OSFile(header.path) as file:
        file.seek(header.offset)
        try:
            reading = csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False)
            for table in csv.open_csv(file, reading, parsing, as_bytes):
                empty = np.ones(table.num_rows, bool)
                for column in table.columns:
                    empty = empty & _blank(column) if empty.any() else empty
                if blank_is_ambiguous and (np.append(after_blank, empty[:-1]) & ~empty).any():
                    raise _ambiguous_blank(header)
                after_blank = bool(empty[-1:].any())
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


def _ambiguous_blank(header: Header) -> LogError:
    lines = pairwise(chain([header.line], (line for line, _ in header.rows())))
    line = next((before + 1 for before, after in lines if after > before + 1), header.line + 1)
    return LogError(
        f"{header.path}, line {line}: this row has only blank cells, so it may or may not be a position: "
        "delete it if it is none, or add a `step` column"
    )


def _blank(column: Any) -> np.ndarray:
    return pc.equal(pc.ascii_trim_whitespace(column.view(pa.string())), "").to_numpy(zero_copy_only=False)
