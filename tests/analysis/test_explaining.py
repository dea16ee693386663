"""Timelines and drawings."""

import json
import xml.etree.ElementTree as xml

import pytest
from helpers import run, spec_of

import masa_spec as ms


@pytest.mark.parametrize(
    ("statement", "trace", "cause"),
    [
        ("safety p: G !c & G (a -> F<=3 b)", "ab - a a - - -", (5, "G (a -> F[0:3] b)", 2)),
        ("safety p: G ((a -> X b) & (c -> O b))", "- c", (1, "G (c -> O b)", 1)),
        ("task p: G (a -> F b)", "a b a a", (3, "G (a -> F b)", 2)),
        ("task p: F a & F b", "a -", (1, "F b", None)),
        ("safety p: G (a -> X b) & G (b -> X c) & G !c", "- a -", (1, None, None)),
        ("budget p: sum(a) <= 1", "a - a", (2, None, None)),
    ],
)
def test_explain_finds_the_conjunct_and_the_trigger(statement, trace, cause):
    timeline = ms.explain(spec_of(statement), [set(x) - {"-"} for x in trace.split()])
    assert timeline.causes["p"][:3] == cause and "VIOLATED" in str(timeline)


def test_a_long_timeline_is_cut_down_to_what_matters():
    lines = str(ms.explain(spec_of("safety p: G (a -> F<=50 b)"), [set()] * 100 + [{"a"}] + [set()] * 100)).splitlines()
    assert len(lines) < 70 and "100  {a}     trigger" in lines and "150  {}      VIOLATED" in lines


def test_pictures_keep_names_as_text(tmp_path):
    name = "<b>$x_{$&"
    spec = ms.compile(f'labels "{name}" recovering safety "../p": G ("{name}" -> X !"{name}") task t: F "{name}"')
    for subject in (spec["t"].automaton, ms.explain(spec, [{name}] * 2)):
        assert xml.fromstring(subject._repr_svg_().encode()).tag.endswith("svg")
        assert any(name in text.get_text() for text in ms.draw(subject).axes[0].texts)
    (tmp_path / "s.masa").write_text(spec.module.source.text)
    assert run("draw", tmp_path / "s.masa", "-o", tmp_path / "out.png").exit_code == 0
    assert {path.name for path in tmp_path.glob("*.png")} == {"out-0.png", "out-t.png"}
    log = ["examples/bomb_and_medic.masa", "examples/bomb_and_medic.csv"]
    assert run("draw", *log, "-o", tmp_path / "line.svg").exit_code == 0 and (tmp_path / "line.svg").stat().st_size
    assert [run("explain", *log, "--const", "K=2", "--episode", e).exit_code for e in (1, 2, 3)] == [0, 1, 2]
    assert json.loads(run("explain", *log, "--json").stdout)["labels"][1] == ["bomb"]
