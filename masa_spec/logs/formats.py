"""Opens a file or a data frame with its own library's reader."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from masa_spec.logs.csv_rows import csv_rows
from masa_spec.logs.json_rows import json_rows
from masa_spec.logs.naming import Wanted
from masa_spec.logs.rows import LogError, LogRows, arrow_array
from masa_spec.util.text import listed

Progress = Callable[[int], object]

_BLOCK, _PIECE = 1 << 21, 1 << 16  # characters of text
_LINES_SEARCHED = 100  # for a header
_ROWS, _BYTES = 1 << 16, 1 << 24  # the most of a table that is read at once
_DAMAGE = OSError, EOFError, ValueError, RuntimeError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def file_rows(path: Path, wanted: Wanted, progress: Progress) -> Iterator[LogRows]:
    """`progress` is told how many more bytes have been read."""
    read = {".parquet": _parquet, ".pq": _parquet, ".npz": _npz}.get(path.suffix.lower(), _text)
    try:
        with open(path, "rb") as file:
            done = 0
            for rows in read(file, path, wanted):
                yield rows
                progress(max(file.tell() - done, 0))
                done = max(file.tell(), done)
    except LogError:
        raise
    except _DAMAGE as error:
        raise LogError(f"{path} cannot be read: {error}") from None


def frame_rows(frame: Any, wanted: Wanted) -> Iterator[LogRows]:
    """Of a pandas DataFrame, or of anything that gives an Arrow stream, as Polars does."""
    if not hasattr(frame, "reset_index"):
        try:
            return _numbered(pa.RecordBatchReader.from_stream(frame), "the table", [])
        except pa.ArrowInvalid as error:
            raise LogError(f"this {type(frame).__name__} is no table: {error}") from None
    if frame.index.nlevels > 1:  # pandas would call them `level_0` and so on, which may as well be readings
        frame = frame.rename_axis([name or f"index level {i}" for i, name in enumerate(frame.index.names)])
    frame = frame.reset_index(allow_duplicates=True)
    names = [".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name) for name in frame.columns]
    read = [i for i, name in enumerate(names) if wanted.may_need(name)] or [0]
    table = pa.table([arrow_array(frame.iloc[:, i]) for i in read], [names[i] for i in read])
    return _numbered(table.to_batches(), "the table", names)


def _parquet(file: IO[bytes], path: Path, wanted: Wanted) -> Iterator[LogRows]:
    from pyarrow import parquet

    reader = parquet.ParquetFile(path, buffer_size=_BLOCK, pre_buffer=False)
    schema, about = reader.schema_arrow, reader.metadata
    read = [field.name for field in schema if wanted.may_need(field.name) or pa.types.is_struct(field.type)]
    size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    batches = reader.iter_batches(_rows_at_once(about.num_rows, size), columns=read or schema.names[:1])
    for rows in _numbered(batches, str(path), schema.names):
        rows.table.validate(full=True)  # the reader does not check that text is UTF-8
        file.seek(path.stat().st_size * rows.numbers[-1] // about.num_rows)  # for `progress`
        yield rows


def _npz(file: IO[bytes], path: Path, wanted: Wanted) -> Iterator[LogRows]:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        needed = [own for own in arrays.files if wanted.may_need(own)] or arrays.files[:1]
        read = {own: arrow_array(np.atleast_1d(arrays[own])) for own in needed}
    if len(set(map(len, read.values()))) > 1:
        lengths = listed(f"{own}: {len(array)}" for own, array in read.items())
        raise LogError(f"{path}: the arrays must have an item for each row, but their lengths are {lengths}")
    return _numbered(pa.table(read).to_batches(), str(path), arrays.files)


def _rows_at_once(rows: int, size: int) -> int:
    return min(_ROWS, 1 + _BYTES * rows // max(size, 1))


def _numbered(batches: Iterable[pa.RecordBatch], name: str, headings: list[str]) -> Iterator[LogRows]:
    """The `headings` of columns that were not read stay, as blank columns, for messages."""
    done = 0
    for batch in batches:
        unread = [heading for heading in headings if heading not in batch.schema.names]
        batch = pa.record_batch(batch.columns + [pa.nulls(len(batch))] * len(unread), batch.schema.names + unread)
        step = _rows_at_once(len(batch), batch.get_total_buffer_size())
        for part in (batch.slice(start, step) for start in range(0, len(batch), step)):
            yield LogRows(part, f"{name}, row", np.arange(done, done := done + len(part)) + 1, name)


def _block(text: IO[str]) -> str:
    """Whole lines. They are decoded in pieces that fit the processor's cache."""
    return "".join([*(text.read(min(_BLOCK, _PIECE)) for _ in range(0, _BLOCK, _PIECE)), text.readline()])


def _text(file: Any, path: Path, wanted: Wanted) -> Iterator[LogRows]:
    suffix = path.suffix.lower()
    unpack = lzma.open if suffix == ".xz" else partial(pa.input_stream, compression=_CODECS.get(suffix))
    if suffix in (*_CODECS, ".xz"):
        file, suffix = unpack(file), Path(path.stem).suffix.lower()
    # Bytes that are not UTF-8 matter only in the cells that are read.
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="backslashreplace") as text:
        head, blocks = list(islice(text, _LINES_SEARCHED)), iter(partial(_block, text), "")
        start = "".join(head)
        if "\0" in start:
            raise LogError(f"{path} is not UTF-8 text: save it so or, if it has another format, name it for that")
        if not start.strip():
            raise LogError(f"{path}, line 1: the log is empty")
        if suffix in (".jsonl", ".ndjson", ".json") or (start.lstrip()[0] in "[{" and suffix not in (".csv", ".tsv")):
            yield from json_rows(chain([start + next(blocks, "")], blocks), str(path))
        else:
            yield from csv_rows(head, blocks, str(path), wanted)
