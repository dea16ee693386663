"""Holding a monitor that was coded by hand against the spec. Run it with `pytest`."""

import pytest
from hypothesis import given, settings

import masa_spec as ms
from masa_spec import testing

SPEC = ms.compile("labels bomb, medic  safety treated: always (bomb -> F<=20 medic)")


def is_violated(trace, restarts_the_clock=False):
    waited = None
    for labels in trace:
        if "medic" in labels:
            waited = None
        elif "bomb" in labels and (waited is None or restarts_the_clock):
            waited = 0
        elif waited is not None:
            waited += 1
        if waited == 20:
            return True
    return False


def test_the_monitor_agrees_with_the_spec():
    testing.check_monitor(is_violated, SPEC, "treated")


def test_a_planted_bug_is_caught():
    # A second bomb must not buy more time. Few random episodes would last long enough to show it.
    with pytest.raises(AssertionError, match="violates `treated`, but the monitor says not violated") as caught:
        testing.check_monitor(lambda trace: is_violated(trace, restarts_the_clock=True), SPEC, "treated")
    assert len(caught.value.trace) == 21


@settings(derandomize=True, deadline=None)
@given(testing.traces(SPEC, violating="treated"))
def test_every_violation_has_a_bomb(trace):
    assert is_violated(trace) and any("bomb" in labels for labels in trace)
