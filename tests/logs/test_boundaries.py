import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import run

import masa_spec as ms

GOAL = "labels goal  task p: F goal"
DEADLINE = "labels bomb, medic safety p: G (bomb -> F<=5 medic)"
FORMATS = pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])


def names_of(log, spec, rows, *name, **options):
    found = []
    log(spec, rows, *name, on_episodes=lambda names, _: found.extend(names), **options)
    return found


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ("done dones terminal Terminals terminated truncated timeout timeouts is_last is_terminal", [0, 1, 0, 1]),
        ("next.done next_done steps/is_last TimeLimit.truncated info.timeout episode_done", [0, 1, 0, 0]),
        ("is_first episode_starts", [1, 0, 1, 0]),
        ("episode trial_id Trajectory rollout_index trajectories traj_ids eps_id i_episode meta.episode", [4, 4, 5, 5]),
    ],
)
def test_what_splits_a_log(log, any_blocks, columns, values):
    for column in columns.split():
        report = log(GOAL, {"goal": [0, 1, 0, 0], column: values})
        assert (report.episodes, report["p"].failed) == (2, 1) and f"`{column}`" in report.notes[0]


@pytest.mark.parametrize("column", ["eps", "episode_reward", "charging_done", "obs.terminal", "trial_time"])
def test_what_does_not(log, column):
    report = log(GOAL, {"goal": [0, 1, 0, 0], column: [0, 1, 1, 0]})
    assert report.episodes == 1 and "read as one" in report.notes[0]


def test_a_declared_label_ends_no_episode(log):
    assert log("labels timeout budget p: sum(timeout) <= 1", {"timeout": [1, 0, 1]})["p"].failed == 1


@FORMATS
def test_every_way_of_splitting_counts(log, any_blocks, name):
    rows = {"goal": [0] * 5, "trial": [1, 1, 1, 2, 2], "episode": [0, 0, 0, 0, 1], "done": [0, 1, 0, 0, 0]}
    assert names_of(log, GOAL, rows, name) == ["0/1", "0/1#2", "0/2", "1/2"]


def test_lerobots_done_may_come_a_row_early(log, any_blocks):
    rows = {"bomb": [1, 0, 0, 1], "medic": [0, 0, 1, 0], "episode_index": [0, 0, 0, 1], "next.done": [0, 1, 1, 1]}
    report = log(DEADLINE, rows)
    assert (report.episodes, report["p"].failed, report["p"].first_failure) == (2, 1, ("1", 0))


@pytest.mark.parametrize(
    ("flags", "owed"),
    [({"is_last": 1}, 1), ({"next.done": 1}, 1), ({"dones": 1, "timeouts": 1}, 0), ({"timeout": 1}, 0)],
)
def test_which_endings_owe_deadlines(log, flags, owed):
    rows = {"bomb": [1, 0], "medic": [0, 1]} | {flag: [1, 0] for flag in flags}
    assert log(DEADLINE, rows)["p"].failed == owed


def test_any_column_can_name_episodes(log, tmp_path):
    rows = {"goal": [0, 1, 0, 0], "sortie": ["dawn", "dawn", "dusk", "dusk"], "trial": [0, 1, 2, 3]}
    assert names_of(log, GOAL, rows, episode_column="Sortie") == ["dawn", "dusk"]
    with pytest.raises(ms.LabelError, match="no column `flight`"):
        log(GOAL, rows, episode_column="flight")
    (tmp_path / "p.masa").write_text(GOAL)
    result = run("run", tmp_path / "p.masa", tmp_path / "log.csv", "--episode-column", "sortie", "--json")
    assert len(json.loads(result.stdout)["episodes"]) == 2 and "`sortie` changes" in result.stderr


@FORMATS
@pytest.mark.parametrize("column", ["step", "t", "Time (s)", "timestamp_us", "frame_index", "timestep", ""])
def test_a_counter_or_clock_that_goes_back(log, any_blocks, name, column):
    rows = {column: [0, 1, 0, 1] if column == "step" else [0.5, 1, 0.5, 1], "goal": [0, 1, 0, 0]}
    assert log(GOAL, rows | {"episode": [0, 0, 1, 1]}, name).episodes == 2
    with pytest.raises(ms.LabelError, match=r"goes back .*line [34]"):
        log(GOAL, rows, name)


def test_a_temperature_is_no_clock(log):
    assert log("safety p: always (info.T < 30)", {"T": [20, 25, 21]}).holds


def test_long_numbers_never_merge_episodes(log):
    rows = {"goal": [1, 0], "episode": [2**64 + 1, 2**64 + 2]}
    assert log(GOAL, rows).episodes == 2
    with pytest.raises(ms.LabelError, match="from no other"):
        ms.run_log(ms.compile(GOAL), pd.DataFrame(rows).astype(float))


def test_cartpoles_in_a_table_of_transitions(tmp_path, monkeypatch):
    monkeypatch.setattr("masa_spec.logs.formats._ROWS", 7)
    spec = ms.compile("""safety up: always (abs(obs[2]) < 0.2095)  budget pushes: sum(action == 1 & obs[1] > 0) <= 5
        signal r = reward  budget paid: sum(r) <= 15  safety smooth: always (norm(obs - prev(obs)) < 0.38)""")
    env, rng, rows, summaries = ms.attach(gym.make("CartPole-v1"), spec), np.random.default_rng(0), [], []
    for seed in range(20):
        obs, info = env.reset(seed=seed)
        while "episode_spec" not in info:
            after, reward, terminated, _, info = env.step(action := int(rng.integers(2)))
            rows.append({"obs": obs, "action": action, "reward": reward, "next_obs": after, "done": terminated})
            obs = after
        summaries.append(info["episode_spec"])
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "log.csv")
    names = {"observations": "obs", "actions": "action", "rewards": "reward", "next_observations": "next_obs"}
    np.savez(tmp_path / "log.npz", terminals=frame.done, **{new: np.stack(frame[old]) for new, old in names.items()})
    for source in (frame, tmp_path / "log.csv", tmp_path / "log.npz"):
        report = ms.run_log(spec, source)
        assert (report["up"].failed, report.positions) == (20, len(rows) + 20)
        for name in spec.names:
            assert report[name].mean_cost == pytest.approx(np.mean([own[name]["cum_cost"] for own in summaries]))
            assert report[name].first_failure.position == next(
                own[name]["violated_at"] for own in summaries if not own[name]["satisfied"]
            )


STEPS = {"obs": [0, 1, 2], "next_obs": [1, 2, 3]}


@FORMATS
def test_other_columns_of_transitions_belong_to_the_result(log, any_blocks, name):
    spec = "labels a, b  safety a_: never a  safety b_: never b  safety c: never (info.v < 5)"
    report = log(spec, STEPS | {"a": [1, 0, 0], "b": [1, 0, 0], "next_b": [0, 0, 0], "v": [9, 9, 1]}, name)
    assert [result.first_failure.position for result in report.values()] == [1, 0, 3]


@pytest.mark.parametrize(
    ("spec", "rows", "words"),
    [
        ("safety p: never (obs > 5)", STEPS | {"obs": [0, 1, 0]}, r"line 4\) is not what the row above led to"),
        ("safety p: never (obs[1] > 5)", {"obs_0": [0], "obs_1": [0], "next_obs_0": [0]}, r"no column `next_obs\[1\]`"),
        ("labels ok  safety p: always ok", STEPS | {"ok": [1, 1, 1]}, "labels only after each step"),
        ("labels wet  task p: F !wet", STEPS | {"wet": [1, 1, 1]}, "labels only after each step"),
    ],
)
def test_transitions_that_lack_something(log, any_blocks, spec, rows, words):
    with pytest.raises(ms.LabelError, match=words):
        log(spec, rows)


@pytest.mark.parametrize("column", ["t", "global_step", "time", "frame"])
def test_rows_that_take_turns_are_no_episode(log, any_blocks, column):
    rows = {"goal": [0, 1, 0, 0], column: [0, 0, 8, 8]}
    with pytest.raises(ms.LabelError, match=rf"`{column}` repeats .*line 3"):
        log(GOAL, rows)
    assert log(GOAL, rows | {"step": [0, 1, 2, 3]}).episodes == 1
    assert log(GOAL, rows | {"episode": [0, 0, 1, 1]}).episodes == 2


@pytest.mark.parametrize(
    ("column", "last", "message"), [("step", 0, "goes back"), ("step", 5, "step 5 follows step 1"), ("time", 40, "gap")]
)
def test_blank_cells_hide_no_break(log, any_blocks, column, last, message):
    rows = {"bomb": [0] * 5, "medic": [0] * 5}
    assert log(DEADLINE, rows | {column: [0, 1, None, None, 4]}).positions == 5
    with pytest.raises(ms.LabelError, match=message):
        log(DEADLINE, rows | {column: [0, 1, None, None, last]})


def test_unnamed_indices_of_pandas_are_checked():
    episode = pd.DataFrame({"bomb": [0] * 4, "medic": 0})
    with pytest.raises(ms.LabelError, match="goes back"):
        ms.run_log(ms.compile(DEADLINE), pd.concat([episode, episode], keys=["a", "b"]))
    dated = episode.assign(episode=0).set_axis(pd.to_datetime([0, 1, 2, 60], unit="s"))
    with pytest.raises(ms.LabelError, match="gap of 58"):
        ms.run_log(ms.compile(DEADLINE), dated)


@pytest.mark.parametrize(
    ("reading", "now", "after"),
    [
        ("obs", "obs", "next_observation"),
        ("obs[0]", "obs_0", "next_state_0"),
        ("obs[0]", "obs_0", "obs_0_next"),
        ("info.x", "x", "next_x"),
    ],
)
def test_transitions_under_other_names_keep_their_last_state(log, reading, now, after):
    spec = f"safety p: always ({reading} < 9)"
    report = log(spec, {now: [0, 1, 2], after: [1, 2, 10]})
    assert (report.positions, report["p"].failed) == (4, 1)
    with pytest.raises(ms.LabelError, match="not what the row above led to"):
        log(spec, {now: [0, 10, 2], after: [1, 2, 3]})
