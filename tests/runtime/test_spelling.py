"""The one policy for a label that looks like another."""

import pytest
from helpers import Script

import masa_spec as ms


@pytest.mark.parametrize(("typo", "label"), [("bmob", "bomb"), ("blua", "blue"), ("kye", "key"), ("goals", "goal")])
def test_a_near_miss_under_an_open_spec_is_told(typo, label):
    spec = ms.compile(f"labels {typo}, ... safety p: never {typo}")
    with pytest.warns(ms.SpecWarning, match=f"`{label}` is a letter away from `{typo}`"):
        assert ms.evaluate(spec, lambda: Script([], [label]), episodes=2)["p"].holds is None


def test_a_near_miss_is_told_in_a_long_label():
    tail = "abc" * 100
    with pytest.warns(ms.SpecWarning, match="is a letter away"):
        ms.compile(f"labels bomb{tail}, ... safety p: never bomb{tail}").monitor().step({f"bmob{tail}"})


@pytest.mark.filterwarnings("error")
def test_labels_that_really_differ_pass_quietly():
    spec = ms.compile('labels room1, up, wall, "at(b)", ... safety p: never room1')
    assert spec.run([{"room2", "us", "ball", "at(c)", "rooms12"}])["p"].satisfied
