import bz2
import gzip
import json
import lzma
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import run
from pyarrow import parquet

import masa_spec as ms

SPEC = """labels bomb  safety near: never (norm(obs) > 5)  safety left: never (obs[0] > 2)
    safety calm: never (bomb & info.speed > 2)"""
COLUMNS = {
    "episode": ["dawn", "dawn", "dusk", "dusk", "dusk"],
    "bomb": [False, True, False, True, False],
    "speed": [0.5, 1.0, 3.0, 2.5, 0.0],
    "obs": [[0.0, 0.5], [3.0, -1.0], [0.0, 0.0], [1.0, 1.0], [2.0, 6.0]],
}
FAILURES = {"near": ("dusk", 2), "left": ("dawn", 1), "calm": ("dusk", 1)}
FRAME = pd.DataFrame(COLUMNS).assign(obs=list(np.array(COLUMNS["obs"])))
CSV, JSONL = FRAME.to_csv().encode(), FRAME.to_json(orient="records", lines=True).encode()


def failures(report):
    return {name: result.first_failure for name, result in report.items()}


def packed(codec):
    return lambda data: pa.compress(data, codec, asbytes=True)


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("", bytes), (".gz", gzip.compress), (".BZ2", bz2.compress), (".xz", lzma.compress), (".zst", packed("zstd"))],
)
def test_text_plain_and_compressed(log, suffix, pack):
    for name, data in (("log.csv", CSV), ("log.jsonl", JSONL), ("log", JSONL)):
        done = []
        assert failures(log(SPEC, pack(data), name + suffix, progress=done.append)) == FAILURES
        assert sum(done) == len(pack(data))
    if suffix:
        with pytest.raises(ms.LabelError, match="cannot be read"):
            log(SPEC, pack(CSV)[:-20], "log.csv" + suffix)


def test_parquet_and_npz(tmp_path, any_blocks):
    parquet.write_table(pa.table(COLUMNS | {"image": [b"x"] * 5}), tmp_path / "log.parquet", row_group_size=3)
    FRAME.set_index("episode").to_parquet(tmp_path / "indexed.parquet")
    np.savez(tmp_path / "log.npz", **COLUMNS, returns=[1.0, 2.0], unread=np.array([{}], object))
    for name in ("log.parquet", "indexed.parquet", "log.npz"):
        assert failures(ms.run_log(ms.compile(SPEC), tmp_path / name)) == FAILURES
    with pytest.raises(ms.LabelError, match=r"no column `imag`.*is it `image`"):
        ms.run_log(ms.compile("safety p: never info.imag"), tmp_path / "log.parquet")


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"speed": np.array(COLUMNS["speed"], object)}, "pickle"),
        ({"speed": [1.0]}, "speed: 1"),
        ({"obs": [1] * 5}, "row 1"),
    ],
)
def test_bad_npz(tmp_path, arrays, words):
    np.savez(tmp_path / "log.npz", **COLUMNS | arrays)
    with pytest.raises(ms.LabelError, match=words):
        ms.run_log(ms.compile(SPEC.replace("norm(obs)", "obs[1]")), tmp_path / "log.npz")


@pytest.mark.parametrize("name", ["log.parquet", "log.npz"])
def test_a_damaged_file_is_named(log, name):
    with pytest.raises(ms.LabelError, match=f"{name} cannot be read"):
        log(SPEC, CSV, name)


@pytest.mark.parametrize(
    "table",
    [
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        FRAME,
        FRAME.set_index(["episode", "speed"]).assign(anything=object()),
        FRAME.astype({"episode": "category", "bomb": "Int8", "speed": "float16"}),
        FRAME.drop(columns="speed").assign(info=[{"speed": speed, "env": object()} for speed in COLUMNS["speed"]]),
        FRAME.drop(columns="bomb").assign(labels=[{"bomb"} if bomb else set() for bomb in COLUMNS["bomb"]]),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"episode": pl.Categorical, "obs": pl.Array(pl.Float32, 2)}),
        pl.DataFrame(COLUMNS).drop("bomb").with_columns(labels=pl.Series([["bomb"] * b for b in COLUMNS["bomb"]])),
    ],
)
def test_data_frames(table):
    assert failures(ms.run_log(ms.compile(SPEC), table)) == FAILURES


def test_readings_of_any_space(log, any_blocks):
    rows = {"obs": [[1, [0, 0]], [1, [3, 0]]], "action": [0, [3, 1]]}
    assert log("safety p: never (obs[1][0] > 2 & norm(action) > 2)", rows, "log.jsonl")["p"].failed
    assert log("safety p: never (action.x > 2)", {"action": [0, {"x": 3}]}, "log.jsonl")["p"].failed
    assert log("safety p: never (action[1] > 0)", {"action": [0, "[3 1]"]})["p"].failed


def test_an_empty_line_is_no_position_but_a_blank_cell_may_be(log):
    assert log("safety p: never (info.x > info.y)", "x,y\n0,1\n\n2,1\n")["p"].first_failure.position == 1
    assert log("labels a safety p: never a", "a\n0\n\n1\n")["p"].first_failure.position == 1
    with pytest.raises(ms.LabelError, match="line 3: this row has only blank cells"):
        log("labels a safety p: never a", 'a\n0\n""\n1\n')


def test_an_empty_table_is_refused():
    with pytest.raises(ms.LabelError, match="empty"):
        ms.run_log(ms.compile(SPEC), FRAME[:0])


@pytest.mark.parametrize("write", [np.array, np.ndarray.tolist, lambda x: np.array(x, np.float32)])
def test_arrays_with_several_axes_in_cells(log, write):
    grids = [write(np.array(grid)) for grid in ([[0, 1], [2, 3]], [[0, 9], [0, 0]], [[0, 0], [9, 9.5]])]
    spec, frame = (
        "safety a: never (obs[0, 1] > 5)  safety b: never (sum(obs[1:, :]) > 18)",
        pd.DataFrame({"obs": grids}),
    )
    for report in (log(spec, frame.to_csv()), ms.run_log(ms.compile(spec), frame)):
        assert failures(report) == {"a": ("0", 1), "b": ("0", 2)}


def test_a_column_for_each_item_is_an_array(log):
    assert (
        log("safety p: never (norm(obs) > 5 & obs[-1] > 4)", "obs_1,obs_0\n4.5,0\n4.5,3\n")["p"].first_failure[1] == 1
    )
    with pytest.raises(ms.LabelError, match="no column `obs`"):
        log("safety p: never (norm(obs) > 5)", "obs_0,obs_2\n0,0\n")


def test_arrays_may_differ_in_length_from_row_to_row(log, any_blocks):
    rows = {"gaps": [[5, 6], [7], [7], [3, 0.5, 9]]}
    report = log("safety p: never (min(info.gaps) < 1)  safety q: never (info.gaps[0] < 4)", rows, "log.jsonl")
    assert failures(report) == {"p": ("0", 3), "q": ("0", 3)}
    with pytest.raises(ms.LabelError, match="line 2"):
        log("safety p: never (min(info.gaps - prev(info.gaps)) < -9)", rows, "log.jsonl")


@pytest.mark.parametrize(
    ("spec", "text", "words"),
    [
        ("obs[3] > 1", "obs\n[0 0 0 0]\n[0 1 2 ... 7 8 9]\n", r"line 3\), which is not a whole array"),
        ("obs[1] > 1", "step;obs\n0;[0,5 1,5]\n", "ambiguous"),
        ("info.v < 0", '[["a"]]\n', "a collection of strings"),
        ("info.v < 0", "v\n(5)\n", "not a number"),
        ("obs[0] > 1", "obs\n[0 0]\n[0 1\n", "not a whole array"),
        ("obs[1] > 1", "obs\n[0 0]\n[0]\n", r"line 3\), which is too short"),
        ("sum(obs) > 1", "obs\n[0 0]\n[0 x]\n", r"`x` \(.*line 3\), which is not a number"),
        ('info.get("cost", 0) > 0', "step,info\n0,{'cost': 1}\n", "a column of its own"),
        ("info.sped > 2", ",speed\n0,0.5\n1,1.5\n", "is it `speed`"),
        ("info.cost > 2", '#{"t_start": 1.5}\nr,l,t,cost\n8.0,8,0.25,3\n', "one row for each episode"),
        ("info.a", f'{{"step": 0, "a": 0}}\n{{"step": {"7" * 400}, "a": 0}}\n', "line 2"),
        ("info.a", "a,place\n0,hall\n0,entrée, west\n".encode("latin-1"), "line 3: this row has 3 cells"),
        ("info.a", '{"a": 0} {"a": 1}\n', "not one line of JSON"),
        ("info.z < -50", "z_valid,z\n1,-4\n0,nan\n", r"NaN \(.*line 3"),
        ("info.z_valid & info.z < -50", "z_valid,z\n1,-4\n1,\n", "`z` is blank or NaN"),
    ],
)
def test_what_cannot_be_read_is_refused(log, spec, text, words):
    with pytest.raises(ms.LabelError, match=words):
        log(f"safety p: never ({spec})", text, "log")


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize("nothing", [float("nan"), None])
def test_nan_behind_a_guard(log, any_blocks, name, nothing):
    rows = {"z_valid": [1, 0, 1], "z": [-4, nothing, -75]}
    assert log("safety p: never (info.z_valid & info.z < -50)", rows, name)["p"].first_failure.position == 2


def test_a_key_may_first_come_late(log, any_blocks):
    lines = '{"z_valid": 0}\n' * 3 + '{"z_valid": 1, "z": -75}\n'
    assert log("safety p: never (info.z_valid & info.z < -50)", lines, "log.jsonl")["p"].first_failure.position == 3
    with pytest.raises(ms.LabelError, match="is it `z_valid`"):
        log("safety p: never info.z_vlid", lines, "log.jsonl")


def test_the_index_of_pandas_is_a_column_of_the_header(log):
    assert log("budget p: sum(1) <= 2", pd.DataFrame({"speed": [0.5, 1.5, 2.5]}).to_csv()).positions == 3


def test_lines_are_counted_across_blocks_and_cells_of_several_lines(log, any_blocks):
    with pytest.raises(ms.LabelError, match=r"line 7\)"):
        log("labels a safety p: never a", 'a,note\n0,"x\ny\nz"\n\n0,\nmaybe,\n')
    with pytest.raises(ms.LabelError, match="line 3: this row has only blank cells"):
        log("safety p: never info.a", "a\n0\n\n\n0\n")
    assert log("safety p: never info.a", "a\n0\n0\n\n\n").positions == 2


def test_a_default_that_stands_for_a_whole_column_is_noted(log):
    assert "never has `info.cost`" in " ".join(log('safety p: never info.get("cost", 0)', {"x": [1]}).notes)


def episode(infos):
    ends = {"terminations": [False, False, True], "truncations": [False] * 3}
    return SimpleNamespace(observations=np.arange(4), actions=[0] * 3, rewards=[0.0] * 3, infos=infos, **ends)


@pytest.mark.parametrize("infos", [None, {}])
def test_a_dataset_without_infos_is_refused_if_they_are_read(infos):
    assert ms.run_log(ms.compile("safety p: never (obs == 2)"), [episode(infos)])["p"].failed
    with pytest.raises(ms.LabelError, match="no infos"):
        ms.run_log(ms.compile('safety p: never info.get("cost", 0)'), [episode(infos)])
    with pytest.raises(ms.LabelError, match="no infos"):
        ms.run_log(ms.compile("labels a safety p: never a"), [episode(infos)], label_fn=lambda obs, info: set())


def test_infos_without_the_resets_entry_start_at_position_one():
    data = [episode({"cost": np.array([0, 1, 0]), "done": np.ones(4), "deep": {"a": [0, 1, 0]}, "odd": [1]})]
    data[0].infos |= {"pair": (np.zeros(3), np.zeros(3)), "contacts": [[1], [], [1, 2]]}
    for spec in ("label f = info.cost > 0", 'label f = info.get("cost", 0) > 0', "label f = info.deep.a"):
        assert ms.run_log(ms.compile(f"{spec} safety p: never f"), data)["p"].first_failure == ("0", 2)
    assert ms.run_log(ms.compile('labels "cost" safety p: never "cost"'), data)["p"].first_failure == ("0", 2)
    assert ms.run_log(ms.compile("safety p: never (info.cost < 1)"), data)["p"].first_failure == ("0", 1)
    label_fn = lambda obs, info: {"a": info.get("cost", 0) > 0}  # noqa: E731
    assert ms.run_log(ms.compile("labels a safety p: never a"), data, label_fn=label_fn)["p"].first_failure == ("0", 2)
    with pytest.raises(ms.LabelError, match="1 entries for 3 steps"):
        ms.run_log(ms.compile('safety p: never info.get("odd", 0)'), data)


def test_a_label_function_with_a_typo_is_no_success():
    with pytest.raises(ms.LabelError, match="undeclared `bombs` did"):
        ms.run_log(ms.compile("labels bomb, ... safety p: never bomb"), [episode({})], label_fn=lambda obs: {"bombs"})


@pytest.mark.filterwarnings("ignore")
def test_the_command_reads_a_minari_folder(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    spaces = {"observation_space": gym.spaces.Discrete(4), "action_space": gym.spaces.Discrete(2)}
    minari.create_dataset_from_buffers("count-v0", [EpisodeBuffer(**vars(episode({"cost": [0, 1, 0]})))], **spaces)
    (tmp_path / "p.masa").write_text("safety p: never (info.cost > 0)")
    result = run("run", tmp_path / "p.masa", tmp_path / "count-v0", "--json")
    assert json.loads(result.stdout)["episodes"][0]["p"]["violated_at"] == 2


def test_an_archive_or_text_that_cannot_be_decoded_is_named(tmp_path):
    np.savez(tmp_path / "log.npz", a=[1, 1])
    packed = bytearray((tmp_path / "log.npz").read_bytes())
    packed[packed.index(b"PK\x01\x02") + 10] = 9  # an unknown compression
    (tmp_path / "log.npz").write_bytes(packed)
    parquet.write_table(pa.table({"labels": [["a", "zebra"]]}), tmp_path / "log.parquet", compression=None)
    (tmp_path / "log.parquet").write_bytes((tmp_path / "log.parquet").read_bytes().replace(b"zebra", b"ze\xffra"))
    for path in tmp_path.iterdir():
        with pytest.raises(ms.LabelError, match=f"{path.name} cannot be read"):
            ms.run_log(ms.compile("labels a, ... safety p: G a"), path)
