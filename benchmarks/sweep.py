"""Every public call and subcommand, on a small input and on one ten times as large, beside a peer where there is one.

    python benchmarks/sweep.py [WORD] [--seed N]     # only the cases whose name has WORD; other random inputs

A peer that is not installed is left out: the other scripts here say how to get MASA, Spot and Storm. It needs
the `test` extra. Growth is the
large time over the small, so 10 is linear, and 1 is for a call that should not depend on the size.
"""

import warnings

import typer
from cases import (  # noqa: F401
    analysis,
    batches,
    commands,
    compiling,
    environments,
    learning,
    many_tasks,
    margins,
    monitors,
    workloads,
)
from timing import best_times


def shown(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}"


def measure(case: workloads.Case, size: int) -> tuple[float, float | None]:
    """Our time for one call, and the peer's over ours."""
    made = case.make(size)
    job = made if isinstance(made, workloads.Job) else workloads.Job(made)
    calls = {"ours": job.ours, "peer": job.peer, "bare": job.bare}
    job.ours()  # which may compile, or fill a table
    times = best_times({name: call for name, call in calls.items() if call}, rounds=7, patience=1.0)
    ours, peer = (times.get(side, 0) - times.get("bare", 0) for side in ("ours", "peer"))
    return ours / job.calls, peer / ours if job.peer else None


def main(word: str = typer.Argument(""), seed: int = 0) -> None:
    warnings.simplefilter("ignore")
    workloads.SEED = seed
    print(f"{'':46}{'size':>26}{'small':>10}{'large':>10}{'growth':>8}  peer's time over ours")
    for case in (case for case in workloads.CASES if word in case.name):
        (small, first), (large, second) = (measure(case, size) for size in (case.size, 10 * case.size))
        sizes = f"{case.size:,} to {10 * case.size:,} {case.unit}"
        peer = f"  {case.peer} {first:.2f}, {second:.2f}" if first and second else ""
        print(f"{case.name:46}{sizes:>26}{shown(small):>10}{shown(large):>10}{large / small:8.1f}{peer}", flush=True)


if __name__ == "__main__":
    typer.run(main)
