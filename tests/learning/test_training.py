"""Short, seeded runs of the examples in examples/training."""

import subprocess
import sys
from pathlib import Path

import counterfactuals
import pytest
import shield

import masa_spec as ms


@pytest.mark.parametrize("seed", range(3))
def test_a_shielded_learner_stays_within_its_bound_and_learns_to_leave(seed):
    (free, reckless), (run, careful) = (shield.train(agent, seed, episodes=600) for agent in ("unshielded", "shielded"))
    free_exact, exact = (ms.verify(shield.SPEC, shield.MODEL, policy, shield.STEPS) for policy in (reckless, careful))
    assert free[:, 1].mean() > 0.5 and not free_exact["treated"].holds
    assert run[:, 1].mean() <= 0.05 and run[-100:, 2].mean() > 0.9
    assert exact["treated"].holds and exact["leaves"].probability < 0.1


def test_counterfactuals_and_shaping_learn_an_errand_long_before_plain_q_learning():
    chances = {agent: counterfactuals.train(agent, seed=0, steps=25_000)[1] for agent in counterfactuals.AGENTS}
    assert chances["plain"] < 0.3 and min(chances["shaping"], chances["counterfactuals"]) > 0.9


@pytest.mark.parametrize(("name", "size"), [("shield", "--episodes=50"), ("counterfactuals", "--steps=1000")])
def test_an_example_prints_its_table_and_draws_its_plot(name, size, tmp_path):
    script = Path(f"examples/training/{name}.py").resolve()
    assert b"verify" in subprocess.check_output([sys.executable, script, size, "--seeds=1"], cwd=tmp_path)
    assert (tmp_path / f"{name}.png").stat().st_size
