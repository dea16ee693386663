"""Periods and durations."""

import gymnasium as gym
import pytest
from helpers import Clock

import masa_spec as ms


@pytest.mark.parametrize(
    ("timed", "counted"),
    [
        ("task p: F[0.1s:0.5s] a", "task p: F[13:62] a"),
        ("task p: F<=80ms a", "task p: F<=10 a"),
        ("task p: F<80ms a", "task p: F<10 a"),
        ("task p: F<81ms a", "task p: F<=10 a"),
        ("task p: X[0.016s] a", "task p: X[2] a"),
        ("task p: F[0.01min:] a", "task p: F[75:] a"),
        ("const T = 40ms  def soon(t) = F<=(2 * t + 8ms) a  task p: soon(T)", "task p: F<=11 a"),
        ("task p: F<=(min(1s, 30ms)) a", "task p: F<=3 a"),
        ("task p: F<=(1s / 0.5s) a", "task p: F<=2 a"),
        ("import patterns  task p: existence_within(a, 20ms)", "task p: F<=2 a"),
        ("reach_avoid p: reach a within 0.1s", "reach_avoid p: reach a within 12"),
        ("budget p: sum(a, window=80ms) <= 20ms", "budget p: sum(a, window=10) <= 2.5"),
        ("budget p: sum(a, window=81ms) <= 1", "budget p: sum(a, window=11) <= 1"),
        ("budget p: sum(period * a) <= 1", "budget p: sum(0.008 * a) <= 1"),
    ],
)
def test_a_duration_is_its_number_of_steps(timed, counted):
    assert ms.compile(f"labels a  period 8ms  {timed}").fingerprint == ms.compile(f"labels a  {counted}").fingerprint


def test_overriding_a_duration():
    text = "labels a  period 0.5 s  const T = 1s  task p: F<=T a"
    assert ms.compile(text, consts={"T": "2s"}).fingerprint == ms.compile("labels a  task p: F<=4 a").fingerprint
    with pytest.raises(ms.SpecError, match="steps or seconds"):
        ms.compile(text, consts={"T": 2})


class Timed(Clock):
    dt = 0.05


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.wrappers.TimeLimit(Timed(), 5),
        lambda: gym.vector.SyncVectorEnv([Clock, Timed]),
        lambda: gym.vector.AsyncVectorEnv([Timed]),
    ],
)
def test_attach_checks_the_environments_dt(make):
    env = make()
    with pytest.raises(ms.UsageError, match="period 50ms"):
        ms.attach(env, ms.compile("period 8ms  safety p: never (obs[0] > 3)"))
    ms.attach(env, ms.compile("period 0.05s  safety p: never (obs[0] > 3)")).close()
