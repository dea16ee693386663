"""Text to first monitor step, beside Spot's best route to an automaton. Needs conda-forge's `spot`.

    python benchmarks/compile_time.py [WORD]      # only the cases whose name has WORD

Spot caches translations, so every measurement of either side runs in a process of its own, forked after a warm-up.
The last column adds `.automaton`: the one minimal, numbered automaton, which monitoring does not need.
"""

import itertools
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import spot

import masa_spec as ms

PATIENCE = 20.0  # seconds; a route that takes longer counts as taking this long
SPOT_ROUTES = {
    "safety": [
        lambda f: spot.minimize_mtdswa(spot.obligation_to_mtdswa(f)),
        lambda f: spot.translate(f, "monitor", "det", "low", xargs="tls-impl=0"),
    ],
    "task": [lambda f: spot.minimize_mtdfa(spot.ltlf_to_mtdfa(f)), spot.ltlf_to_mtdfa_compose],
}
EVERYDAY = [
    ("safety", "G !a"),
    ("safety", "G (a -> X b)"),
    ("safety", "G (a -> F[0:10] b)"),
    ("safety", "G (bomb -> F[1:10] (medic & X medic))"),
    ("safety", "G ((o & X !o) -> G[1:3] !o) & G ((!o & X o) -> G[1:3] o)"),
    ("task", "F (key & F door)"),
    ("task", "!plant U (coffee & !plant & X (!plant U (office & !plant)))"),
    ("task", "(F (f1 & F f2) | F (f2 & F f1)) & G !ghost"),
]


def cases() -> Iterator[tuple[str, str, str]]:
    for k in (100, 300, 1000):
        yield f"deadline {k}", "safety", f"G (a -> F[0:{k}] b)"
        yield f"cooldown {k}", "safety", f"G (a -> G[1:{k}] !a)"
        yield f"bomb and medic {k}", "safety", f"G (bomb -> F[1:{k}] (medic & X medic))"
        yield f"response task {k}", "task", f"G (a -> F[0:{k}] b)"
    for k in (8, 10, 12, 14, 16):
        yield f"exact delay {k}", "safety", f"G (a -> X[{k}] b)"
    for n in (3, 5, 7):
        yield f"independent responses {n}", "safety", " & ".join(f"G (a{i} -> F[0:3] b{i})" for i in range(n))
        yield f"sharing responses {n}", "safety", " & ".join(f"G (a{i} -> F[0:3] a{i + 1})" for i in range(n))
    for n in (6, 10, 14):
        yield f"sequence {n}", "task", "".join(f"F (a{i} & " for i in range(n - 1)) + "F z" + ")" * (n - 1)
        yield f"any order {n}", "task", " & ".join(f"F a{i}" for i in range(n))
    for n in (16, 32):
        pairs = " & ".join(f"!(a{i} & a{j})" for i, j in itertools.combinations(range(n), 2))
        yield f"mutual exclusion {n}", "safety", f"G ({pairs})"
    for kind, formula in EVERYDAY:
        yield f"everyday {formula[:22]}", kind, formula


def ours(kind: str, formula: str, whole: bool) -> Callable[[], object]:
    text = f"labels {', '.join(dict.fromkeys(re.findall('[a-z][a-z0-9]*', formula)))}\n{kind} p: {formula}"

    def run() -> object:
        spec = ms.compile(text)
        spec.monitor().step(set())
        return whole and spec["p"].automaton

    return run


def theirs(kind: str, formula: str) -> list[Callable[[], object]]:
    if kind == "task":
        formula = re.sub(r"F\[(\d+:\d+)\]", r"F[\1!]", formula.replace("X ", "X[!] "))
    return [lambda route=route: route(spot.formula(formula)) for route in SPOT_ROUTES[kind]]


def seconds(call: Callable[[], object], patience: float = PATIENCE) -> float:
    """The best of up to five runs; NaN if the spec is refused."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=_time, args=(call, sender.send))
        child.start()
        finished = receiver.poll(patience)
        times.append(receiver.recv() if finished else patience)
        child.kill()
        child.join()
        if not finished:
            break
    return min(times)


def _time(call: Callable[[], object], report: Callable[[float], None]) -> None:
    warm_up()  # again, so that copying the parent's pages is not timed
    start = time.perf_counter()
    try:
        call()
    except ms.SpecError:
        start = float("nan")
    report(time.perf_counter() - start)


def warm_up() -> None:
    for kind in SPOT_ROUTES:
        for call in [ours(kind, "G (u -> F[0:2] v) & G (v -> X !w)", whole=True), *theirs(kind, "G (u -> F[0:2] v)")]:
            call()


def main(word: str = "") -> None:
    warm_up()
    print(f"{'':34}{'ours ms':>10}{'Spot ms':>10}{'ratio':>9}{'with .automaton':>18}")
    ratios, finished, whole_ratios = [], [], []
    for name, kind, formula in (case for case in cases() if word in case[0]):
        mine, whole, peer = seconds(ours(kind, formula, False)), seconds(ours(kind, formula, True)), PATIENCE
        for route in theirs(kind, formula):
            peer = min(peer, seconds(route, patience=min(PATIENCE, 2 * peer + 0.5)))
        print(f"{name:34}{mine * 1e3:10.2f}{peer * 1e3:10.2f}{peer / mine:9.2f}{peer / whole:18.2f}", flush=True)
        if peer > 0.01:
            ratios.append(peer / mine)
            finished += [peer / mine] * (peer < PATIENCE)
            whole_ratios += [peer / whole] * (whole == whole)
    for title, found in (("to first step", ratios), ("where it finished", finished), ("with .automaton", whole_ratios)):
        if found:
            mean = statistics.geometric_mean(found)
            print(f"Spot over 10 ms, {title}: geometric mean {mean:.1f}, worst {min(found):.2f}, {len(found)} cases")
    for k in (5_000, 50_000) if not word else ():
        print(f"deadline {k}: {seconds(ours('safety', f'G (a -> F[0:{k}] b)', False)):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
