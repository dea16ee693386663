"""`run_log` on each format, beside Python's own `csv` and `json` only reading; and the whole `masa-spec run` command.

python benchmarks/logs.py
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from timing import best_times

import masa_spec as ms

SPEC = """labels bomb, medic, goal  label fast = info.speed > 2.5
    safety treated: G (bomb -> F<=10 medic)  task arrives: F goal  budget speeding: sum(fast) <= 3"""
LABELS, LENGTH, MILLION = ("bomb", "medic", "goal"), 200, 1_000_000
# A child's peak memory starts at its parent's, so a small process starts the command.
MEASURE = """import resource, subprocess, sys
assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode == 1
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"""


def write_logs(folder: Path, millions: int) -> None:
    """The same million rows again and again, as new episodes."""
    rng = np.random.default_rng(0)
    truths, speeds = rng.random((MILLION, 3)) < [0.05, 0.3, 0.01], rng.normal(size=MILLION).round(6)
    episodes, steps = np.divmod(np.arange(MILLION), LENGTH)
    cells, fields = [], []
    for step, row, speed in zip(steps.tolist(), truths.tolist(), speeds.tolist(), strict=True):
        cells.append(f",{step},{row[0]},{row[1]},{row[2]},{speed}\n")
        labels = ", ".join(f'"{name}"' for name, on in zip(LABELS, row, strict=True) if on)
        fields.append(f', "labels": [{labels}], "speed": {speed}}}\n')
    columns = {"episode": episodes, "step": steps, **dict(zip(LABELS, truths.T, strict=True)), "speed": speeds}
    with (
        open(folder / "log.csv", "w") as table,
        open(folder / "log.jsonl", "w") as lines,
        parquet.ParquetWriter(folder / "log.parquet", pa.table(columns).schema) as writer,
    ):
        table.write(",".join(columns) + "\n")
        for first in range(0, millions * MILLION // LENGTH, MILLION // LENGTH):
            writer.write_table(pa.table(columns | {"episode": episodes + first}))
            for episode, row in enumerate(range(0, MILLION, LENGTH), first):
                table.write(str(episode).join(["", *cells[row : row + LENGTH]]))
                lines.write(f'{{"episode": {episode}'.join(["", *fields[row : row + LENGTH]]))


def only_read(path: Path) -> None:
    with open(path) as file:
        deque(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file), 0)


def compare_with_peers(folder: Path) -> None:
    spec = ms.compile(SPEC)
    calls = {name: partial(ms.run_log, spec, folder / f"log.{name}") for name in ("csv", "jsonl", "parquet")}
    assert len({tuple(call().values()) for call in calls.values()}) == 1
    calls |= {f"only {name}": partial(only_read, folder / f"log.{name}") for name in ("csv", "jsonl")}
    best = best_times(calls, rounds=7, patience=30)
    for name, peer, words in (
        ("csv", "only csv", "csv.DictReader"),
        ("jsonl", "only jsonl", "json.loads"),
        ("parquet", "csv", "run_log on CSV"),
    ):
        print(
            f"run_log {name:8}{1 / best[name]:6.1f} million rows a second, {best[peer] / best[name]:.1f} times {words}"
        )


def run_commands(folder: Path, millions: int) -> None:
    for name in ("csv", "jsonl", "parquet"):
        command = [sys.executable, "-m", "masa_spec.cli", "run", folder / "spec.masa", folder / f"log.{name}"]
        start = time.perf_counter()
        memory = int(subprocess.check_output([sys.executable, "-c", MEASURE, *map(os.fspath, command)]))
        print(f"command {name:8}{millions:3} million rows {time.perf_counter() - start:6.2f} s {memory:5} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("spec.masa").write_text(SPEC)
        for millions in (1, 10):
            write_logs(folder, millions)
            if millions == 1:
                compare_with_peers(folder)
            run_commands(folder, millions)


if __name__ == "__main__":
    main()
