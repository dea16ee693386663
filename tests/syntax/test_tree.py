"""The syntax tree: its shape, and that every place lies inside its parent's."""

from hypothesis import given

from masa_spec.diagnostics import Source
from masa_spec.syntax.parser import parse
from masa_spec.syntax.tree import Expr
from masa_spec.testing import specs

TEXT = """labels a, "b c", ...  const K = 2 * 3 - 1  def m(x) = X[2] x
signal v = norm(obs.p[0:2]) + info.get("v", 0) in [0, K]  label fast = v > 1 & !terminated
recovering safety r: a -> m(a) | a U<=K fast <-> !a S[1:] a
reach_avoid g: reach a avoid fast within 3  budget n: E[sum(2 * a, window=3)] < 1
pctl p: P>=0.5 [ G P<0.1 [ X a ] ]  test t: {a}*2 expect r violated at 1"""


def outline(item, indent=""):
    if isinstance(item, Expr):
        yield f"{indent}{item.kind} {'' if item.value is None else item.value}".rstrip()
        item = item.args
    elif hasattr(item, "_fields"):
        yield indent + type(item).__name__
    elif not isinstance(item, tuple):
        yield f"{indent}{item}"
        return
    for inner in item:
        yield from outline(inner, indent + "  ")


def expressions(item):
    if isinstance(item, Expr):
        yield item
        item = item.args
    if isinstance(item, tuple):
        for inner in item:
            yield from expressions(inner)


def test_the_tree_of_every_statement(snapshot):
    assert "\n".join(line for statement in parse(Source(TEXT)) for line in outline(statement)) == snapshot


@given(specs())
def test_spans_nest(text):
    found = list(expressions(tuple(parse(Source(text)))))
    assert found
    for expr in found:
        assert all(expr.span.holds(span) for span in (expr.head, *(arg.span for arg in expr.args)))
