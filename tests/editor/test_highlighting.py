"""Every highlighter knows the words of the grammar, and no others."""

import json
import re
import tomllib
from pathlib import Path
from pkgutil import resolve_name

from editing import EVERYTHING
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, Text

from masa_spec.editor.highlighting import MasaLexer
from masa_spec.ir.predicates import SOURCES
from masa_spec.syntax import keywords

GRAMMAR = Path("grammars/masa.lark").read_text(encoding="utf-8")
TERMINALS = dict(re.findall(r"^([A-Z_]+)(?:\.\d)?: (.*)", GRAMMAR, re.M))


def words_in(*terminals):
    text = " ".join(TERMINALS[name] for name in terminals).replace("_WORD_END", "")
    return set(re.findall(r"\w+", re.sub(r"\[([A-Z]+)\]", lambda letters: " ".join(letters[1]), text)))


WORDS = {
    "statement": words_in(*(name for name, text in TERMINALS.items() if re.fullmatch(r'"\w+" _WORD_END', text))),
    "clause": words_in(*(name for name, text in TERMINALS.items() if re.fullmatch(r'"\w+"', text))),
    "operator": words_in("PREFIX", "INFIX", "_AND", "_OR", "IMPLIES", "IFF", "CHOICE"),
    "truth": words_in("TRUTH"),
    "soft": {*keywords.SOFT_STATEMENTS, *keywords.QUANTIFIERS},
    "function": set(keywords.FUNCTIONS),
    "reading": set(SOURCES),
}


def test_the_textmate_grammar():
    rules = json.loads(Path("editors/vscode/masa.tmLanguage.json").read_text(encoding="utf-8"))["patterns"]
    lists = {rule["comment"]: re.match(r"\\b\(([\w|]+)\)\\b", rule["match"]) for rule in rules}
    assert {name: set(found[1].split("|")) for name, found in lists.items() if found} == WORDS


def test_the_vim_syntax():
    text = Path("editors/neovim/syntax/masa.vim").read_text(encoding="utf-8")
    lists = re.findall(r"^syntax \w+ masa(\w+) (?:/\\v<\()?(\w[\w |]*)", text, re.M)
    assert {name.lower(): set(re.split("[ |]", words)) for name, words in lists} == WORDS


def test_the_pygments_lexer():
    lists = [re.match(r"\(\?:([\w|]+)\)\\b", pattern) for pattern, _ in MasaLexer.tokens["root"]]
    assert sorted(sorted(found[1].split("|")) for found in lists if found) == sorted(map(sorted, WORDS.values()))
    entry = tomllib.loads(Path("pyproject.toml").read_text())["project"]["entry-points"]["pygments.lexers"]["masa"]
    assert resolve_name(entry) is MasaLexer


def test_what_the_lexer_colours():
    tokens = list(MasaLexer().get_tokens(EVERYTHING + "task Fire: G info.cost"))
    kinds = {text: kind for kind, text in tokens}
    assert not {Error, Text} & set(kinds.values())
    expected = [Keyword.Declaration, Operator.Word, Name, Name.Attribute, Number, Comment.Single, Name.Builtin]
    assert [kinds[word] for word in ("task", "G", "Fire", "cost", "50ms", "// why", "norm")] == expected


def test_the_extension_names_its_own_files():
    folder = Path("editors/vscode")
    manifest = json.loads((folder / "package.json").read_text())
    (language,), (grammar,) = manifest["contributes"]["languages"], manifest["contributes"]["grammars"]
    for name in (manifest["main"], language["configuration"], grammar["path"]):
        assert (folder / name).is_file() and name.removeprefix("./") in manifest["files"]
