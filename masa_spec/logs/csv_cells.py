"""Columns of CSV text to truth values and numbers."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from masa_spec.logs.chunks import number_in

_GROUPED = r"^[-+]?[1-9]\d{0,2}[,.]\d{3}$"  # the mark could be a decimal one, or for thousands


class BadCell(Exception):
    def __init__(self, row: int, text: str, problem: str) -> None:
        self.row, self.text, self.problem = row, text, problem


def distinct(column: Any) -> tuple[list[str], np.ndarray]:
    """The different texts, stripped, and each row's index among them. Python then looks at each text just once."""
    encoded = column.dictionary_encode()
    texts = [text.decode(errors="replace").strip() for text in encoded.dictionary.to_pylist()]
    return texts, encoded.indices.to_numpy()


def truths(column: Any) -> np.ndarray:
    def truth(text: str) -> float | None:
        value = number_in(text) if "," not in text or not re.match(_GROUPED, text) else None
        return value if value in (0, 1) else None

    return _converted(column, truth, "not true or false") == 1


def numbers(column: Any, separator: str) -> np.ndarray:
    """A blank cell is NaN. Between semicolons a comma is the usual decimal mark, and elsewhere a point is."""
    commas = pc.match_substring(column, ",")
    usual, other = ",." if separator == ";" else ".,"
    if (marked := commas if other == "," else pc.match_substring(column, other)).true_count:
        grouped = pc.match_substring_regex(column, _GROUPED).true_count == marked.true_count
        if grouped or pc.match_substring(column, usual).true_count:
            row = pc.index(marked, True).as_py()
            text = column[row].as_py().decode(errors="replace")
            raise BadCell(row, text, "ambiguous: write numbers with one kind of decimal mark, and no thousands marks")
    try:
        text = pc.replace_substring(column, ",", ".") if commas.true_count else column
        text = pc.ascii_trim_whitespace(text.cast(pa.string()))
        return pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return _converted(column, number_in, "not a number")


def _converted(column: Any, convert: Callable[[str], float | None], problem: str) -> np.ndarray:
    texts, indices = distinct(column)
    values = [convert(text) for text in texts]
    if None in values:
        bad = values.index(None)
        raise BadCell(int(np.argmax(indices == bad)), texts[bad], problem)
    return np.array(values)[indices]
