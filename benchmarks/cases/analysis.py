"""Probabilities, logs, explanations and the testing tools."""

import csv
import json
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from grids import slippery_grid
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import HealthCheck, Phase, given, settings
from verify import storm_model

import masa_spec as ms
from masa_spec import testing

from . import workloads
from .compiling import deadline
from .workloads import RULES, Job, Replay, case, installed, label_fn, names, properties, rows, spec, text, trace

FOLDER = tempfile.TemporaryDirectory()
# The reference monitor is for small specs.
SMALL = ms.compile("labels x0, x1, x2  safety p: G (x0 -> F<=3 x1)  task t: F (x1 & F x2)  budget b: sum(x0) <= 9")
LOG_SPEC = f"labels {', '.join(names(6))}  label x6 = info.speed > 2\n{properties(5, 7)}"


def written(name: str, content: str) -> str:
    (path := Path(FOLDER.name) / name).write_text(content)
    return str(path)


def log(suffix: str, length: int) -> str:
    speeds = np.random.default_rng(workloads.SEED).normal(size=length).round(4).tolist()
    if suffix == "csv":
        lines = [f"{i // 300},{','.join(map(str, row))},{speeds[i]}" for i, row in enumerate(rows(length, 6).tolist())]
        return written("log.csv", "\n".join([f"episode,{','.join(names(6))},speed", *lines]))
    records = (
        {"episode": i // 300, "labels": sorted(labels), "speed": speeds[i]} for i, labels in enumerate(trace(length, 6))
    )
    return written("log.jsonl", "\n".join(map(json.dumps, records)))


def as_table(length: int, suffix: str | None = None):
    """A DataFrame, or the path of a file."""
    frame = pd.read_csv(log("csv", length))
    if suffix is None:
        return frame
    path = Path(FOLDER.name) / f"log.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(path)
    else:
        np.savez(path, **frame)
    return path


def on_table(suffix: str | None, length: int):
    return partial(ms.run_log, ms.compile(LOG_SPEC), as_table(length, suffix))


def reading(suffix: str, length: int) -> Job:
    """The peer only reads the file."""

    def peer() -> None:
        with open(path) as file:
            deque(csv.DictReader(file) if suffix == "csv" else map(json.loads, file), 0)

    return Job(partial(ms.run_log, ms.compile(LOG_SPEC), path := log(suffix, length)), peer)


def grid(states: int, slip: str = "sideways"):
    return slippery_grid(round(states**0.5), slip, 0.05, workloads.SEED)


def verifying(path: str, slip: str, states: int) -> Job:
    ours = partial(
        ms.verify, ms.compile(f"labels hazard, goal pctl p: Pmax=? [ {path} ]"), ms.Model(*grid(states, slip))
    )
    if not (storm := installed("stormpy")):
        return Job(ours)
    query = storm.parse_properties(f"Pmax=? [ {path} ]".replace("hazard", '"hazard"').replace("goal", '"goal"'))[0]
    return Job(ours, partial(storm.model_checking, storm_model(*grid(states, slip)), query))


def many(count: int):
    labels = dict(zip(names(20), rows(400, 20).T, strict=True))
    return partial(ms.verify, spec(count), ms.Model(grid(400)[0], labels), horizon=20)


def lake(states: int) -> gym.Env:
    return gym.make("FrozenLake-v1", desc=generate_random_map(round(states**0.5), 0.95, workloads.SEED))


def drawn(strategy) -> None:
    quick = settings(
        max_examples=50, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    quick(given(strategy)(lambda example: None))()


def pair(steps: int) -> ms.Spec:
    return ms.compile(f"labels a, b  safety p: G (a -> F<={steps} b)  safety q: G (a -> F<={steps + 1} b)")


def against_itself(steps: int):
    compiled = deadline(steps)
    return partial(testing.check_monitor, lambda episode: not compiled.run(episode)["p"].satisfied, compiled, "p")


def with_tests(count: int) -> str:
    return text(1, 3, RULES[:1]) + "".join(
        f"\ntest t{i}: {{x0}} {{}}*{i + 1} expect p0 satisfied" for i in range(count)
    )


case(
    "evaluate, 5 properties",
    20,
    "episodes",
    lambda n: partial(ms.evaluate, spec(5), Replay, label_fn=label_fn(), episodes=n),
)
case(
    "evaluate, 20 episodes",
    20,
    "properties",
    lambda n: partial(ms.evaluate, spec(n), Replay, label_fn=label_fn(), episodes=20),
)
case("load", 20, "properties", lambda n: partial(ms.load, written("spec.masa", text(n))))
case("Model", 4000, "states", lambda n: partial(ms.Model, *grid(n)))
case("Model.from_env", 400, "states", lambda n: partial(ms.Model.from_env, lake(n), label_fn()))
case("verify, bounded", 2000, "states", partial(verifying, "!hazard U<=400 goal", "sideways"), "Storm")
case("verify, unbounded", 500, "states", partial(verifying, "!hazard U goal", "sideways"), "Storm")
case("verify, unbounded, slipping any way", 500, "states", partial(verifying, "!hazard U goal", "any way"), "Storm")
case("verify", 20, "properties", many)
case("run_log, CSV", 50_000, "rows", partial(reading, "csv"), "csv")
case("run_log, JSON Lines", 50_000, "rows", partial(reading, "jsonl"), "json")
case("run_log, Parquet", 50_000, "rows", partial(on_table, "parquet"))
case("run_log, NPZ", 50_000, "rows", partial(on_table, "npz"))
case("run_log, a DataFrame", 50_000, "rows", partial(on_table, None))
case("lint", 20, "properties", lambda n: partial(ms.lint, spec(n)))
case("explain, 5 properties", 1000, "positions", lambda n: partial(ms.explain, spec(5), trace(n)))
case("explain", 20, "properties", lambda n: partial(ms.explain, spec(n), trace(200)))
case("draw", 1, "steps", lambda n: partial(ms.draw, deadline(n)["p"].automaton))
case("implies", 100, "steps", lambda n: partial(ms.implies, pair(n), "p", "q"))
case("equivalent", 100, "steps", lambda n: partial(ms.equivalent, pair(n), "p", "q"))
case(
    "testing.traces", 20, "positions", lambda n: lambda: drawn(testing.traces(deadline(9), "p", min_size=n, max_size=n))
)
case("testing.specs", 3, "labels", lambda n: partial(drawn, testing.specs(names(n))))
case("testing.reference", 100, "positions", lambda n: partial(testing.reference, SMALL, trace(n, 3)))
case("testing.check_monitor", 5, "steps", against_itself)
case(
    "testing.falsify",
    5000,
    "steps",
    lambda n: partial(
        testing.falsify,
        "colour_grid_world",
        ms.compile("labels blue, goal, ... safety p: G (blue -> X !goal)"),
        effort=n,
    ),
)
case("testing.run_tests", 20, "tests", lambda n: partial(testing.run_tests, ms.compile(with_tests(n))))
