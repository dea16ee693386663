"""Finds a CSV log's header, its separator, and the column of everything that a spec needs."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, NamedTuple

from masa_spec.logs.chunks import EPISODE_KEYS, STEP_KEYS, LogError, key
from masa_spec.util.cpython_internals import private_csv_module
from masa_spec.util.text import closest, listed

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 100
_UNIT = re.compile(r"[(\[]\D.*")

_csv = private_csv_module()
_csv.field_size_limit(1 << 30)


class Wanted(NamedTuple):
    """`names` are the headings that would do, best first."""

    names: tuple[str, ...]
    purpose: str
    required: bool = True
    is_label: bool = False


class Header(NamedTuple):
    """`columns` has an index, or None, for each thing wanted. The data begins at the byte `offset`."""

    path: str
    separator: str
    headings: list[str]
    line: int
    offset: int
    columns: list[int | None]
    episode: int | None
    step: int | None
    ends: list[int]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with its line. This is slow, and only for placing an error."""
        with _opened(self.path) as file:
            reader = _csv.reader(islice(file, self.line, None), delimiter=self.separator)
            line = self.line + 1
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield line, cells
                line = self.line + reader.line_num + 1


def _opened(path: str) -> IO[str]:
    # Bytes that are not UTF-8 matter only in the cells that are read.
    return open(path, encoding="utf-8", errors="surrogateescape", newline="")


def find_header(path: str, wanted: Sequence[Wanted], end_keys: Sequence[str]) -> Header:
    """The first line that names the most of what is wanted. Any above it are a title."""
    with _opened(path) as file:
        lines = list(islice(file, _LINES_SEARCHED))
    if any("\0" in line for line in lines):
        raise LogError(f"{path} is not UTF-8 text: save it as CSV with the UTF-8 encoding")
    groups = [{key(name) for name in want.names} for want in wanted]
    best, best_score = None, (-1, 0, 0, 0)
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS if line.strip("\ufeff \r\n" + _SEPARATORS) else "":
            cells = [cell.strip() for cell in next(_csv.reader([line.lstrip("\ufeff")], delimiter=separator))]
            keys = {key(cell.strip('"')) for cell in cells}
            matches = sum(not keys.isdisjoint(group) for group in groups)
            score = matches, 0 if matches else sum(map(bool, cells)), -number, len(cells)
            if score > best_score:
                best, best_score = (separator, [cell.strip('"') for cell in cells], number), score
    if best is None:
        raise LogError(f"{path}, line 1: the log is empty")
    separator, headings, number = best
    place, taken = f"{path}, line {number}", {name for want in wanted for name in want.names}
    columns = [_column(want, headings, taken, place) for want in wanted]
    free = [heading if i not in columns else "" for i, heading in enumerate(headings)]
    episode = _column(Wanted(EPISODE_KEYS, "the episode", required=False), free, set(), place)
    step = next((i for i, heading in enumerate(free) if key(heading) in STEP_KEYS), None)
    labels = [i for i, want in zip(columns, wanted, strict=True) if want.is_label]
    ends = [i for i, heading in enumerate(headings) if key(heading) in end_keys and i not in labels]
    offset = sum(len(line.encode(errors="surrogateescape")) for line in lines[:number])
    return Header(path, separator, headings, number, offset, columns, episode, step, ends)


def _column(want: Wanted, headings: list[str], taken: set[str], place: str) -> int | None:
    """A heading that is exactly something else's name is no loose match for this."""
    for name in want.names:
        found = [i for i, heading in enumerate(headings) if heading == name] or [
            i for i, heading in enumerate(headings) if heading and heading not in taken and key(heading) == key(name)
        ]
        if found[1:]:
            names = listed(headings[i] for i in found)
            raise LogError(f"{place}: the columns {names} all fit {want.purpose}: rename some")
        if found:
            return found[0]
    nearest = closest(want.names[0], [heading for heading in headings if not heading[-1:].isdigit()])
    hint = f"is it `{nearest}`?" if nearest else f"the columns are {listed(headings)}"
    if any("\udc80" <= c <= "\udcff" for heading in headings for c in heading) and not want.names[0].isascii():
        hint = "the header is not UTF-8: save the file with the UTF-8 encoding"
    elif not want.required:
        # A default must not stand in for a column that is there, with a unit after its name.
        if not (with_unit := [name for name in headings if key(_UNIT.sub("", name)) == key(want.names[0])]):
            return None
        hint = f"is it `{with_unit[0]}`?"
    raise LogError(f"{place}: there is no column `{want.names[0]}` for {want.purpose}; {hint}")
