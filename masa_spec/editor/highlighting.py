"""A Pygments lexer, which Pygments finds as `masa`."""

from collections.abc import Iterable
from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from masa_spec.ir.predicates import SOURCES
from masa_spec.syntax import keywords

_TRUTHS = ("true", "false")
_SOFT = (*keywords.SOFT_STATEMENTS, *keywords.QUANTIFIERS)


def _any_of(words: Iterable[str]) -> str:
    return rf"(?:{'|'.join(sorted(words))})\b"


class MasaLexer(RegexLexer):
    name = "MASA"
    aliases: ClassVar[list[str]] = ["masa"]
    filenames: ClassVar[list[str]] = ["*.masa"]

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Whitespace),
            (r"(#|//).*", Comment.Single),
            (r'"[^"\n]*"?', String),
            (rf"(\d[\d_]*(\.\d+)?|(?<!\.)\.\d+)([eE][-+]?\d+)?({_any_of(keywords.SECONDS)})?", Number),
            (r"\.\.\.?|…", Punctuation),
            (r"(\.)(\w+)", bygroups(Punctuation, Name.Attribute)),
            (_any_of(keywords.STATEMENT_FORMS.keys() - _SOFT), Keyword.Declaration),
            (_any_of(_SOFT) + r'(?=\s+[\w"])', Keyword),
            (_any_of(keywords.CLAUSE_WORDS) + r"(?!\(|\s*=)", Keyword),
            (_any_of(_TRUTHS), Keyword.Constant),
            (_any_of(set(keywords.OPERATOR_WORDS).difference(_TRUTHS)), Operator.Word),
            (r"(P|Pmin|Pmax)(?=\s*[<>=])|E(?=\[)", Operator.Word),
            (_any_of(keywords.FUNCTIONS) + r"(?=\s*\()", Name.Builtin),
            (_any_of(SOURCES), Name.Builtin.Pseudo),
            (r"\w+", Name),
            (r"[-+*/%<>=!~&|?¬∧∨→↔]", Operator),
            (r"[()\[\]{},:;]", Punctuation),
            (r".", Text),
        ]
    }
