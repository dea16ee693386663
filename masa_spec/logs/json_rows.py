"""Reads JSON Lines: an object a line, or just a list of labels."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.json import ReadOptions, read_json

from masa_spec.logs.rows import LogError, LogRows, arrow_array
from masa_spec.util.text import shorten

_SMALL = 1 << 15  # characters


def json_rows(blocks: Iterable[str], path: str) -> Iterator[LogRows]:
    """Each block is a number of whole lines. Every key takes a cell in every row, so while keys vary, few are read."""
    line, size = 1, _SMALL
    for block in blocks:
        while block:
            end = block.find("\n", size) + 1 or len(block)
            count = block.count("\n", 0, end - 1) + 1
            if (rows := _rows(block[:end], np.arange(line, line + count), path)) is not None:
                size = min(4 * size, 1 << 30) if rows.table.get_total_buffer_size() < 32 * end else _SMALL
                yield rows
            line, block = line + count, block[end:]


def _rows(text: str, numbers: np.ndarray, path: str) -> LogRows | None:
    if text.isspace():
        return None
    table = _by_arrow(text)
    if table is None or len(table) != len(numbers):
        lines = {number: line for number, line in enumerate(text.split("\n"), numbers[0]) if line.strip()}
        numbers = np.array(list(lines))
        if table is None or len(table) != len(lines):
            table = _by_python([_record(line, f" ({path}, line {number})") for number, line in lines.items()])
    return LogRows(table, f"{path}, line", numbers, None)


def _by_arrow(block: str) -> Any:
    """None where Arrow refuses: for a mistake, a NaN, or a key whose values differ in type."""
    if block.startswith("["):
        block = '{"labels":' + block.rstrip().replace("\n", '}\n{"labels":') + "}"
    data = block.encode()
    with suppress(pa.ArrowException, IndexError):
        table = read_json(pa.py_buffer(data), ReadOptions(use_threads=False, block_size=len(data) + 1))
        return table.combine_chunks().to_batches()[0]
    return None


def _by_python(records: list[dict[str, Any]]) -> pa.RecordBatch:
    if any(isinstance(record.get("labels"), dict) for record in records):
        for record in records:
            if isinstance(record.get("labels"), list) and all(isinstance(name, str) for name in record["labels"]):
                record["labels"] = dict.fromkeys(record["labels"], True)
    names = dict.fromkeys(name for record in records for name in record) or ["labels"]
    return pa.record_batch({name: arrow_array([record.get(name) for record in records]) for name in names})


def _record(line: str, place: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise LogError(f"this is not one line of JSON in UTF-8: {error}{place}") from None
    if not isinstance(value, list | dict):
        raise LogError(f"a line is a list of labels or an object, not {shorten(line.strip(), 40)}{place}")
    return {"labels": value} if isinstance(value, list) else value
