"""The lexer's tokens, each with its place."""

from lark import Token

from masa_spec.diagnostics import Source, Span


class Word(Token):
    __slots__ = ("span",)
    span: Span

    @classmethod
    def of(cls, token: Token, source: Source) -> "Word":
        word = cls(token.type, token.value, token.start_pos, token.line)
        word.span = Span(source, token.start_pos or 0, token.end_pos or 0)
        return word
