"""Batches beside MASA-Safe-RL's `DFA.check` and Reelay, and a vector environment with and without a spec.

    pip install --no-deps masa-safe-rl==0.3.6 && pip install pettingzoo tqdm reelay
    python benchmarks/batches.py

The peers get their labels as they want them, made beforehand: sets for MASA and dicts for Reelay.
"""

from collections.abc import Callable
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import reelay
from masa.common import ltl
from step_overhead import RULE, deadline_dfa
from timing import best_times

import masa_spec as ms

POSITIONS = 200
PAST = {
    "G (a -> O[0:40] b)": "{a} -> once[0:40]{b}",
    "G (a -> !c S[0:30] b)": "{a} -> ((!{c}) since[0:30] {b})",
    "G (a & Y a -> O[2:9] b | H[0:5] !c)": "({a} and pre{a}) -> (once[2:9]{b} or historically[0:5](!{c}))",
}
CARTPOLE = """label off = abs(obs[0]) > 1  label fast = abs(obs[1]) > 1.5  label tilted = abs(obs[2]) > 0.1
    safety centred: never off  safety recovers: G (tilted -> F<=10 !tilted)  budget calm: sum(fast) <= 5"""


def episodes(count: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, POSITIONS, 3)) < [0.15, 0.25, 0.02]


def pure_steps(spec: ms.Spec, labels: np.ndarray) -> Callable[[], object]:
    by_position = np.ascontiguousarray(labels.swapaxes(0, 1))

    def run() -> object:
        state = spec.initial_state(len(labels))
        for position in by_position:
            state, _ = spec.step(state, position)
        return spec.status(state)

    return run


def jax_scan(spec: ms.Spec, labels: np.ndarray) -> Callable[[], object]:
    import jax

    state, by_position = spec.initial_state(len(labels), xp=jax.numpy), jax.numpy.asarray(labels.swapaxes(0, 1))
    scan = jax.jit(lambda state, labels: jax.lax.scan(spec.step, state, labels))
    return lambda: jax.block_until_ready(scan(state, by_position))


def beside(peer: Callable[[], object], peer_episodes: int, spec: ms.Spec, count: int, title: str) -> None:
    labels = episodes(count)
    calls = {"peer": peer, "run_batch": lambda: spec.run_batch(labels), "numpy step": pure_steps(spec, labels)}
    calls |= {"JAX scan": jax_scan(spec, labels)} if find_spec("jax") else {}
    times = best_times(calls, 15)
    theirs = times.pop("peer") / peer_episodes / POSITIONS
    ours = {name: seconds / count / POSITIONS for name, seconds in times.items()}
    shown = "   ".join(f"{name} {seconds * 1e9:7.1f} ns {theirs / seconds:6.1f}x" for name, seconds in ours.items())
    print(f"{title:38}{count:6}   peer {theirs * 1e9:5.0f} ns   {shown}", flush=True)


def vector_overhead(count: int, obs_type: str | None) -> None:
    actions = np.random.default_rng(0).integers(2, size=(500, count))

    def stepping(env: gym.vector.VectorEnv) -> Callable[[], object]:
        env.reset(seed=0)
        return lambda: [env.step(action) and None for action in actions]

    attached = ms.attach(gym.make_vec("CartPole-v1", count), ms.compile(CARTPOLE), obs_type=obs_type)
    times = best_times({"bare": stepping(gym.make_vec("CartPole-v1", count)), "attached": stepping(attached)}, 25)
    bare, added = times["bare"] / len(actions), times["attached"] / times["bare"] - 1
    print(f"vector CartPole, {count} environments, obs_type={obs_type}: {bare * 1e6:.0f} us a step, {added:+.0%}")


def main() -> None:
    sample = episodes(200)
    sets = [[{name for name, on in zip("abc", row, strict=True) if on} for row in episode] for episode in sample]
    dicts = [[dict(zip("abc", row, strict=True)) for row in episode] for episode in sample.tolist()]
    dfa, spec = deadline_dfa(ltl), ms.compile(f"labels a, b, c {RULE}")
    assert [not dfa.check(trace) for trace in sets] == spec.run_batch(sample)["p"].satisfied.tolist()
    for count in (8, 256, 4096, 65_536):
        beside(lambda: [dfa.check(trace) for trace in sets], len(sets), spec, count, "MASA: a deadline of 40")
    for formula, pattern in PAST.items():
        # As a recovering rule, since Reelay judges every position and not just those up to the first violation.
        spec = ms.compile(f"labels a, b, c recovering safety p: {formula}")
        monitor = reelay.discrete_timed_monitor(pattern=pattern, condense=False)
        failures = sum(not monitor.update(row)["value"] for row in dicts[0])
        assert failures == spec.run_batch(sample)["p"].cum_cost[0]
        beside(lambda m=monitor: [m.update(r) and None for e in dicts for r in e], len(dicts), spec, 4096, formula)
    for count, obs_type in ((1024, None), (1024, "box"), (64, None), (16_384, None)):
        vector_overhead(count, obs_type)


if __name__ == "__main__":
    main()
