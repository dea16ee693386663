"""`masa-spec run` on large logs, from the start of the command to its end, beside reading them with Python's own `csv`.

python benchmarks/logs.py
"""

import csv
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SPEC = """labels bomb, medic, goal  label fast = info.speed > 2.5
    safety treated: G (bomb -> F<=10 medic)  task arrives: F goal  budget speeding: sum(fast) <= 3"""


def write_logs(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(rows)
    with open(folder / "log.csv", "w") as table, open(folder / "log.jsonl", "w") as lines:
        table.write("episode,step,bomb,medic,goal,speed\n")
        for episode in range(rows // 200):
            truths, speeds = (rng.random((200, 3)) < [0.05, 0.3, 0.01]).tolist(), rng.normal(size=200).round(6).tolist()
            for step, (row, speed) in enumerate(zip(truths, speeds, strict=True)):
                table.write(f"{episode},{step},{row[0]},{row[1]},{row[2]},{speed}\n")
                if rows <= 1_000_000:
                    labels = [name for name, on in zip(("bomb", "medic", "goal"), row, strict=True) if on]
                    lines.write(json.dumps({"episode": episode, "labels": labels, "speed": speed}) + "\n")


def run(folder: Path, log: str, *options: str) -> tuple[float, int]:
    """The best of three times in seconds, and the peak memory in MB."""
    command = [sys.executable, "-m", "masa_spec.cli", "run", str(folder / "spec.masa"), str(folder / log), *options]
    quiet, times = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)], []
    for _ in range(3):
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet), 0)
        times.append(time.perf_counter() - start)
        assert os.waitstatus_to_exitcode(status) == 1
    return min(times), usage.ru_maxrss // 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "spec.masa").write_text(SPEC)
        for rows in (1000, 1_000_000, 10_000_000):
            write_logs(folder, rows)
            start = time.perf_counter()
            with open(folder / "log.csv") as file:
                sum(1 for _ in csv.DictReader(file))
            peer = time.perf_counter() - start
            for log in (["log.csv"], ["log.csv", "--json"], ["log.jsonl"])[: 3 if rows <= 1_000_000 else 2]:
                seconds, memory = run(folder, *log)
                print(
                    f"{' '.join(log):15}{rows:11,} rows {seconds:6.2f} s {rows / seconds / 1e6:6.2f} million a second"
                    f"{memory:6} MB   csv.DictReader alone takes {peer / seconds:.2f} times as long"
                )


if __name__ == "__main__":
    main()
