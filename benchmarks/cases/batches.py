"""Whole batches, and pure steps."""

from functools import partial

import numpy as np

import masa_spec as ms

from .monitors import window
from .workloads import Job, case, defining, rows, spec


def whole(compiled: ms.Spec, episodes: int = 256, positions: int = 200):
    return partial(compiled.run_batch, rows(episodes, positions, len(compiled.labels)))


def pure(compiled: ms.Spec, size: int = 256) -> Job:
    labels = rows(20, size, len(compiled.labels))

    def run() -> None:
        state = start
        for position in labels:
            state, _ = compiled.step(state, position)

    start = compiled.initial_state(size)
    return Job(run, calls=len(labels))


def on_state(method: str, count: int, *arguments):
    compiled = spec(count)
    state, _ = compiled.step(compiled.initial_state(256), rows(256, 20))
    return partial(getattr(compiled, method), state, *arguments)


def reading(method: str, labels: int):
    return partial(getattr(defining(labels), method), np.random.default_rng(0).normal(size=(256, labels)))


case("run_batch, 5 properties", 256, "episodes", lambda n: whole(spec(5), n))
case("run_batch", 20, "properties", lambda n: whole(spec(n)))
case("run_batch, 20 properties", 50, "labels", lambda n: whole(spec(20, n)))
case("run_batch, a window", 1000, "positions", lambda n: whole(window(n), 64, 20_000))
case("initial_state", 20, "properties", lambda n: partial(spec(n).initial_state, 256))
case("pure step, 5 properties", 256, "episodes", lambda n: pure(spec(5), n))
case("pure step", 20, "properties", lambda n: pure(spec(n)))
case("pure step, 200 properties", 50, "labels", lambda n: pure(spec(200, n)))
case("pure step, a window", 100, "positions", lambda n: pure(window(n)))
case("pure reset", 20, "properties", lambda n: on_state("reset", n, rows(256)))
case("status", 20, "properties", partial(on_state, "status"))
case("features", 20, "properties", partial(on_state, "features"))
case("label_array", 50, "labels", partial(reading, "label_array"))
case("signal_arrays", 50, "labels", partial(reading, "signal_arrays"))
