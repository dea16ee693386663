"""Finds the cells of each reading and declared label among the columns of some rows."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Reading
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.logs.cells import Column, is_list, plain
from masa_spec.logs.naming import NOW, Wanted, spellings
from masa_spec.logs.rows import LogError, LogRows, key
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.text import closest, listed


class Cells(NamedTuple):
    values: np.ndarray
    blank: np.ndarray


class Columns:
    """Each field of a struct is a column too, such as `info.speed`. `forms` may add a `next_` to the names."""

    def __init__(self, rows: LogRows, wanted: Wanted) -> None:
        self.rows, self._wanted, self._found = rows, wanted, dict[Any, Column | None]()
        self.all = list(_flattened(zip(rows.table.schema.names, rows.table.columns, strict=True)))
        self.names = [name for name, _ in self.all]
        self._by_key: dict[str, list[tuple[str, pa.Array]]] = {}
        for name, cells in self.all:
            self._by_key.setdefault(key(name), []).append((name, cells))

    def find(self, names: Iterable[str]) -> Column | None:
        """The best fit. Another fills its blanks, unless the two stand side by side, and so are two things."""
        fits = [
            ((rank, heading != name), Column(heading, plain(cells), self.rows.where, self.rows.separator))
            for rank, name in enumerate(names)
            for heading, cells in self._by_key.get(key(name), ())
            if heading == name or heading not in self._wanted.names  # exactly something else's name is no loose fit
        ]
        if not fits:
            return None
        (best, found), *others = sorted(fits, key=lambda fit: fit[0])
        for rank, other in others:
            apart = (found.blank | other.blank).all()
            if rank == best and not apart:
                both = listed([found.name, other.name])
                raise LogError(f"{self.rows.heading()}: the columns {both} all fit one name: rename some")
            if apart and not other.blank.all():
                try:
                    found = found._replace(cells=pc.coalesce(found.cells, other.cells))
                except pa.ArrowException:
                    found = found._replace(cells=pc.coalesce(*(x.cells.cast(pa.string()) for x in (found, other))))
        return found

    def numbers(self, path: Reading, forms: tuple[str, ...] = NOW) -> Cells | None:
        """From its own column, from within that of a larger array, or from a column for each of its items."""
        column = self._column(path, forms)
        if column is not None and not types.is_struct(column.cells.type):
            return Cells(column.numbers(), column.blank)
        starts = "|".join(re.escape(key(f"{name}[0]")[:-1]) for name in spellings(path, forms))
        indices = {int(m[2]) for name in self._by_key if (m := re.fullmatch(rf"({starts})(\d{{1,9}})(\|.*)?", name))}
        items = [self.numbers(Reading(path.source, (*path.steps, i)), forms) for i in range(len(indices))]
        if items and (whole := [item for item in items if item is not None]) == items:
            if len({item.values.shape for item in whole}) == 1:
                return Cells(np.stack([x.values for x in whole], axis=1), np.all([x.blank for x in whole], axis=0))
            raise LogError(f"the items of `{path}` differ in shape{self.rows.where(0)}, so it is not one array")
        return None if column is None else Cells(column.numbers(), column.blank)

    def labels(self, vocabulary: Vocabulary, seen: set[str], forms: tuple[str, ...] = NOW) -> dict[Reading, Cells]:
        """The declared ones that are here: in a column of label sets, whose names are added to `seen`, or their own."""
        sets = self.find(form.format(name) for name in ("labels", "info.labels") for form in forms)
        if sets is None or not (self.rows.header is None or _are_label_sets(sets.cells)):
            own = {path: self.find(spellings(path, forms)) for path in self._wanted.labels}
            return {path: Cells(column.truths(), column.blank) for path, column in own.items() if column is not None}
        held, nowhere = _members(sets, vocabulary, seen), np.zeros(len(sets.cells), bool)
        for name, cells in self.all if forms is NOW else ():
            if name in vocabulary.declared and Reading("info", (name,)) not in self._wanted.inputs:
                is_true = np.array([cell == 1 for cell in cells.to_pylist()])
                if (stray := is_true & ~held.get(name, nowhere)).any() and self.rows.episode is None:
                    place = self.rows.where(int(stray.argmax()))
                    raise LogError(f"`{name}` is a key of its own here{place}: labels belong under `labels`")
        return {Reading(SUPPLIED, (name,)): Cells(held.get(name, nowhere), sets.blank) for name in vocabulary.declared}

    def lookalike(self, name: str) -> str:
        """A hint, if a column that seems to be missing may be here. A default must then not stand in for it."""
        if not name.isascii() and any("\\x" in heading for heading in self.names):
            return "the header is not UTF-8: save the file with the UTF-8 encoding"
        with_unit = (heading for heading in self.names if key(re.sub(r"[(\[]\D.*", "", heading)) == key(name))
        return next((f"is it `{heading}`?" for heading in with_unit if key(heading) != key(name)), "")

    def twin(self, name: str) -> str | None:
        """A column for which `name` may be a slip."""
        free = (heading for heading in self.names if key(heading) not in self._wanted.keys)
        return closest(name, [heading for heading in free if not heading[-1:].isdigit()])

    def missing(self, name: str, purpose: str, row: int = 0) -> LogError:
        nearest = self.twin(name)
        hint = self.lookalike(name) or (f"is it `{nearest}`?" if nearest else f"the columns are {listed(self.names)}")
        return LogError(f"{self.rows.heading(row)}: there is no column `{name}` for {purpose}; {hint}")

    def _column(self, path: Reading, forms: tuple[str, ...]) -> Column | None:
        if (path, forms) not in self._found:
            found = self.find(spellings(path, forms))
            if found is None and path.steps and path.source != SUPPLIED:
                whole = self._column(Reading(path.source, path.steps[:-1]), forms)
                found = None if whole is None else whole.item(path.steps[-1])
            self._found[path, forms] = found and found.as_lists()
        return self._found[path, forms]


def _flattened(columns: Iterable[tuple[str, pa.Array]]) -> Iterator[tuple[str, pa.Array]]:
    for name, cells in columns:
        yield name, cells
        if types.is_struct(cells.type):
            yield from _flattened(zip([f"{name}.{field.name}" for field in cells.type], cells.flatten(), strict=True))


def _are_label_sets(cells: pa.Array) -> bool:
    return types.is_struct(cells.type) or (
        is_list(cells) and str(cells.type.value_type).endswith(("string", "view", "null"))
    )


def _members(sets: Column, vocabulary: Vocabulary, seen: set[str]) -> dict[str, np.ndarray]:
    """Where each declared label is in the set. A defined one is worked out anew: its threshold may have changed."""
    cells, held, row = sets.cells, {}, 0
    try:
        if types.is_struct(cells.type):
            for field, values in zip(cells.type, cells.flatten(), strict=True):
                if field.name not in vocabulary.declared_signals:
                    column = sets._replace(name=f"{sets.name}.{field.name}", cells=plain(values))
                    row = int(column.blank.argmin())
                    vocabulary.check_names([field.name])
                    held[field.name] = column.truths()
            seen.update(name for name, where in held.items() if where.any())
        elif is_list(cells) and not types.is_nested(cells.type.value_type):
            coded = cells.flatten().dictionary_encode(null_encoding="encode")
            rows = np.repeat(np.arange(len(cells)), pc.list_value_length(cells).fill_null(0).to_numpy())
            names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
            for code, name in enumerate(names):
                if name not in vocabulary.spelling.passed:
                    row = rows[np.argmax(codes == code)]
                    vocabulary.check_names([name])
                if name in vocabulary.declared:
                    held[name] = np.zeros(len(cells), bool)
                    held[name][rows[codes == code]] = True
            seen.update(names if len(seen) < 100_000 else ())
        elif cells.null_count < len(cells):
            values = cells.to_pylist()
            row = next((i for i, x in enumerate(values) if x is not None and str(x)[0] not in "[{"), 0)
            vocabulary.label_set(values[row])
    except LabelError as error:
        raise error if isinstance(error, LogError) else LogError(f"{error}{sets.where(row)}") from None
    return held
