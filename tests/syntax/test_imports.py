"""`import`, of files and of the bundled library."""

import pytest

import masa_spec as ms
from masa_spec import testing


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/base.masa").write_bytes("\ufefflabels a, b\r\nperiod 0.5s\r\n".encode())
    (tmp_path / "lib/rules.masa").write_text('import "base.masa"\nconst K = 1s\ndef soon(x) = F<=K x\nsafety q: G !b')
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_statements_stand_where_they_are_imported_once(folder):
    text = """labels first  import "lib/rules.masa"  import "lib/../lib/base.masa"
        task p: soon(a) & F<=2s first  test t: {a} {first} expect p satisfied"""
    spec = ms.compile(text, consts={"K": "2s"})
    assert (spec.labels, spec.names, testing.run_tests(spec)) == (("first", "a", "b"), ("q", "p"), {"t": ""})
    assert spec.run([{"first"}, (), (), (), {"a"}])["p"].satisfied


def test_a_path_is_relative_to_the_importing_file(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert ms.load(folder / "lib/rules.masa").labels == ("a", "b")


@pytest.mark.parametrize(
    ("other", "text", "place", "words"),
    [
        ("labels c\nsafety r: never d", 'import "other.masa"', ("other.masa", 2), "unknown name `d`"),
        ("safety r: never late", 'import "other.masa"\nlabels late', ("other.masa", 1), "line 2 of main.masa"),
        ("labels c", 'safety r: never c\nimport "other.masa"', ("main.masa", 1), "before its definition"),
        ("labels c", 'import "other.masa"\nlabels c', ("main.masa", 2), "line 1 of other.masa"),
        ('\nimport "main.masa"', 'import "other.masa"', ("other.masa", 2), "main.masa imports other.masa imports"),
        ("", 'import "lib"', ("main.masa", 1), "no file"),
        ("#" * 600_000, "#" * 600_000 + '\nimport "other.masa"', ("main.masa", 2), "1 MB"),
    ],
    ids=range(7),
)
def test_errors_name_their_file(other, text, place, words, folder):
    (folder / "other.masa").write_text(other)
    (folder / "main.masa").write_text(text)
    with pytest.raises(ms.SpecError, match=words) as caught:
        ms.load("main.masa")
    assert [(error.file, error.line) for error in caught.value.diagnostics] == [place]


def test_a_users_name_hides_a_pattern_from_the_user_alone():
    spec = ms.compile("""import patterns  labels a, b, q, absence  def response(x) = G !x
        task p: response_after(a, b, q)  safety own: response(absence)  safety precedence: precedence(a, b)""")
    assert [status.satisfied for status in spec.run([{"q", "a"}, {"absence"}]).values()] == [False, False, True]
