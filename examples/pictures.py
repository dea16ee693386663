"""Draws the tour's two walks, an automaton and a timeline, into the working directory. Needs `matplotlib`."""

from pathlib import Path

from tour import WALKS

import masa_spec as ms
from masa_spec.analysis.drawing import draw_walks
from masa_spec.envs.colour_grid_world import ColourGridWorld


def main() -> None:
    grid, walks = ColourGridWorld(), {}
    for title, (seed, actions) in WALKS.items():
        walks[f"Walking {title}"] = [grid.reset(seed=seed)[0], *(grid.step(action)[0] for action in actions)]
    office = ms.load(Path(__file__).with_name("office_world.masa"))
    rescue = ms.compile("""labels bomb, medic, exit
        safety treated: always (bomb -> F<=5 medic)  budget blasts: sum(bomb) <= 3  task escapes: F exit""")
    events = {2: "bomb", 5: "medic", 9: "bomb", 12: "bomb", 16: "medic", 20: "exit"}
    figures = {
        "walks.png": draw_walks(grid, walks),
        "automaton.png": ms.draw(office["deliver_coffee"].automaton),
        "timeline.png": ms.draw(ms.explain(rescue, [[events[at]] if at in events else [] for at in range(23)])),
    }
    for name, figure in figures.items():
        figure.savefig(name, dpi=100, bbox_inches="tight")
        print(name)


if __name__ == "__main__":
    main()
