"""The examples and the docs run, and the package is laid out as it says."""

import doctest
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from importlinter.cli import lint_imports
from typer.testing import CliRunner

import masa_spec as ms
from masa_spec import testing
from masa_spec.cli import app

NEEDS_TORCH = Path("docs/stable-baselines3.md")  # test_sb3.py runs it
PAGES = [Path("README.md"), *sorted(set(Path("docs").glob("*.md")) - {NEEDS_TORCH})]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def check(spec):
    assert not any(testing.run_tests(spec).values())
    assert [str(warning) for warning in ms.lint(spec) if warning.code != "implied"] == []


@pytest.mark.parametrize(
    "path", sorted(Path("examples").glob("[!t]*.py")) + sorted(Path("examples").glob("tour*.py")), ids=str
)
def test_example_runs(path, tmp_path):
    assert subprocess.check_output([sys.executable, path.resolve()], cwd=tmp_path)


@pytest.mark.parametrize("path", sorted(Path("examples").rglob("*.masa")), ids=str)
def test_example_spec_passes_its_tests_and_lints(path):
    check(ms.load(path))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_page_runs(page):
    for text in blocks(page, "masa"):
        check(ms.compile(text))
    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, str(page), str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(session).failed
    for command, _, shown in (block.partition("\n") for block in blocks(page, "console")):
        assert CliRunner().invoke(app, shlex.split(command)[2:]).output == shown
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_every_common_rule_is_kept_and_broken_as_its_row_says():
    page = Path("docs/rules.md")
    header, rows = blocks(page, "masa")[0], re.findall(r"^\| .*? \| `(.*)` \|$", page.read_text(encoding="utf-8"), re.M)
    assert len(rows) > 25
    for rule, *traces in (row.split("` | `") for row in rows):
        claims = zip(traces, ("satisfied", "violated"), strict=False)
        tests = "".join(f" test {outcome}_case: {trace} expect p {outcome}" for trace, outcome in claims)
        assert list(testing.run_tests(ms.compile(header + rule + tests)).values()) == [""] * len(traces), rule


def test_every_error_code_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in Path("masa_spec").rglob("*.py"))
    documented = re.findall(r"^\| `([a-z-]+)` \|", Path("docs/errors.md").read_text(encoding="utf-8"), re.M)
    assert set(re.findall(r'Issue\(\s*"([a-z-]+)"', source)) == set(documented)


def test_imports_go_one_way():
    assert lint_imports(no_cache=True) == 0


def test_every_package_is_in_the_wheel_and_every_public_name_exists():
    listed = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.parts) for path in Path("masa_spec").rglob("__init__.py")}
    assert set(listed) == found | {"masa_spec.grammars"}
    assert all(getattr(ms, name).__name__.endswith(name) for name in ms.__all__)
