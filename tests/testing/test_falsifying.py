"""`falsify` finds violations, and they replay."""

import gymnasium as gym
import pytest
from helpers import Buttons, Script, spec_of

import masa_spec as ms
from masa_spec import testing


def test_falsify_follows_the_automaton_to_a_combination():
    code = "abcbbacabccbaabcacbb"
    pressed = " & ".join(f"X[{i}] {x}" for i, x in enumerate(code))
    spec = spec_of(f"assume atmostone(a, b, c) safety p: never ({pressed})")
    assert "".join("abc"[action] for action in testing.falsify(Buttons, spec, max_steps=60).actions) == code
    assert testing.falsify(Buttons(), spec, max_steps=19, effort=3000) is None


@pytest.mark.parametrize(
    ("env", "text"),
    [
        ("CartPole-v1", "label far = obs[0] > 0.5 safety p: never far"),
        ("masa_spec/ContCartPole-v0", "signal e = sum(action * action) budget p: sum(e, window=5) <= 4.5"),
        ("masa_spec/ColourBombGridWorld-v0", "labels bomb, green, ... safety p: G (green -> G !bomb)"),
    ],
)
def test_a_counterexample_replays(env, text):
    found = testing.falsify(env, ms.compile(text))
    replay = ms.attach(gym.make(env), ms.compile(text))
    replay.reset(seed=found.seed)
    assert [replay.step(action)[4]["violated"] for action in found.actions] == [False] * (len(found.actions) - 1) + [
        True
    ]


def test_falsify_notices_an_environment_that_ignores_its_seed():
    episodes = iter([Script("", "a")] + [Script("", "")] * 9)

    class Fickle(Script):
        def reset(self, **options):
            self.labels = next(episodes).labels
            return super().reset(**options)

    with pytest.raises(ms.UsageError, match="does not follow its seed"):
        testing.falsify(Fickle(), spec_of("safety p: never a"))


def test_falsify_takes_max_steps_as_a_time_limit_but_prefers_a_violation_that_needs_none():
    text = "labels goal, blue, ... task t: F goal "
    found = testing.falsify("colour_grid_world", ms.compile(text), max_steps=3, effort=100)
    assert (found.cut, found.violated, len(found.actions)) == (True, ("t",), 3)
    found = testing.falsify("colour_grid_world", ms.compile(text + "safety s: never blue"), max_steps=6)
    assert (found.cut, found.violated) == (False, ("s",))


@pytest.mark.parametrize("typo", ["bleu", "bluee", "ble"])
def test_a_typo_under_an_open_vocabulary_does_not_pass(typo):
    spec = ms.compile(f"labels {typo}, ... safety p: never {typo} test t: {{blue}} expect p satisfied")
    with pytest.raises(ms.LabelError, match="undeclared `blue` did"):
        testing.falsify("colour_grid_world", spec, effort=3000)
    assert f"`{typo}` never held" in testing.run_tests(spec)["t"]


def test_other_labels_still_pass_an_open_vocabulary():
    spec = ms.compile("labels door1, wall, ... safety p: never door1 test t: {door12, door2, ball} expect p satisfied")
    assert testing.run_tests(spec) == {"t": ""}
