"""What the reader of every format gives: Arrow record batches that know their place in the log."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from masa_spec.diagnostics import LabelError
from masa_spec.util.text import fold


class LogError(LabelError):
    """A log cannot be read, or does not fit the spec."""


class LogRows(NamedTuple):
    table: pa.RecordBatch
    place: str  # such as "log.csv, line"
    numbers: np.ndarray  # what follows that, for each row
    header: str | None  # where the columns are named; None if each row names its own, and may leave some out
    separator: str = ","
    episode: str | None = None  # its name, if the rows are one whole episode

    def where(self, row: int) -> str:
        return f" ({self.place} {self.numbers[row]})"

    def heading(self, row: int = 0) -> str:
        return self.header or f"{self.place} {self.numbers[row]}"


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """The same for `obs[2]`, `Obs 2`, `obs/2` and `obs_2`."""
    return fold(re.sub(r"(?<=\d)\D+(?=\d)", "|", name)).translate(dict.fromkeys(map(ord, '[]."#/')))


def arrow_array(values: Any, blank: np.ndarray | None = None) -> pa.Array:
    """From a list, a numpy array of any shape, or a mapping of those. Values of mixed types become text."""
    nulls = None if blank is None else pa.array(blank)
    if isinstance(values, Mapping):
        names = [name for name in values if not (str(name).startswith("_") and name[1:] in values)]
        masks = [~np.asarray(values[f"_{name}"]) if f"_{name}" in values else None for name in names]  # Gymnasium's
        fields = [arrow_array(values[name], mask) for name, mask in zip(names, masks, strict=True)]
        return pa.StructArray.from_arrays(fields, list(map(str, names)), mask=nulls)
    if isinstance(values, np.ndarray) and values.ndim > 1 and values.size:
        items = arrow_array(values.reshape(-1, *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(items, values.shape[1], mask=nulls)
    with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
        return pa.array(values, mask=blank)
    mappings = list(map(_as_mapping, values))
    if any(type(x) is dict for x in mappings) and all(x is None or type(x) is dict for x in mappings):
        keys = dict.fromkeys(name for x in mappings for name in x or ())
        columns = {name: [(x or {}).get(name) for x in mappings] for name in keys}
        return arrow_array(columns, np.array([x is None for x in mappings]))
    texts = (value if isinstance(value, str) else json.dumps(value, default=_plain) for value in values)
    return pa.array([None if text == "null" else text.encode(errors="backslashreplace") for text in texts], pa.string())


def _as_mapping(value: Any) -> Any:
    """A Tuple space's unlike parts are fields too, and a reset's action may be 0 whatever its space."""
    if type(value) is list and len({type(item) in (list, dict) for item in value}) > 1:
        return dict(enumerate(value))
    return None if type(value) in (int, float) and not value else value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
