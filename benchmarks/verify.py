"""`verify` beside Storm's sound default on slippery grids with scattered hazards. Needs `stormpy` 2.0.

    python benchmarks/verify.py           # 10,000 to 100,000 states
    python benchmarks/verify.py million   # the time and peak memory for a million, without Storm

Both sides start from a model in memory and a parsed property, and times are CPU seconds. Storm is stopped after
`PATIENCE`, which then counts as its time.
"""

import multiprocessing
import resource
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product

from grids import SLIPS, slippery_grid

import masa_spec as ms

PATIENCE = 10.0


def storm_model(transitions, labels, rewards=None):
    import stormpy

    size, rows = (
        transitions[0].shape[0],
        [(m.indptr.tolist(), m.indices.tolist(), m.data.tolist()) for m in transitions],
    )
    with tempfile.NamedTemporaryFile("w", suffix=".drn") as file:
        named = "" if rewards is None else "reward"
        file.write(f"@type: MDP\n@parameters\n\n@reward_models\n{named}\n@nr_states\n{size}\n")
        file.write(f"@nr_choices\n{size * len(rows)}\n@model\n")
        for state in range(size):
            file.write(f"state {state} {'init ' * (state == 0)}{' '.join(n for n in labels if labels[n][state])}\n")
            for action, (first, targets, chances) in enumerate(rows):
                entries = range(first[state], first[state + 1])
                file.write(f"\taction {action}{f' [{rewards[state, action]}]' if named else ''}\n")
                file.write("".join(f"\t\t{targets[i]} : {chances[i]!r}\n" for i in entries))
        file.flush()
        return stormpy.build_model_from_drn(file.name)


def timed(call: Callable[[], float]) -> tuple[float, float]:
    """The best time of up to three runs, and the value."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 2:
        start = time.process_time()
        value = call()
        times.append(time.process_time() - start)
    return min(times), value


def storm(model, text: str) -> tuple[float, float | None]:
    """In a process of its own, which is stopped once it has used `PATIENCE` seconds."""
    import stormpy

    query = stormpy.parse_properties(text)[0]
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def check() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (int(PATIENCE),) * 2)
        sender.send(timed(lambda: stormpy.model_checking(model, query).get_value(0)))

    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL), "Storm failed"
    return (PATIENCE, None) if child.exitcode else receiver.recv()


def ours(model: ms.Model, path: str) -> tuple[float, ms.Spec]:
    spec = ms.compile(f"labels hazard, goal pctl p: Pmax=? [ {path} ]")
    return timed(lambda: ms.verify(spec, model)["p"])


def main() -> None:
    for path in ("!hazard U<=30 goal", "!hazard U goal"):  # numba compiles, or loads its cache
        for slip in SLIPS:
            ours(ms.Model(*slippery_grid(20, slip, 0.05)), path)
    ratios: dict[str, list[float]] = {"bounded": [], "unbounded": []}
    for side, slip, hazards in product((100, 180, 316), SLIPS, (0.03, 0.1)):
        grid = slippery_grid(side, slip, hazards, seed=side)
        model, peer = ms.Model(*grid), storm_model(*grid)
        for kind, path in (("bounded", f"!hazard U<={3 * side} goal"), ("unbounded", "!hazard U goal")):
            query = f"Pmax=? [ {path} ]".replace("hazard", '"hazard"').replace("goal", '"goal"')
            (mine, result), (theirs, value) = ours(model, path), storm(peer, query)
            assert result.upper - result.lower <= 1e-6 and (value is None or abs(result.probability - value) < 2e-6)
            ratios[kind].append(theirs / mine)
            print(
                f"{side * side:7,} states, slips {slip:8} {hazards:4.0%} hazards, {kind:9} {result.probability:.6f}"
                f"  ours {mine:6.3f} s  Storm {'>' if value is None else ' '}{theirs:6.3f} s  {theirs / mine:6.1f}x",
                flush=True,
            )
    for kind, found in ratios.items():
        print(f"{kind}: geometric mean {statistics.geometric_mean(found):.1f}, worst {min(found):.1f}")


def million() -> None:
    model = ms.Model(*slippery_grid(1000, "any way", 0.05))
    for path in ("!hazard U<=3000 goal", "!hazard U goal"):
        seconds, result = ours(model, path)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(
            f"{path}: [{result.lower:.8f}, {result.upper:.8f}] in {seconds:.0f} s; peak memory {memory} MB", flush=True
        )


if __name__ == "__main__":
    million() if sys.argv[1:] == ["million"] else main()
