"""Timing helpers for the scripts in this folder."""

import gc
import time
from collections.abc import Callable, Mapping


def best_times(
    calls: Mapping[str, Callable[[], object]], rounds: int = 9, patience: float = 6.0, clock=time.perf_counter
) -> dict[str, float]:
    """Each call's best time in seconds. Rounds are interleaved, so that a noisy spell hits all sides alike."""
    best = dict.fromkeys(calls, float("inf"))
    deadline = time.perf_counter() + patience
    for _ in range(rounds):
        for name, call in calls.items():
            gc.collect()
            start = clock()
            call()
            best[name] = min(best[name], clock() - start)
        if time.perf_counter() > deadline:
            break
    return best
