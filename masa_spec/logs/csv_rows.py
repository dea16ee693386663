"""Reads CSV as columns of text, from under whichever line is its header."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from masa_spec.logs.cells import number_in, trimmed
from masa_spec.logs.naming import Wanted
from masa_spec.logs.rows import LogError, LogRows, key
from masa_spec.util.cpython_internals import private_csv_module

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 16  # blocks

_csv = private_csv_module()
_csv.field_size_limit(1 << 30)


def csv_rows(head: list[str], blocks: Iterator[str], path: str, wanted: Wanted) -> Iterator[LogRows]:
    """`head` has the first lines, and `blocks` the rest, a number of whole lines at a time."""
    at, separator, headings = _header(head, wanted)
    # If no cell must be filled, a blank row could be a position. In one column, it could be a lost reading.
    is_optional, width = all(key(heading) in wanted.may_be_blank for heading in headings), len(headings)
    header, line, block = f"{path}, line {at}", at + 1, "".join(head[at:]) + next(blocks, "")
    count = skipped = 0
    while block:
        more = islice(blocks, _LONGEST_CELL)
        while '"' in block and block.count('"') % 2 and (rest := next(more, "")):  # a cell spans the blocks
            block += rest
        table, starts = _parsed(block, headings, separator, path, line)
        lines = starts[:-1]
        blank = np.ones(len(table), bool)
        for column in table.columns:
            if blank.any():
                blank &= trimmed(column).is_null().to_numpy(zero_copy_only=False)
        if not skipped and blank.any() and (is_optional or width == 1):
            texts = dict(enumerate(block.split("\n"), line))
            whole = (i for i in lines[blank].tolist() if texts[i].count(separator) == width - 1)
            skipped = next((i for i in whole if texts[i] or is_optional), 0)
        filled = lines[~blank] if blank.any() else lines
        if skipped and (filled > skipped).any():
            raise LogError(
                f"{path}, line {skipped}: this row has only blank cells, so it may or may not be a position: "
                "delete it if it is none, or add a `step` column"
            )
        if len(filled):
            yield LogRows(table.filter(~blank) if blank.any() else table, f"{path}, line", filled, header, separator)
        line, block, count = int(starts[-1]), next(blocks, ""), count + len(filled)
    if not count:
        raise LogError(f"{path}, line {at + 1}: the log is empty: there is no row under its header")


def _header(lines: list[str], wanted: Wanted) -> tuple[int, str, list[str]]:
    """The first line with the most wanted names; or else arrays that hold them; or else names. Above it is a title."""
    keys = set(map(key, wanted.names))
    best: tuple[Any, ...] = (-4,), (1, ",", [""])
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS if line.strip(" \n" + _SEPARATORS) else "":
            cells = [cell.strip().strip('"') for cell in next(_csv.reader([line], delimiter=separator))]
            names = [cell for cell in cells if cell[:1].isalpha() and number_in(cell) is None]
            has_index = not cells[0]  # which pandas leaves unnamed
            found = {key(cell) for cell in cells if not cell.startswith("[")}
            counts = len(found & keys), len(found & wanted.keys), len(names) + has_index
            tier, count = next(((-tier, count) for tier, count in enumerate(counts) if count), (-3, 0))
            score = tier, count, -number, len(cells)
            best = max(best, (score, (number, separator, cells)))
    return best[1]


def _by_arrow(block: str, headings: list[str], separator: str) -> Any:
    data, as_text = block.encode(), dict.fromkeys(headings, pa.string())
    with suppress(pa.ArrowInvalid):
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=headings, block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(check_utf8=False, column_types=as_text, null_values=[""], strings_can_be_null=True),
        )
        return table.combine_chunks().to_batches()[0]
    return None


def _parsed(block: str, headings: list[str], separator: str, path: str, line: int) -> tuple[Any, np.ndarray]:
    """The rows, blank ones too, and the line on which each begins, and then that of the next block."""
    table, width = _by_arrow(block, headings, separator), len(headings)
    if table is None:  # blank rows come in any width
        table = _by_arrow(re.sub(rf"(?m)^[ \t{separator}]+$", "", block), headings, separator)
    if table is not None and ('"' not in block or len(table) == block.count("\n", 0, -1) + 1):
        return table, np.arange(line, line + len(table) + 1)
    # Arrow tells no lines, where a row has another width or a cell has several lines.
    reader, rows, lines = (
        _csv.reader((f"{text}\n" for text in block.removesuffix("\n").split("\n")), delimiter=separator),
        [],
        [line],
    )
    for cells in reader:
        if reader.line_num > lines[-1] - line + 1 and any(
            text.count(separator) >= width - 1 and text.strip() and not cell.startswith("[")
            for cell in cells
            for text in cell.split("\n")[1:]
        ):
            raise LogError(f'a `"` is not closed ({path}, line {lines[-1]}), and takes in the rows below it')
        if len(cells) != width and "".join(cells).strip():
            raise LogError(f"{path}, line {lines[-1]}: this row has {len(cells)} cells, and the header has {width}")
        rows.append(cells if len(cells) == width else [""] * width)
        lines.append(line + reader.line_num)
    table = pa.record_batch([pa.array(column) for column in zip(*rows, strict=True)], headings)
    return table, np.array(lines)
