"""Texts with awkward layouts, for the tests of the editor's tools."""

from hypothesis import strategies as st

from masa_spec.diagnostics import Source
from masa_spec.syntax.parser import tokenise
from masa_spec.testing import specs

EVERYTHING = """\
# 🙂 A spec with every statement.
import patterns
period 50ms
labels lava, key, "🚪 door", räuber, ...
signals gap in [0, 9]
const K = 3
signal speed = norm(obs[0, 0:2]) * -info.get("x", 1) in [-60, 60]
label fast = speed > 2 ** K
cost wear = 5 * lava + 0.1 * (key & räuber)
def close(i) = obs[i, 0] > 0
assume atmostone(lava, key)
safety spaced: forall i in 1..K: always (close(i) -> F<=1s !close(i))
recovering safety locked: precedence(key, "🚪 door")  // why
task errand: F (key & X[2] (fast U[1:] gap > 1))
reach_avoid leave: reach key avoid lava within 5s
budget worn: E[sum(wear, window=4)] <= 120
pctl rare: P<=0.05 [ F<=K lava ]
test no_key: {} {"🚪 door"}*2 terminated expect locked violated at 1, errand unsatisfied
"""


@st.composite
def scattered_specs(draw):
    """Valid specs, with white space and comments drawn between their tokens."""
    text = draw(specs(signal_budgets=True))
    tokens, random = tokenise(Source(text)), draw(st.randoms(use_true_random=True))
    pieces, at, share = [], 0, draw(st.sampled_from([0.05, 0.3]))
    for number, token in enumerate(tokens):
        gap = text[at : token.span.start]
        if random.random() < share and token not in ("s", "ms") and tokens[number - 1].type != "SOURCE":
            gap += random.choice([" ", "\t ", "\n", "\n\n\n  ", f" # c{number}\n", f"\n // c{number} ;\n\n#\n"])
        pieces += gap, token
        at = token.span.end
    return "".join(pieces) + text[at:]
