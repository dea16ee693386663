"""The examples and the docs run, and the package is laid out as it says."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import grimp
import pytest
from importlinter.cli import lint_imports
from pages import NEEDS_TORCH, blocks, check, run_page

import masa_spec as ms
from masa_spec import testing

PAGES = [Path("README.md"), *sorted(set(Path("docs").glob("*.md")) - {NEEDS_TORCH})]


@pytest.mark.parametrize(
    "path", sorted(set(Path("examples").glob("*.py")) - set(Path("examples").glob("test_*.py"))), ids=str
)
def test_example_runs(path, tmp_path):
    assert subprocess.check_output([sys.executable, path.resolve()], cwd=tmp_path)


@pytest.mark.parametrize("path", sorted(Path("examples").rglob("*.masa")), ids=str)
def test_example_spec_passes_its_tests_and_lints(path):
    check(ms.load(path))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_page_runs(page):
    run_page(page)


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


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("masa_spec", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 150


def source_trees():
    return {path: ast.parse(path.read_text(encoding="utf-8")) for path in Path("masa_spec").rglob("*.py")}


def test_no_two_files_or_classes_share_a_name():
    trees = source_trees()
    files = [path.name for path in trees if path.name != "__init__.py"]
    classes = [node.name for tree in trees.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name, count in Counter(files + classes).items() if count > 1] == []


def test_only_the_runtime_asks_what_kind_a_property_is():
    for path, tree in source_trees().items():
        calls = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Call)]
        asked = [call for call in calls if re.match(r"isinstance\(.*(Rule|Budget)(Property|Status)", call)]
        assert path.parts[1] == "runtime" or not asked, path


def test_every_package_has_tests_in_the_same_place():
    packages = {path.parent.relative_to("masa_spec") for path in Path("masa_spec").rglob("__init__.py")}
    assert [package for package in packages if not any(Path("tests", package).glob("test_*.py"))] == []
