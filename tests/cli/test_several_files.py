import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import run

MAIN = 'labels a,b\nimport "lib/common.masa"\nsafety p:never hot\ntest t:{a,b} expect p violated\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    files = {"main.masa": MAIN, "lib/common.masa": "def hot=a&b", "other.masa": "labels a\ntask t: F a\n"}
    for name, text in (files | {".venv/bad.masa": "?", "notes.txt": "?"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


def test_check_and_test_take_folders_and_leave_a_library_to_its_importer():
    for command in ("check", "test"):
        result = run(command, ".", "main.masa", "--json")
        assert (result.exit_code, list(json.loads(result.stdout)["files"])) == (0, ["main.masa", "other.masa"])
    assert run("test", ".").stdout.startswith("main.masa:\nok     t\n1 passed, 0 failed\n\nother.masa:\n")
    Path("other.masa").write_text("labels a task t: G F a test u: {} expect t satisfied")
    assert [run(*words, ".").exit_code for words in (["check"], ["check", "--strict"], ["test"])] == [0, 1, 1]


def test_nothing_to_check_is_no_success():
    Path("empty").mkdir()
    assert [run(command, "empty").exit_code for command in ("check", "test", "fmt")] == [2, 2, 2]
    assert run("test", "other.masa", "other.masa").exit_code == 1
    assert run("check", "lib").exit_code == 2
    Path("main.masa").write_text('import "other.masa"')
    Path("other.masa").write_text('import "main.masa"')
    assert "cycle" in run("check", "main.masa", "other.masa").stderr


@pytest.mark.parametrize("command", ["check", "test", "fmt"])
def test_an_error_in_one_file_stops_no_other(command):
    Path("broken.masa").write_text("labels  a task t: F b")
    result = run(command, "missing.masa", ".")
    assert result.exit_code == 2 and "main.masa" in result.stdout
    assert all(words in result.stderr for words in ("broken.masa:1:21", "missing.masa", "2 of 5 files have errors"))
    assert Path("broken.masa").read_text() == "labels  a task t: F b"


def test_fmt_and_its_check():
    result = run("fmt", "--check", ".")
    assert (result.exit_code, result.stdout.count("would reformat"), Path("main.masa").read_text()) == (1, 2, MAIN)
    assert run("fmt", ".").exit_code == 0
    assert Path("lib/common.masa").read_text() == "def hot = a & b\n"
    assert (run("fmt", "--check", ".").exit_code, run("fmt", ".").output) == (0, "")


def test_fmt_keeps_the_name_that_a_library_gives_its_importers_label():
    Path("other.masa").write_text("label x=obs>1 label y=obs>2")
    Path("main.masa").write_text('import "other.masa" task t: F obs > 1')
    assert run("fmt", "other.masa").exit_code == 0
    assert Path("other.masa").read_text() == "label x = obs>1\nlabel y = obs > 2\n"


def test_fmt_keeps_line_ends_the_mark_the_mode_and_links():
    path = Path("other.masa")
    path.write_bytes("labels  é\r\ntask t:F é".encode("utf-8-sig"))
    path.chmod(0o640)
    Path("link.masa").symlink_to(path)
    assert run("fmt", "link.masa").exit_code == 0
    assert path.read_bytes() == "labels é\r\ntask t: F é\r\n".encode("utf-8-sig")
    assert path.stat().st_mode & 0o777 == 0o640 and Path("link.masa").is_symlink()


def test_the_pre_commit_hooks_run():
    hooks = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text()
    assert [run(*shlex.split(entry), ".").exit_code for entry in re.findall("entry: masa-spec (.*)", hooks)] == [0, 0]


def test_lsp_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert "masa-spec[lsp]" in run("lsp").stderr
