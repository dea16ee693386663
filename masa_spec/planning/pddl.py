"""Reads PDDL files, with errors that name the file and the line at fault."""

import os
import re
from bisect import bisect_left
from pathlib import Path

from unified_planning.io import PDDLReader
from unified_planning.model import Problem

from masa_spec.diagnostics import MissingFileError
from masa_spec.planning.brackets import Form, parse, words_of
from masa_spec.planning.dialect import make_strict, sections
from masa_spec.planning.errors import ProblemError
from masa_spec.planning.simulator import planning_lock
from masa_spec.util.text import shorten

_PLACE = re.compile(
    r"(\(at char|(error )?(in expression )?(from|found at))?[ \d),(]*line: ?(\d+), col:? ?(\d+).*", re.I
)


def read_pddl(domain: str | os.PathLike[str], problem: str | os.PathLike[str]) -> Problem:
    """The problem in two files, which may be in the dialect of Contingent-FF, CLG and CPOR."""
    trees = _tree(domain), _tree(problem)
    aliases = make_strict(*trees)
    with planning_lock():
        result = _read(*trees)
        if isinstance(result, Exception):
            alone = _read(trees[0])
            raise _explained(alone, trees[0]) if isinstance(alone, Exception) else _explained(result, *trees)
    for action in result.actions:
        action.name = aliases.get(action.name, action.name)
    return result


def _tree(path: str | os.PathLike[str]) -> Form:
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")  # comments come in any encoding
    except FileNotFoundError:
        raise MissingFileError(f"there is no PDDL file {os.fspath(path)}") from None
    except OSError as error:
        raise ProblemError(f"{os.fspath(path)} cannot be read: {error}") from None
    if "\0" in text:
        raise ProblemError(f"{os.fspath(path)} is not UTF-8 text: save it with that encoding")
    return parse(text, os.fspath(path))


def _read(*trees: Form) -> Problem | Exception:
    """With a word to a line, the reader's line numbers tell which word it means."""
    try:
        return PDDLReader().parse_problem_string(*("\n".join(words_of(tree)) for tree in trees))
    except Exception as error:  # the reader has no one class for bad input
        return error


def _explained(error: Exception, *trees: Form) -> ProblemError:
    """The fault is in the last of the files."""
    reason = " ".join(str(error).split()).replace("( ", "(").replace(" )", ")")
    if found := _PLACE.search(reason):
        line, column = int(found[5]), int(found[6])
        words = words_of(
            trees[-1] if line <= len(words_of(trees[-1])) else trees[0]
        )  # a sensing action is checked late
        line = min(line, len(words))
        is_past_it = column > len(words[line - 1])
        place, reason = words[min(line - 1 + is_past_it, len(words) - 1)].place, reason[: found.start()].rstrip(" .")
    elif isinstance(error, RecursionError):
        place = trees[-1].place
        reason = "its brackets nest too deeply for the PDDL reader: write `(and a b c)`, not `(and a (and b c))`"
    else:
        place, reason = _culprit(*trees).place, reason or "the PDDL reader cannot read this"
    return ProblemError(f"{place}: {shorten(reason, 400)}")


def _culprit(*trees: Form) -> Form:
    """For an error that has no line: the first action or initial fact that brings it on, or else the goal."""
    file = trees[-1]
    holder = next(iter(sections(file, ":init")), file)
    whole, suspects = list(holder), sections(file, ":action") if holder is file else holder[1:]

    def fails_up_to(count: int) -> bool:
        dropped = set(map(id, suspects[count:]))
        holder[:] = [item for item in whole if id(item) not in dropped]
        return isinstance(_read(*trees), Exception)

    count = bisect_left(range(len(suspects)), True, key=fails_up_to)
    return suspects[count - 1] if count else next(iter(sections(file, ":goal")), file)
