"""Runs the examples in the docs."""

import doctest
import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

import masa_spec as ms
from masa_spec import testing
from masa_spec.cli import app

NEEDS_TORCH = Path("docs/stable-baselines3.md")  # test_sb3.py runs it


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def check(spec):
    assert not any(testing.run_tests(spec).values())
    assert [str(warning) for warning in ms.lint(spec) if warning.code != "implied"] == []


def run_page(page):
    for text in blocks(page, "masa"):
        check(ms.compile(text))
    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, str(page), str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(session).failed
    for command, _, shown in (block.partition("\n") for block in blocks(page, "console")):
        assert CliRunner().invoke(app, shlex.split(command)[2:]).output == shown
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
