"""One column's cells, of any Arrow type, as numbers, arrays, truth values or times."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from masa_spec.logs.rows import LogError
from masa_spec.runtime.predicates.array_reader import Where
from masa_spec.util.text import shorten

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BLANKS = pa.array(["NA", "na", "N/A", "n/a", "<NA>", "None", "none", "NONE", "NULL", "null"])
_GROUPED = r"^[-+]?[1-9]\d{0,2}[,.]\d{3}$"  # the mark could be a decimal one, or for thousands


class RaggedError(LogError):
    """Arrays differ in length, at these rows."""

    changes: list[int]


def number_in(text: str) -> float | None:
    """Truth values are 0 and 1, and a blank is NaN."""
    text = text.lower().strip('"').replace("−", "-").replace(",", ".")
    try:
        return _WORDS[text] if text in _WORDS else float(text or "nan")
    except ValueError:
        return None


def _truth(text: str) -> bool | None:
    value = None if "," in text and re.match(_GROUPED, text) else number_in(text)
    return value == 1 if value in (0, 1) else None


def is_list(cells: pa.Array) -> bool:
    return types.is_list(cells.type) or types.is_large_list(cells.type) or types.is_fixed_size_list(cells.type)


def plain(cells: pa.Array) -> pa.Array:
    """Text of any type as trimmed strings, which are null where blank."""
    cells = cells.storage if isinstance(cells, pa.ExtensionArray) else cells
    cells = cells.cast(pa.dictionary(pa.int32(), pa.string())).dictionary_decode() if _is_coded_text(cells) else cells
    if "string" not in str(cells.type) or types.is_nested(cells.type):
        return cells
    cells = trimmed(cells.cast(pa.string()))
    return _blanked(cells, pc.is_in(cells, _BLANKS)) if _has(cells, "nN") else cells


def trimmed(text: pa.Array) -> pa.Array:
    """Null where nothing is left."""
    text = pc.ascii_trim_whitespace(text) if _has(text, " \t\n") else text
    return _blanked(text, np.diff(_offsets(text)) == 0)


def _blanked(text: pa.Array, where: Any) -> pa.Array:
    """Not by `if_else`, which garbles a slice of text in pyarrow 18."""
    where = np.asarray(where)
    return text.take(pa.array(np.arange(len(text)), mask=where)) if where.any() else text


def _is_coded_text(cells: pa.Array) -> bool:
    return types.is_dictionary(cells.type) and "string" in str(cells.type.value_type)


class Column(NamedTuple):
    name: str
    cells: pa.Array
    where: Where
    separator: str

    @property
    def blank(self) -> np.ndarray:
        if not self.cells.null_count:
            return np.zeros(len(self.cells), bool)
        return self.cells.is_null().to_numpy(zero_copy_only=False)

    def error(self, row: Any, problem: str, kind: type[LogError] = LogError) -> Any:
        text = shorten(str(self.cells[int(row)].as_py()), 40)
        return kind(f"column `{self.name}` has `{text}`{self.where(int(row))}, which is {problem}")

    def truths(self) -> np.ndarray:
        """A blank is false."""
        if types.is_boolean(self.cells.type):
            return (self.cells.fill_null(False) if self.cells.null_count else self.cells).to_numpy(zero_copy_only=False)
        if types.is_string(self.cells.type):
            with suppress(pa.ArrowInvalid):
                self.cells[:64].cast(pa.bool_())  # a cast that fails takes long, so a few cells are tried first
                return self._replace(cells=self.cells.cast(pa.bool_())).truths()
            return self._each(_truth, False, "not true or false")
        values = self.numbers().reshape(len(self.cells), -1)
        values = values[:, 0] if values.shape[1] == 1 else np.full(len(values), np.nan)
        true = values == 1
        if (odd := ~true & (values != 0) & ~self.blank).any():
            raise self.error(odd.argmax(), "not true or false")
        return true

    def numbers(self) -> np.ndarray:
        """A blank is NaN. Arrays give further axes."""
        column = self.as_lists()
        if is_list(column.cells):
            return column._arrays()
        if types.is_string(self.cells.type):
            return self._decimals()
        try:
            return self.cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowException:
            raise self.error(self.blank.argmin(), "not a number") from None

    def seconds(self) -> np.ndarray | None:
        """Dates, durations and times of day, also as ISO 8601 text. None for anything else."""
        cells = self.cells.cast(pa.timestamp("s")) if types.is_date(self.cells.type) else self.cells
        if types.is_string(cells.type) and ":" in str(cells.drop_null()[:1].to_pylist()):
            dated = pc.replace_substring_regex(cells, r"^(0 days )?(\d\d:)", r"1970-01-01 \2")
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    cells = dated.cast(pa.timestamp("ns", zone))
        if not hasattr(cells.type, "unit") or cells.type.bit_width != 64:
            return None
        per_second = 1000 ** ("s", "ms", "us", "ns").index(cells.type.unit)
        return cells.view(pa.int64()).to_numpy(zero_copy_only=False) / per_second

    def item(self, step: Any) -> "Column | None":
        """An item of each array, or a field of each mapping. None if there is no such field."""
        cells, name = self.as_lists().cells, f"{self.name}[{step!r}]"
        if types.is_struct(cells.type) and cells.type.get_field_index(str(step)) >= 0:
            return self._replace(name=name, cells=plain(pc.struct_field(cells, str(step))))
        if types.is_struct(cells.type):
            return None
        if isinstance(step, str) or not is_list(cells):
            if all(cell in (None, 0, "0", "0.0") for cell in cells.to_pylist()):  # only resets
                return self._replace(name=name, cells=pa.nulls(len(cells)))
            raise self.error(self.blank.argmin(), f"nothing that has a `{step}`: give that a column of its own")
        if (short := pc.less_equal(pc.list_value_length(cells), step)).true_count:
            raise self.error(pc.index(short, True).as_py(), f"too short to have the item {step}")
        return self._replace(name=name, cells=plain(pc.list_element(cells, step)))

    def as_lists(self) -> "Column":
        """Text such as `[0. 0.5]` or `[[1, 2], [3, 4]]`, as lists of text."""
        if not types.is_string(self.cells.type) or not _has(self.cells, "[("):
            return self
        is_zero = pc.is_in(self.cells, pa.array(["0", "0.0"]))  # as a reset's action may be
        text = _blanked(self.cells, is_zero)
        example = "".join(text.drop_null()[:1].to_pylist())
        if not re.match(r"\[|\(.*,", example):  # to an accountant, `(5)` is negative
            return self
        if (whole := pc.match_substring_regex(text, r"^[\[(](\.?[^.])*\.?[\])]$")).false_count:
            raise self.error(pc.index(whole, False).as_py(), "not a whole array")  # numpy prints long ones with `...`
        if self.separator == ";" and (mixed := pc.match_substring_regex(self.cells, r"\d,\d* +[-\d]*,\d")).true_count:
            raise self.error(pc.index(mixed, True).as_py(), "ambiguous: write the numbers of arrays with points")
        depth = max(1, len(example) - len(example.lstrip("[")))
        return self._replace(cells=_split(pc.utf8_trim(text, "[](), \n"), depth))

    def _arrays(self) -> np.ndarray:
        filled, lengths = np.flatnonzero(~self.blank), pc.list_value_length(self.cells).drop_null().to_numpy()
        if len(changes := filled[1:][np.diff(lengths) != 0]):
            error = self.error(changes[0], "not as long as the array above it", RaggedError)
            error.changes = changes.tolist()
            raise error
        if not len(filled):
            return np.full(len(self.cells), np.nan)
        if not (width := int(lengths[0])):
            raise self.error(filled[0], "empty")
        inner = self._replace(cells=plain(self.cells.flatten()), where=lambda item: self.where(filled[item // width]))
        try:
            items = inner.numbers()
        except RaggedError as error:
            raise LogError(*error.args) from None
        arrays = np.full((len(self.cells), width, *items.shape[1:]), np.nan)
        arrays[filled] = items.reshape(-1, *arrays.shape[1:])
        return arrays

    def _decimals(self) -> np.ndarray:
        """Between semicolons a comma is the usual decimal mark, and elsewhere a point is."""
        text, (usual, other) = self.cells, ",." if self.separator == ";" else ".,"
        if _has(text, other) and (marked := pc.match_substring(text, other)).true_count:
            grouped = pc.match_substring_regex(text, _GROUPED).true_count == marked.true_count
            if grouped or pc.match_substring(text, usual).true_count:
                advice = "write numbers with one kind of decimal mark, and no thousands marks"
                raise self.error(pc.index(marked, True).as_py(), f"ambiguous: {advice}")
        with suppress(pa.ArrowInvalid):
            text = pc.replace_substring(text, ",", ".") if _has(text, ",") else text
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return self._each(number_in, math.nan, "not a number")

    def _each(self, convert: Callable[[str], float | None], blank: float, problem: str) -> np.ndarray:
        """Python looks at each different text just once."""
        coded = self.cells.dictionary_encode(null_encoding="encode")
        values = [blank if text is None else convert(text) for text in coded.dictionary.to_pylist()]
        if None in values:
            raise self.error(pc.index(coded.indices, values.index(None)).as_py(), problem)
        return np.array(values).take(coded.indices.to_numpy())


def _offsets(text: pa.Array) -> np.ndarray:
    """Where each cell starts among the bytes, and then where the last stops."""
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset) if len(text) else np.zeros(1, int)


def _has(text: pa.Array, marks: str) -> bool:
    """False if no cell has any of them. It spares a search in each cell."""
    offsets = _offsets(text)
    data = bytes(memoryview(text.buffers()[2] or b"")[offsets[0] : offsets[-1]])
    return any(mark in data for mark in marks.encode())


def _split(text: pa.Array, depth: int) -> pa.Array:
    if depth == 1:
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pc.replace_substring(text, ",", " ")))
    parts = pc.split_pattern_regex(text, rf"\]{{{depth - 1}}}[\s,]*\[{{{depth - 1}}}")
    return pa.ListArray.from_arrays(parts.offsets, _split(parts.flatten(), depth - 1), mask=parts.is_null())
