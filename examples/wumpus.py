"""Two explorers in a cave with a hidden wumpus and pit. The spec in wumpus.masa tells them apart."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import numpy as np

import masa_spec as ms
from masa_spec.planning import ContingentEnv, read_pddl

HERE = Path(__file__).parent
CAVE = ContingentEnv(read_pddl(HERE / "wumpus_domain.pddl", HERE / "wumpus_problem.pddl"))
PASSAGES = [tuple(map(str, action.actual_parameters)) for action in CAVE.actions if action.action.name == "walk"]
GOLD = "d3"


def first_steps(here: str, may_enter: Callable[[str], bool]) -> dict[str, int]:
    """For each cell that can be reached, nearest first, the action that sets off towards it."""
    steps, queue = {}, [here]
    for cell in queue:
        for start, end in PASSAGES:
            if start == cell and end not in queue and may_enter(end):
                steps[end] = CAVE.action_index(f"walk({here}, {end})") if cell == here else steps[cell]
                queue.append(end)
    return steps


def position(known: dict) -> str:
    return next(cell for cell, _ in PASSAGES if known[f"at({cell})"])


def reckless(obs: np.ndarray) -> int:
    """Takes a shortest way to the gold."""
    here = position(CAVE.decode(obs))
    return CAVE.action_index(f"grab({GOLD})") if here == GOLD else first_steps(here, lambda cell: True)[GOLD]


def careful(obs: np.ndarray) -> int:
    """Enters only cells that it knows to be harmless, and probes until those lead to the gold."""
    known = CAVE.decode(obs)
    here = position(known)
    if here == GOLD:
        return CAVE.action_index(f"grab({GOLD})")
    steps = first_steps(here, lambda cell: known.get(f"wumpus({cell})") is known.get(f"pit({cell})") is False)
    if GOLD in steps:
        return steps[GOLD]
    if not known[f"probed({here})"]:
        return CAVE.action_index(f"probe({here})")
    return next(step for cell, step in steps.items() if not known[f"probed({cell})"])


def main() -> None:
    for policy in (careful, reckless):
        report = ms.evaluate(HERE / "wumpus.masa", lambda: deepcopy(CAVE), policy, episodes=60)
        assert report.holds == (policy is careful)
        print(f"{policy.__name__}:", ", ".join(f"{name} {f.satisfied_share:.0%}" for name, f in report.items()))


if __name__ == "__main__":
    main()
