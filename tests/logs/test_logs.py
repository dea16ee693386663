import json
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from comparing import MIXED, assert_row, feasible
from helpers import run, spec_of

import masa_spec as ms
from masa_spec.logs import formats

SPEC = """labels bomb, "first aid"  label fast = info.speed > 1.5  signal push = action
    safety treated: G (bomb -> X "first aid")  budget speeding: sum(fast) <= 1  budget work: E[sum(push)] <= 1.5"""
CSV = "episode,bomb,first aid,speed,action\n7,true,false,,\n7,false,false,1.75,1\n8,false,false,2.5,\n8,true,true,2,2\n"
RECORDS = [
    {"episode": 7, "labels": ["bomb"]},
    {"episode": 7, "labels": [], "speed": 1.75, "action": 1},
    {"episode": 8, "labels": ["fast"], "info": {"speed": 2.5}},
    {"episode": 8, "labels": {"bomb": True, "first aid": 1}, "speed": 2, "action": 2},
]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
GOOD, ONCE = (
    {"satisfied": True, "verdict": "SATISFIED", "violated_at": None},
    {"satisfied": False, "verdict": "VIOLATED"},
)
EXPECTED = [
    {
        "treated": ONCE | {"cum_cost": 1, "violated_at": 1},
        "speeding": GOOD | {"cum_cost": 1},
        "work": GOOD | {"cum_cost": 1},
    },
    {
        "treated": GOOD | {"cum_cost": 0},
        "speeding": ONCE | {"cum_cost": 2, "violated_at": 1},
        "work": GOOD | {"cum_cost": 2},
    },
]


@pytest.fixture
def check(tmp_path):
    def check(text, *options, spec=SPEC, name="log"):
        (tmp_path / "spec.masa").write_text(spec)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return run("run", tmp_path / "spec.masa", tmp_path / name, *options)

    return check


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r").rstrip(),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.upper().replace("T A", "T_A").replace("EPISODE", "Episode ID"),
        CSV.replace("true", "1.0").replace("false", "0").replace("\n7", "\n7.0", 1),
        CSV.replace("\n", "\n\n,,,,\n  \n"),
        "Run 3, with a bomb\nsep=,\n\n" + CSV,
        "".join(
            ",".join(f'"{cell}"' for cell in [*line.split(","), "a,\nnote"[: 9 * bool(i)]]) + "\n"
            for i, line in enumerate(CSV.splitlines())
        ),
        ("Essai n°3\n" + CSV).encode("latin-1"),
        JSONL,
        "\ufeff\n" + JSONL.replace("\n", "\r\n \r\n").replace("episode", "Episode"),
    ],
)
def test_logs_as_people_save_them(check, text):
    result = check(text, "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (1, {"episodes": EXPECTED})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1: the log is empty"),
        (CSV.splitlines()[0], "line 2: the log is empty"),
        (CSV.splitlines()[0] + "\n\n,,,,\n", "the log is empty"),
        (CSV.replace("bomb", "bombs"), "line 1: there is no column `bomb` for the label `bomb`; is it `bombs`?"),
        (CSV.replace("speed", "v"), "no column `speed` for label `fast`"),
        (CSV.replace("action", "speed"), "all fit"),
        ("title\n\n" + CSV.replace("8,true", "\n8,maybe"), "line 8), which is not true or false"),
        (CSV.replace("8,true", "8,2"), "has `2`"),
        (CSV.replace("8,true", "8,"), "a blank cell"),
        (CSV.replace("1.75", ""), "`speed` is blank or NaN"),
        (CSV.replace("1.75", "nan"), "line 3"),
        (CSV.replace("1.75", "quick"), "not a number"),
        (CSV.replace("1.75", '"1,750"').replace("2.5", "2"), "ambiguous"),
        (CSV.replace(",2,2", ",2"), "line 5: this row has 4 cells"),
        (CSV.replace("8,true", "7,true"), "episode 7 comes back"),
        (CSV.replace("8,true", ",true"), "episode is blank"),
        (CSV.encode("utf-16"), "UTF-8"),
        (JSONL.replace('["bomb"]', '["bmob"]'), "not declared"),
        (JSONL.replace('["bomb"]', '"bomb"'), "bare string"),
        (JSONL.replace('"labels": []', '"tags": []'), "no `labels`"),
        (JSONL.replace('"labels": [], ', '"labels": [], "bomb": true, '), "belong under `labels`"),
        (CSV.replace("\n7,false", "\nNaN,false"), "the episode is NaN"),
        (CSV.replace("\n7,false", "\n#REF!,false"), "the episode is #REF!"),
        (CSV.replace("\n7,false", "\nabout 7,false"), "one is no number"),
        (CSV.replace("\n", ",\n").replace("1,\n", '1,"oops\n'), "is not closed ("),
        *[
            ("step,bomb,first aid,speed,action\n" + "".join(f"{step},0,0,1,1\n" for step in steps), words)
            for steps, words in (((1, 2, 0), "the step goes back"), ((0, 9), "9 follows step 0"), ((0, 0), "repeated"))
        ],
        (
            "".join(json.dumps(RECORDS[1] | {"step": step, "action": 0}) + "\n" for step in (0, 1, 3)),
            "3 follows step 1",
        ),
        (CSV.replace("episode", "done").replace("7,", "0,").replace("8,", "1,"), "first row has `action`"),
        (CSV.replace("episode,", "").replace("7,", "").replace("8,", "") + "\n" + CSV, "line 7: this row has 5 cells"),
        (JSONL.replace('"speed": 1.75, ', ""), "line 2"),
        (JSONL.replace('"episode": 8, ', ""), "some do not"),
        *[
            (JSONL.replace('["bomb"]', f'["bomb"], {ending}'), "first row has `action`")
            for ending in ('"done": true', '"done": 1', '"Done": true', '"TRUNCATED": "True"')
        ],
        ("".join(json.dumps(RECORDS[1] | {"Step": step, "action": 0}) + "\n" for step in (0.0, 1.0, 0.0)), "goes back"),
        (JSONL.replace('"labels": [], ', '"labels": [], "bomb": 1, '), "belong under `labels`"),
        (JSONL.replace('["bomb"]', '["bomb"], "action": 9'), "first row has `action`"),
        (CSV.replace("false,,", "false,,9"), "first row has `action`"),
        (CSV.replace("episode", "done").replace("7,", "FALSCH,").replace("8,", "WAHR,"), "add an `episode`"),
        (CSV.replace(",", ";").replace("1.75", "1.750").replace("2.5", "2"), "ambiguous"),
        (JSONL.replace('["bomb"]', '["bom\u200bb"]'), "invisible"),
        (JSONL[:-9], "not one line of JSON"),
    ],
)
def test_bad_logs(check, text, words):
    result = check(text, "--json")
    assert (result.exit_code, result.stdout) == (2, "") and words in result.stderr


@pytest.mark.parametrize(
    ("spec", "log", "status", "words"),
    [
        ("label f = action > 1", "action,reward\n,\n5,0\n", 2, "first row has `action`"),
        ("label f = action > reward", "action,reward\n,\n0,0\n5,0\n", 2, "only blank cells"),
        ("label f = action > reward", "step,action,reward\n0,,\n,,\n1,5,0\n", 1, ""),
        ("label f = info.speed > 1", 'speed\n0\n""\n0\n', 2, "only blank cells"),
        ('label f = info.get("speed", 0) > 1', '{"Speed": 5}\n', 1, ""),
        ('label f = info.get("dégât", 0) > 1', '{"Info": {"de\u0301ga\u0302t": 5}}\n', 1, ""),
        ('label f = info.get("speed", 0) > 1', "t,speed (m/s)\n0,5\n", 2, "is it `speed (m/s)`?"),
        ('label f = info.get("dégât", 0) > 1', "t,dégât\n0,5\n".encode("cp1252"), 2, "not UTF-8"),
        ('label f = info.get("ack", 0) < 1', "ack\n1\n\n1\n", 2, "line 3: this row has only blank cells"),
        ('label f = info.get("t", 9) > 5', '{"t": 0, "T": 0}\n{"T": 0}\n', 1, ""),
        ("label f = info.v > 1", '{"v": 0, "step": "1"}\n{"v": 0, "step": "0"}\n', 2, "the step goes back"),
        ("label f = info.v > 1", '{"v": 0, "done": "oui"}\n', 2, "add an `episode`"),
        ("labels f", '{"labels": ["f"], "f": 1, "timestep": 0.02}\n' * 2, 1, ""),
        ("labels f", '["f"],["f"]\n["f"\n"f"]\n', 2, "not one line of JSON"),
        ("labels f", "ep,episode_nr,f\n1,7,0\n2,7,0\n1,7,0\n", 2, "episode 1/7 comes back"),
        ("labels bomb, ... def f = bomb", '["bumb"]\n', 2, "undeclared `bumb` did"),
        ("labels bomb, ... def f = bomb", '["bombs"]\n', 2, "`bomb` never held, and undeclared `bombs` did"),
        ("labels café def f = café", '["cafe\u0301"]\n', 2, "Unicode form of its accents"),
    ],
)
def test_a_log_never_hides_a_violation(check, spec, log, status, words):
    result = check(log, spec=f"{spec}  safety p: never f")
    assert result.exit_code == status and words in result.stderr


def test_a_few_episodes_decide_only_what_they_refute(check):
    spec = "labels a  pctl some: P>=0.5 [ G !a ]  pctl all: P>=1 [ G !a ]"
    result = check("episode,a\n1,0\n2,1\n3,0\n", spec=spec)
    some, every = result.stdout.splitlines()[1:3]
    assert result.exit_code == 1 and "not enough evidence" in some and every.split()[4] == "false"


def test_a_column_is_never_taken_for_another_item(check):
    log = "obs_1,obs_1_2\n5,5\n"
    for reading, words in (("obs[-1]", "no column"), ("obs[12]", "no column"), ("norm(obs)", "no column")):
        assert words in check(log, spec=f"label f = {reading} > 1 safety p: never f").stderr
    assert check(log, spec="label f = obs[1][2] > 1 safety p: never f").exit_code == 1


def test_the_table_and_the_exit_status(check):
    lines = [line.split() for line in check(CSV).stdout.splitlines()]
    assert lines[1] == ["treated", "safety", "1", "0.5", "false", "episode", "7,", "position", "1"]
    spec, lists = "labels a, b assume atmostone(a, b) const K = 0.1 budget p: sum(0.1 * a) <= K", '["a"]\n[]\n'
    assert [check(lists, "--const", f"K={k}", spec=spec).exit_code for k in (0.1, 0.09)] == [0, 1]
    assert "line 3" in check("a,b\n1,0\n1,1\n", spec=spec).stderr


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_episodes_run_across_chunks(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(formats, "_BLOCK", 64)
    spec, rng, path = spec_of(MIXED), np.random.default_rng(0), tmp_path / f"log.{suffix}"
    episodes = [[feasible(spec)[i] for i in rng.integers(7, size=size)] for size in rng.choice([1, 2, 8, 30], 40)]
    rows = [(e, labels) for e, episode in enumerate(episodes) for labels in episode]
    as_csv = ["episode,a,b,c", *(f"{e}," + ",".join(str(int(x in labels)) for x in "abc") for e, labels in rows)]
    path.write_text(
        "\n".join(as_csv if suffix == "csv" else [json.dumps({"episode": e, "labels": [*x]}) for e, x in rows])
    )
    seen = []

    def compare(names, fields):
        seen.append(names)
        for row, name in enumerate(names):
            assert_row(fields, row, spec.run(episodes[int(name)]))

    report = ms.run_log(spec, path, on_episodes=compare)
    assert len(seen) > 10 and (report.episodes, report.positions, sum(map(len, seen))) == (40, len(rows), 40)
    assert report["s"].failed == sum(not spec.run(episode)["s"].satisfied for episode in episodes)


@pytest.mark.filterwarnings("ignore")
def test_a_minari_dataset(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    spec = ms.compile("""labels left  label push = action == 1  label down = terminated & reward > 0
        safety s: G (left -> F<=3 push)  task t: F down  budget b: sum(push) <= 9""")
    label_fn = lambda obs: {"left"} if obs[0] < 0 else set()  # noqa: E731
    collector = minari.DataCollector(gym.make("CartPole-v1"))
    env, rng, summaries = ms.attach(collector, spec, label_fn), np.random.default_rng(0), []
    for seed in range(6):
        info = env.reset(seed=seed)[1]
        while "episode_spec" not in info:
            info = env.step(rng.integers(2))[4]
        summaries.append(info["episode_spec"])
    report = ms.run_log(spec, collector.create_dataset("test/cartpole-v0"), label_fn=label_fn)
    for name in spec.names:
        assert report[name].failed == sum(not summary[name]["satisfied"] for summary in summaries)
        assert report[name].mean_cost == pytest.approx(np.mean([summary[name]["cum_cost"] for summary in summaries]))
    assert 0 < report["b"].failed < 6


def test_a_datasets_tuple_observation_is_read_position_by_position():
    episode = SimpleNamespace(
        observations=(np.array([0, 4, 0]), np.array([1, 4, 0]), np.array([5, 0, 0])), infos={},
        actions=[0, 0], rewards=[0.0, 0.0], terminations=[False, True], truncations=[False, False],
    )  # fmt: skip
    report = ms.run_log(ms.compile("label heavy = sum(obs) > 6 safety p: never heavy"), [episode])
    assert report["p"].first_failure.position == 1


DEADLINE = "labels bomb, medic safety p: G (bomb -> F<=5 medic)"


def ending_in(tmp_path, suffix, heading, first, last):
    path = tmp_path / f"log.{suffix}"
    records = ({"episode": 1, "labels": ["bomb"], heading: value} for value in (first, last))
    rows = f"episode,bomb,medic,{heading}\n1,1,0,{first}\n1,1,0,{last}\n"
    path.write_text(rows if suffix == "csv" else "\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_unreadable_ending_does_not_excuse_a_deadline(tmp_path, suffix):
    path = ending_in(tmp_path, suffix, "terminated", "tensor(False)", "tensor(True)")
    with pytest.raises(ms.LabelError, match=r"line [12].*owes its deadlines"):
        ms.run_log(ms.compile(DEADLINE), path)
    assert ms.run_log(ms.compile("labels bomb, medic safety p: never medic"), path).holds


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("heading", "holds"), [("terminals", False), ("is_terminal", False), ("dones", False), ("timeouts", True)]
)
def test_endings_as_datasets_name_them(tmp_path, suffix, heading, holds):
    assert ms.run_log(ms.compile(DEADLINE), ending_in(tmp_path, suffix, heading, 0, 1)).holds is holds
