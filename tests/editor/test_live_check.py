from editing import EVERYTHING
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_spec.diagnostics import Source
from masa_spec.editor.live_check import LiveCheck
from masa_spec.editor.workspace import Workspace
from masa_spec.lowering.statements import check

RULES = [
    f"safety p{i}: G ({atom} -> F<=K key)"
    for i, atom in enumerate(["lava", "fast", "close(1)", "wear > 1", "late"] * 2)
]
TESTS = [f"test t{i}: {{{label}}} expect p{i} satisfied" for i, label in enumerate(["key", "fast", "other", "lava"])]
LINES = [*EVERYTHING.splitlines()[:11], "def late = Y close(K)", *RULES, *EVERYTHING.splitlines()[11:], *TESTS]
SWAPS = [
    ("K = 3", "K = 0.5"),
    ("lava, key", "key"),
    ("Y close", "F close"),
    ("> 0", "+ 1"),
    ("period 50ms", ""),
    ("p3", "p4"),
    ("labels lava", "labels p6, lava"),
    ("import patterns", ""),
    ("key)", "key"),
    ("locked violated", "p7 violated"),
    ("label fast", "const fast"),
    ("close(i) =", "close(i, j) ="),
    ("\nsafety p5", "\nrecovering\nsafety p5"),
    (", ...", ","),
    ("{} ", '{"obs[1, 0] > 0"} '),
    ("period 50ms", "period 2s"),
    ("def late", "def lat"),
]


@settings(max_examples=30)
@given(st.data())
def test_it_gives_the_errors_of_the_whole_check(data):
    live, history = LiveCheck(), ["\n".join(LINES)]
    live(Source(history[0]), Workspace())
    for _ in range(4):
        text, kind = data.draw(st.sampled_from(history)), data.draw(st.integers(0, 3))
        if kind == 0:
            lines, places = text.split("\n"), st.integers(0, text.count("\n"))
            lines.insert(data.draw(places), lines.pop(data.draw(places)))
            text = "\n".join(lines)
        elif kind == 1:
            at = data.draw(st.integers(0, len(text)))
            text = text[:at] + text[at + data.draw(st.integers(1, 8)) :]
        else:
            text = text.replace(*data.draw(st.sampled_from(SWAPS)), 1)
        history.append(text)
        assert live(Source(text), Workspace()).errors == check(Source(text)).errors


def test_it_checks_only_what_an_edit_can_affect():
    live, text = (
        LiveCheck(),
        "labels a, b\nconst K = 1\n" + "".join(f"task t{i}: F<={i % 5 or 'K'} a\n" for i in range(100)),
    )
    skipped = []
    for old, new in [("", ""), ("t51: F", "t51: G"), ("a, b", "a, b, c"), ("K = 1", "K = 2"), ("a, b", "b")]:
        text = text.replace(old, new)
        errors = live(Source(text), Workspace()).errors
        skipped.append(live.skipped)
    assert skipped == [0, 97, 99, 79, 0]
    assert len(errors) == 100
