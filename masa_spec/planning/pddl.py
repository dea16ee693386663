"""Reads PDDL files, with errors that name the file at fault."""

import os
import re
from pathlib import Path

from pyparsing import nested_expr
from unified_planning.io import PDDLReader
from unified_planning.model import ContingentProblem, Problem

from masa_spec.diagnostics import MissingFileError
from masa_spec.planning.errors import ProblemError
from masa_spec.planning.simulator import planning_lock
from masa_spec.util.text import shorten

_HIDDEN = re.compile(r"\(\s*(oneof|or|unknown)\b", re.IGNORECASE)


def read_pddl(domain: str | os.PathLike[str], problem: str | os.PathLike[str]) -> Problem:
    """The problem in two files. `:observe`, `oneof`, `or` and `unknown` need `:contingent` among the requirements."""
    texts = _text(domain), _text(problem)
    with planning_lock():
        try:
            return _with_denials(PDDLReader().parse_problem_string(*texts), texts[1])
        except Exception as error:  # the reader has no one class for bad input
            culprit, reason = problem, _reason(error, *texts)
        try:
            PDDLReader().parse_problem_string(texts[0])
        except Exception as error:
            culprit, reason = domain, _reason(error, texts[0])
    raise ProblemError(f"{os.fspath(culprit)}: {reason}")


def _with_denials(problem: Problem, text: str) -> Problem:
    """The reader drops `(not (p))` from `:init`, though it matters if `p` is in a constraint."""
    if isinstance(problem, ContingentProblem):
        (sections,) = nested_expr(ignore_expr=None).parse_string(re.sub(";.*", "", text.lower())).as_list()
        items = [item for section in sections if section[0] == ":init" for item in section[1:]]
        items += [part for item in items if item[0] == "and" for part in item[1:]]
        denied = {tuple(item[1]) for item in items if item[0] == "not"}
        mentioned = set().union(*map(problem.environment.free_vars_extractor.get, problem.hidden_fluents))
        for fact in sorted(mentioned, key=str):
            if (fact.fluent().name, *map(str, fact.args)) in denied:
                problem.add_or_initial_constraint([~fact])
    return problem


def _text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise MissingFileError(f"there is no PDDL file {os.fspath(path)}") from None
    except (OSError, UnicodeError) as error:
        raise ProblemError(f"{os.fspath(path)} cannot be read: {error}") from None


def _reason(error: Exception, domain: str, problem: str = "") -> str:
    if isinstance(error, RecursionError):
        return "its brackets nest too deeply for the PDDL reader: write `(and a b c)`, not `(and a (and b c))`"
    if isinstance(error, AssertionError) and ":contingent" not in domain.lower() and _HIDDEN.search(problem):
        return "`oneof`, `or` and `unknown` need `:contingent` among the domain's `:requirements`"
    return shorten(f"{type(error).__name__}: {' '.join(str(error).split()) or 'the PDDL reader cannot read it'}", 400)
