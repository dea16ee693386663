import numpy as np
import pandas as pd
import pytest
from comparing import assert_row
from helpers import run

import masa_spec as ms

ANSWERED = "labels req, ack  safety p: always (req -> F<={} ack)"
ASKED = {"req": [0, 1, 0, 0], "ack": [0, 0, 0, 1]}
FAST = "period 100ms  safety p: never (info.speed > 2)"


@pytest.mark.parametrize(
    "times",
    [
        [0, 1, 39, 40],
        [0, 0.1, 0.3, 0.4],
        [f"2024-03-01T10:00:{s:02}Z" for s in (0, 1, 39, 40)],
        [f"10:00:{s:02}.5" for s in (0, 1, 39, 40)],
    ],
)
def test_gaps_are_an_error_where_steps_are_counted(log, any_blocks, times):
    counting = (
        "safety p: G (req -> X ack)",
        "budget p: sum(req) <= 1",
        "signal c = info.req budget p: sum(c, window=2) <= 1",
    )
    for spec in (ANSWERED.format(5), *(f"labels req, ack {own}" for own in counting)):
        with pytest.raises(ms.LabelError, match=r"`timestamp` has a gap of .*line 4"):
            log(spec, {"timestamp": times} | ASKED)
    for own in (
        "safety p: never (req & ack)",
        "task p: F ack",
        "signal c = info.req budget p: sum(c) <= 1",
        "budget p: max(req) <= 1",
    ):
        assert log(f"labels req, ack {own}", {"timestamp": times} | ASKED).holds


def test_jitter_and_pauses_between_episodes_are_no_gaps(log):
    assert log(ANSWERED.format(5), {"time": [0, 0.11, 0.19, 0.31]} | ASKED).holds
    assert log(ANSWERED.format(5), {"time": [0, 1, 39, 40], "episode": [0, 0, 1, 1]} | ASKED).holds


def test_rows_must_be_a_period_apart(log):
    spec = "period 20ms " + ANSWERED.format("0.1s")
    assert log(spec, {"time": [0, 0.02, 0.04, 0.06]} | ASKED).holds
    assert log(spec, {"timestamp": [0, 20_000, 40_000, 60_000], "t": range(4)} | ASKED).holds
    with pytest.raises(ms.LabelError, match=r"`time` has rows 1 apart.*--time-column"):
        log(spec, {"time": range(4)} | ASKED)


@pytest.mark.parametrize(("answer", "holds"), [(0.6, True), (0.61, False)])
def test_deadlines_run_on_the_clock(log, tmp_path, any_blocks, answer, holds):
    spec, times = "period 10ms " + ANSWERED.format("0.5s"), np.array([0, 0.1, 0.12, answer])
    for column, values, unit in (
        ("clock_ms", times * 1e3, None),
        ("at", times * 1e6, "us"),
        ("at", times + 1.7e9, None),
    ):
        report = log(spec, {column: values} | ASKED, time_column=column, time_unit=unit)
        assert (report.holds, report.positions) == (holds, round(answer * 100) + 1)
    frame = pd.DataFrame({"at": pd.to_datetime(times, unit="s", utc=True)} | ASKED).set_index("at")
    assert ms.run_log(ms.compile(spec), frame, time_column="at").holds is holds
    (tmp_path / "p.masa").write_text(spec)
    assert run("run", tmp_path / "p.masa", tmp_path / "log.csv", "--time-column", "at").exit_code == 1 - holds


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_merged_topics_are_resampled_as_by_pandas(log, monkeypatch, name):
    monkeypatch.setattr("masa_spec.logs.formats._BLOCK", 150)
    monkeypatch.setattr("masa_spec.logs.formats._LINES_SEARCHED", 1)
    monkeypatch.setattr("masa_spec.logs.resampling._AT_ONCE", 50)
    spec = """period 1s  labels a  recovering safety p: G (a -> F<=4s (info.x > info.y))
        signal c = abs(info.x - prev(info.x)) + info.y  budget b: sum(c) <= 70  task t: F G<=9s a"""
    rng, topics = np.random.default_rng(0), []
    for episode in range(12):
        for topic, top in (("a", 2), ("x", 5), ("y", 5)):
            times = 100 * episode + np.cumsum([0, *rng.integers(1, 9, size=6)])
            topics += [{"episode": episode, "time": time, topic: rng.integers(top)} for time in times]
    frame = pd.DataFrame(topics).sort_values("time", kind="stable")

    def compare(names, fields):
        for row, episode in enumerate(names):
            own = frame[frame.episode == int(episode)].groupby("time").last()
            own, monitor = own.reindex(range(own.index[0], own.index[-1] + 1)).ffill(), ms.compile(spec).monitor()
            for time, at in own.iterrows():
                step = {"action": 0, "reward": 0} if time > own.index[0] else {}
                monitor.observe(0, info=dict(at), labels={"a": bool(at.a)}, truncated=time == own.index[-1], **step)
            assert_row(fields, row, {name: monitor[name] for name in monitor})

    text = frame.to_csv() if name == "log.csv" else frame.to_json(orient="records", lines=True)
    assert log(spec, text, name, time_column="time", on_episodes=compare).episodes == 12


@pytest.mark.parametrize(
    ("spec", "times", "speeds"),
    [
        (FAST, [0, 0.13, 0.16, 0.4], [1, 2.5, 1, 1]),
        (FAST, [0, 0, 0.16, 0.4], [2.5, 1, 1, 1]),
        (FAST, [0, 0.1, 0.1, 0.4], [1, 2.5, 1, 1]),
        ("period 100ms  signals speed  budget p: max(speed) <= 2", [0, 0.13, 0.16, 0.4], [1, 2.5, 1, 1]),
        ("period 100ms  safety p: G (info.speed > 2 -> G (info.speed > 2))", [0, 0.13, 0.14, 0.16], [1, 3, 1, 3]),
    ],
)
def test_a_brief_violation_never_vanishes(log, any_blocks, spec, times, speeds):
    with pytest.raises(ms.LabelError, match="shorten the period"):
        log(spec, {"time": times, "speed": speeds}, time_column="time")
    assert log(spec, {"time": times, "speed": [1] * 4}, time_column="time").holds


def test_brief_changes_that_no_rule_sees_are_passed_over(log, any_blocks):
    rows = {"time": [0, 0.13, 0.16, 0.17, 0.41], "a": [0, 1, 0, 0, 1], "b": [0, 0, 1, 0, 1]}
    report = log("period 100ms  labels a, b  safety p: never (a & b)", rows, time_column="time")
    assert report["p"].first_failure.position == 5


def test_nothing_is_held_before_a_first_value_or_across_episodes(log, any_blocks):
    rows = {"episode": [0, 0, 1, 1], "time": [0, 1, 0, 1], "speed": [1, 1, None, 3]}
    with pytest.raises(ms.LabelError, match=r"line 4, where `speed` is blank"):
        log(FAST, rows, time_column="time")
    report = log(FAST.replace("info.speed", 'info.get("speed", 0)'), rows, time_column="time")
    assert report["p"].first_failure == ("1", 10)


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        (FAST, {"time_column": "when"}, "no column `when`"),
        (FAST, {"time_column": "huge"}, "--time-unit"),
        (FAST, {"time_column": "lost"}, "no time"),
        (FAST, {"time_column": "speed"}, "goes back"),
        (FAST, {"time_column": "huge", "time_unit": "h"}, "one of `s`"),
        (FAST.removeprefix("period 100ms"), {"time_column": "huge"}, "needs a period"),
    ],
)
def test_bad_times(log, spec, options, words):
    with pytest.raises(ms.MasaError, match=words):
        log(spec, {"huge": [0, 1e12], "lost": [0, None], "speed": [1, 0]}, **options)


@pytest.mark.parametrize(
    ("column", "times"),
    [
        ("time_s", range(0, 20_000, 1000)),
        ("time_ms", range(20)),
        ("time", [f"2024-03-01T10:00:00.{ms:03}Z" for ms in range(20)]),
        ("time", np.cumsum([1] * 10 + [1.7] * 10).tolist()),
    ],
)
def test_a_clock_keeps_to_the_period_throughout_and_in_its_own_unit(log, any_blocks, column, times):
    spec, rows = "period 1s " + ANSWERED.format("2s"), {"req": [0] * 20, "ack": [0] * 20}
    assert log(spec, rows | {"time": [1000 * i + 200 * (i % 2) for i in range(20)]}).positions == 20
    with pytest.raises(ms.LabelError, match="where the period is 1 s"):
        log(spec, rows | {column: times})
