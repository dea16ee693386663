"""Rules with long bounds: the past-time patterns of the Timescales benchmarks beside Reelay, and future ones alone.

    pip install reelay
    python benchmarks/large_rules.py

The patterns follow Timescales, a benchmark generator for monitors of metric temporal logic. Times are for one
position. Reelay gets its dicts ready-made, and the rules are `recovering`, since it judges every position.
"""

import re
import time
from statistics import geometric_mean

import numpy as np
import reelay
from timing import best_times

import masa_spec as ms

BOUNDS, EPISODES, POSITIONS = (100, 1000), 64, 10_000
RESPONSE = "(d -> (O[{l}:{u}] a)) & !((!d) S[{u}:] a)"
PAST = {
    "absent after": "(O[0:{u}] b) -> ((!a) S b)",
    "absent before": "c -> (H[0:{u}] (!a))",
    "absent between": "(c & !b & O b) -> ((!a) S[{l}:{u}] b)",
    "always between": "(c & !b & O b) -> (a S[{l}:{u}] b)",
    "respond": RESPONSE,
    "respond between": f"(c & !b & O b) -> (({RESPONSE}) S b)",
}
FUTURE = {
    "respond": "a -> F[{l}:{u}] d",
    "exact delay": "a -> X[{u}] b",
    "settle and hold": "a -> F<={u} G<={l} b",
    "chain": "a -> F[{l}:{u}] (b & F[{l}:{u}] c)",
}
IN_REELAY = {"O[": "once[", "O b": "(once b)", "H[": "historically[", " S": " since", "!": "not ", "&": "and"}


def for_reelay(body: str) -> str:
    for ours, theirs in IN_REELAY.items():
        body = body.replace(ours, theirs)
    return "".join(f"{{{word}}}" if word in "abcd" else word for word in re.findall(r"\w+|\W", body))


def episodes(bound: int) -> np.ndarray:
    """Each label changes about thirty times within a bound."""
    return np.logical_xor.accumulate(np.random.default_rng(0).random((EPISODES, POSITIONS, 4)) < 30 / bound, axis=1)


def measure(body: str, bound: int, has_peer: bool) -> dict[str, float]:
    body, labels, start = body.format(l=3 * bound // 10, u=bound), episodes(bound), time.perf_counter()
    spec = ms.compile(f"labels a, b, c, d recovering safety p: G ({body})")
    spec.monitor().step(set())
    compiling = time.perf_counter() - start
    dicts = [dict(zip("abcd", row, strict=True)) for row in labels[0].tolist()]
    sets = [frozenset(name for name in row if row[name]) for row in dicts]

    def ours() -> float:
        return sum(map(spec.monitor().step, sets))

    update = has_peer and reelay.discrete_timed_monitor(pattern=for_reelay(body), condense=False).update

    def theirs() -> float:
        return sum([not update(row)["value"] for row in dicts])

    calls = {"step": ours, "batch": lambda: spec.run_batch(labels)} | ({"peer": theirs} if has_peer else {})
    assert ours() == spec.run_batch(labels[:1])["p"].cum_cost[0] == (theirs() if has_peer else ours())
    times = {name: 1e9 * seconds / POSITIONS for name, seconds in best_times(calls, patience=1).items()}
    return times | {"batch": times["batch"] / EPISODES, "compile": 1e3 * compiling}


def main() -> None:
    ms.compile("labels a safety p: G (a -> Y[40] a)").run_batch(np.ones((1, 1, 1), bool))
    print(f"{'':24}{'compile ms':>12}{'step ns':>10}{'batch ns':>10}{'Reelay ns':>11}")
    ratios = []
    for name, body in [*PAST.items(), *FUTURE.items()]:
        for bound in BOUNDS:
            own = measure(body, bound, has_peer=body in PAST.values())
            peer = f"{own['peer']:11.0f}" if "peer" in own else ""
            print(f"{name:18}{bound:6}{own['compile']:12.0f}{own['step']:10.0f}{own['batch']:10.1f}{peer}", flush=True)
            ratios += [(own["peer"] / own["step"], own["peer"] / own["batch"])] if peer else []
    step, batch = map(geometric_mean, zip(*ratios, strict=True))
    print(f"Reelay's time over ours, in geometric mean: {step:.2f} for a monitor's step, {batch:.0f} for run_batch")


if __name__ == "__main__":
    main()
