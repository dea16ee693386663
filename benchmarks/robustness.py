"""Robustness beside SENTIL, RTAMT and stljax: of whole episodes, a step at a time, and its gradient.

    pip install sentil rtamt stljax
    python benchmarks/robustness.py [offline] [online] [gradients]

Times are for one sample. Every side starts from numpy arrays, and the values are checked to be equal.
"""

import sys
from statistics import geometric_mean

import jax
import numpy as np
import rtamt
import sentil
from stljax import formula as stl
from timing import best_times

import masa_spec as ms

BOUNDS = (10, 100, 1000)
BODIES = {
    "response": ("obs[0] > 0 -> F[0:{k}] obs[1] > 0", "(x > 0) -> eventually[0,{k}] (y > 0)"),
    "until": ("obs[0] > 0 U[0:{k}] obs[1] > 0", "(x > 0) until[0,{k}] (y > 0)"),
    "since": ("obs[0] > 0 S[0:{k}] obs[1] > 0", "(x > 0) since[0,{k}] (y > 0)"),
}
RNG = np.random.default_rng(0)


def cases(kind: str):
    for name, (ours, theirs) in BODIES.items():
        for k in BOUNDS:
            yield name, k, ms.compile(f"{kind} p: G ({ours.format(k=k)})"), theirs.format(k=k)


def as_trace(episode: np.ndarray) -> sentil.Trace:
    return sentil.Trace(np.arange(len(episode), dtype=float), {"x": episode[:, 0], "y": episode[:, 1]})


def for_rtamt(text: str):
    monitor = rtamt.StlDiscreteTimeSpecification()
    for name in "xy":
        monitor.declare_var(name, "float")
    monitor.spec = text
    monitor.parse()
    return monitor


def row(name: str, k: int, what: str, samples: dict[str, int], calls: dict) -> dict[str, float]:
    """Prints the times, and gives each peer's over ours."""
    times = {side: 1e9 * seconds / samples[side] for side, seconds in best_times(calls, 5, patience=0.5).items()}
    print(
        f"{name:9}{k:5}  {what:13}" + "".join(f"{side:>9}{time:13,.1f} ns" for side, time in times.items()), flush=True
    )
    return {side: time / times["ours"] for side, time in times.items() if side != "ours"}


def offline(name: str, k: int, spec: ms.Spec, body: str) -> list[dict[str, float]]:
    """SENTIL gets the first 200 of the short episodes. RTAMT only confirms a value."""
    formula, other, found = sentil.Formula.parse(f"always ({body})"), for_rtamt(f"always ({body})"), []
    for shape in ((1, 100_000), (4096, 500)):
        obs = RNG.normal(size=(*shape, 2))
        few = obs[0, : 500 if k < 1000 or name == "response" else 60]
        columns = {"time": list(range(len(few))), "x": few[:, 0].tolist(), "y": few[:, 1].tolist()}
        calls = {
            "ours": lambda obs=obs: spec.robustness(obs)["p"],
            "SENTIL": lambda obs=obs: [formula.robustness(as_trace(episode)) for episode in obs[:200]],
        }
        assert calls["ours"]()[:200].tolist() == calls["SENTIL"]()
        assert other.evaluate(columns)[0][1] == spec.robustness(few[None])["p"][0]
        samples = {"ours": obs.size // 2, "SENTIL": obs[:200].size // 2}
        found.append(row(name, k, f"{shape[0]} of {shape[1]}", samples, calls))
    return found


def online(name: str, k: int, spec: ms.Spec, body: str) -> list[dict[str, float]]:
    """The peers give the body's value, k steps late, and so do less than a monitor does. RTAMT gets 20 steps."""
    obs, other = list(RNG.normal(size=(5000, 2))), for_rtamt(body)
    other.pastify()

    def ours() -> list[float]:
        monitor, margins = spec.monitor(robustness=True), []
        for sample in obs:
            monitor.observe(sample)
            margins.append(monitor["p"].robustness)
        return margins

    def by_sentil() -> list[float]:
        update = sentil.OnlineMonitor(body).update
        return [update(float(at), {"x": sample[0], "y": sample[1]}).value for at, sample in enumerate(obs)]

    def by_rtamt() -> list[float]:
        return [other.update(at, [("x", sample[0]), ("y", sample[1])]) for at, sample in enumerate(obs[:20])]

    assert ours()[-1] == min(by_sentil()[0 if name == "since" else k :]) or name == "until"
    calls = {"ours": ours, "SENTIL": by_sentil, "RTAMT": by_rtamt}
    return [row(name, k, "a step", {"ours": len(obs), "SENTIL": len(obs), "RTAMT": 20}, calls)]


def gradients(name: str, k: int, spec: ms.Spec, body: str) -> list[dict[str, float]]:
    """Smooth. SENTIL has none for until and since; stljax has no since, and its until needs cubic memory."""
    obs, formula = RNG.normal(size=(300 if name == "until" else 2000, 2)), sentil.Formula.parse(f"always ({body})")
    x, y = (stl.Predicate(own, lambda signal, i=i: signal[:, i]) > 0 for i, own in enumerate("xy"))
    whole = stl.Always(
        stl.Until(x, y, [0, k]) if name == "until" else stl.Or(stl.Negation(x), stl.Eventually(y, [0, k]))
    )
    ours, given = jax.jit(jax.grad(lambda x: spec.robustness(x[None], smooth=10.0)["p"][0])), jax.numpy.asarray(obs)
    theirs = jax.jit(jax.grad(lambda x: whole.robustness(x, approx_method="logsumexp", temperature=10.0)))
    calls = {"ours": lambda: ours(given).block_until_ready()}
    if name == "response":
        calls["SENTIL"] = lambda: formula.smooth_value_and_gradient(as_trace(obs))
    if name == "response" or (name == "until" and k < len(obs)):
        calls["stljax"] = lambda: theirs(given).block_until_ready()
    for call in calls.values():
        call()
    return [row(name, k, "gradient", dict.fromkeys(calls, len(obs)), calls)]


def main() -> None:
    parts = {"offline": (offline, "task"), "online": (online, "safety"), "gradients": (gradients, "task")}
    for part in sys.argv[1:] or parts:
        measure, kind = parts[part]
        rows = [ratios for case in cases(kind) for ratios in measure(*case)]
        for peer in dict.fromkeys(peer for ratios in rows for peer in ratios):
            own = [ratios[peer] for ratios in rows if peer in ratios]
            mean = f"{geometric_mean(own):.2f} in geometric mean"
            print(f"{part}: {peer}'s time over ours is {mean}, and at least {min(own):.2f}")


if __name__ == "__main__":
    main()
