import json
import subprocess
import sys

import pytest
from helpers import run

GRID = ["--env", "colour_grid_world", "--episodes", "20", "--max-steps", "20"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "rule.masa").write_text('labels blue, ... const K = 9 safety "[red]x": G<=K !blue')
    (tmp_path / "typo.masa").write_text("labels bleu\nsafety p: never bleu")
    (tmp_path / "broken.masa").write_text("labels blue\nsafety p: never bleu")
    (tmp_path / "agent_under_test.py").write_text(
        "def up(obs): print('thinking'); return 3\ndef down(obs): return 2\n"
        "def bare(obs): return 'blue'\ndef crash(obs): return 1 / 0\n"
        "def grid(): import masa_spec; return masa_spec.envs.make('colour_grid_world')\n"
    )
    return tmp_path


def test_check(folder):
    result = run("check", "rule.masa", "--const", "K=3")
    assert (result.exit_code, result.stdout.splitlines()[1].split()) == (0, ["[red]x", "safety", "6", "states"])
    assert json.loads(run("check", "rule.masa", "--json").stdout)["properties"]["[red]x"]["states"] == [12]


def test_eval(folder):
    result = run("eval", "rule.masa", *GRID, "--policy", "agent_under_test:up", "--json")
    assert (result.exit_code, json.loads(result.stdout)["properties"]["[red]x"]["satisfied_share"]) == (0, 1)
    result = run("eval", "rule.masa", *GRID, "--policy", "agent_under_test.py:down")
    assert result.exit_code == 1 and "false" in result.stdout and "[red]x" in result.stdout


def test_eval_of_an_agent_and_a_factory_in_one_file(folder):
    (folder / "project").mkdir()
    (folder / "project/sibling_under_test.py").write_text("UP = 3")
    (folder / "project/trained.py").write_text("""
import gymnasium as gym, numpy as np, masa_spec as ms
from sibling_under_test import UP
print("loading")
def make_env(): return ms.envs.make("colour_grid_world", max_episode_steps=7)
class Agent:
    observation_space = gym.spaces.Discrete(81 * 12)
    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        return np.full(4, UP if deterministic else 2), None
agent = Agent()
""")
    command = ["eval", "rule.masa", "--env", "project/trained.py:make_env", "--policy", "project/trained.py:agent"]
    command += ["--episodes", "9", "--num-envs", "4", "--json"]
    result = run(*command)
    assert result.exit_code == 2 and "--obs-type discrete" in result.stderr
    result = run(*command, "--obs-type", "discrete", "--html", "out.html")
    assert (result.exit_code, result.stderr) == (0, "loading\n")
    assert [record["length"] for record in json.loads(result.stdout)["records"]] == [7] * 9
    assert "project/trained.py:agent" in (folder / "out.html").read_text(encoding="utf-8")
    assert run(*command, "--obs-type", "discrete", "--stochastic").exit_code == 1


@pytest.mark.parametrize("env", ["masa_spec.envs:masa_spec/ColourGridWorld-v0", "agent_under_test:grid"])
def test_eval_takes_a_modules_id_or_factory(folder, env):
    assert json.loads(run("eval", "rule.masa", *GRID, "--env", env, "--json").stdout)["episodes"] == 20


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["check", "nowhere.masa"], "no spec file"),
        (["explain", "."], "directory"),
        (["check", "broken.masa"], "broken.masa:2:17"),
        (["check", "rule.masa", "--const", "K"], "NAME=NUMBER"),
        (["check", "rule.masa", "--const", "Q=1"], "const Q"),
        (["eval", "typo.masa", *GRID], "not declared"),
        (["eval", "rule.masa", "--env", "CartPole-v1"], "nothing supplies"),
        (["eval", "rule.masa", "--env", "CartPol-v1"], "did you mean `CartPole-v1`"),
        (["eval", "rule.masa", *GRID, "--labels", "agent_under_test:bare"], "bare string"),
        (["eval", "rule.masa", *GRID, "--policy", "agent_under_test:crash"], "ZeroDivisionError"),
        (["eval", "rule.masa", *GRID, "--policy", "agent_under_test:gone"], "cannot be loaded"),
        (["eval", "rule.masa", *GRID, "--policy", "agent_under_test"], "module:function"),
        (["eval", "rule.masa", *GRID, "--policy", "agent.zip"], "PPO.load"),
        (["eval", "rule.masa", "--env", "agent_under_test.py"], "agent_under_test.py:make_env"),
        (["eval", "rule.masa", *GRID, "--html", "nowhere/report.html"], "cannot be written"),
        (["eval", "rule.masa", *GRID, "--html", "rule.masa"], "a source file"),
        (["eval", "rule.masa", *GRID, "--confidence", "99"], "between 0 and 1"),
        (["eval", "rule.masa", *GRID, "--episode", "3"], "--episode"),
    ],
)
def test_bad_input_is_status_2_with_a_message(folder, args, words):
    result = run(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr and "Traceback" not in result.stderr


def test_failing_test_statements(tmp_path):
    path = tmp_path / "rule.masa"
    path.write_text("""labels a, b assume atmostone(a, b) safety p: never a
        test good: {} {a} expect p violated at 1, p unsatisfied  test late: {}*2 {a} expect p violated at 1
        test wrong: {b} expect p violated  test safe: {a} expect p satisfied
        test infeasible: {a, b} expect p violated""")
    result = run("test", path, "--json")
    assert [test["passed"] for test in json.loads(result.stdout)["tests"].values()] == [True] + [False] * 4
    assert result.exit_code == 1 and "expected p violated at 1, but it is violated at 2" in run("test", path).stdout
    command = [sys.executable, "-m", "pytest", "-q", "-p", "masa_spec.testing.plugin"]
    assert "4 failed, 1 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert run("test", "examples/tour.masa").exit_code == 1


def test_check_warns_and_can_be_strict(tmp_path):
    (path := tmp_path / "s.masa").write_text("labels a task t: G F a")
    assert [run("check", path, *strict).exit_code for strict in ([], ["--strict"])] == [0, 1]
    assert run("check", path).output.count("warning[last-step-only]") == 1
