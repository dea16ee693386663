import gymnasium as gym
import pandas as pd
import pytest

import masa_spec as ms


def two_positions(episodes, failures):
    return {
        "episode": [i // 2 for i in range(2 * episodes)],
        "a": [i % 2 * (i < 2 * failures) for i in range(2 * episodes)],
    }


@pytest.mark.parametrize(
    ("claim", "episodes", "failures", "holds"),
    [
        ("pctl p: P>=0.999 [ G<=1 !a ]", 1, 0, None),
        ("pctl p: P>=0.9 [ G<=1 !a ]", 200, 2, True),
        ("pctl p: P<=0.1 [ F<=1 a ]", 200, 2, True),
        ("pctl p: P>=0.9 [ G<=1 !a ]", 200, 100, False),
        ("pctl p: P>=0.9 [ G !a ]", 200, 0, None),
        ("pctl p: P>=0.9 [ sum(a) <= 0 ]", 200, 2, True),
        ("budget p: E[sum(a)] <= 0.2", 1, 0, None),
        ("budget p: E[sum(a)] <= 0.2", 200, 2, True),
        ("budget p: E[sum(a)] <= 0.2", 200, 100, False),
        ("signal c = info.a  budget p: E[sum(c)] <= 0.2", 200, 0, None),
    ],
)
def test_bounds_are_decided_by_the_evidence(log, claim, episodes, failures, holds):
    assert log(f"labels a  {claim}", two_positions(episodes, failures))["p"].holds is holds


def test_a_log_of_evaluates_episodes_gives_its_intervals():
    spec = ms.compile("""label moved = obs > 3  label hole = obs == 5  label far = obs > 99
        pctl soon: P>=0.5 [ F<=4 moved ]
        pctl rarely: P<=0.2 [ F hole ]  pctl ask: P=? [ G !far ]  budget mean: E[sum(moved)] <= 3""")
    rows = []

    class Recorded(gym.Wrapper):
        def reset(self, **options):
            obs, info = self.env.reset(**options)
            rows.append({"is_first": True, "obs": obs, "terminated": False})
            return obs, info

        def step(self, action):
            result = self.env.step(action)
            rows.append({"is_first": False, "obs": result[0], "terminated": result[2]})
            return result

    played = ms.evaluate(spec, lambda: Recorded(gym.make("FrozenLake-v1", max_episode_steps=6)), episodes=80)
    logged = ms.run_log(spec, pd.DataFrame(rows))
    for name in spec.names:
        assert (logged[name].holds, logged[name].undecided) == (played[name].holds, played[name].undecided)
        assert logged[name].interval == pytest.approx(played[name].interval)
    assert "`far` never held in these episodes." in set(logged.notes) & set(played.notes)
    assert ms.run_log(spec, pd.DataFrame(rows), confidence=0.5)["soon"].interval[0] > logged["soon"].interval[0]
