"""Draws the tour's two walks, an automaton and a timeline, into the working directory. Needs `matplotlib`."""

from pathlib import Path

from matplotlib.figure import Figure
from tour import WALKS

import masa_spec as ms
from masa_spec.envs.colour_grid_world import ColourGridWorld

COLOURS = {"start": "#e0e0e0", "blue": "#64b5f6", "green": "#a5d6a7", "purple": "#ce93d8", "goal": "#ffe082"}


def draw_walks(walks: dict[str, list[int]]) -> Figure:
    figure = Figure(figsize=(8, 4))
    for axes, (title, states) in zip(figure.subplots(1, len(walks)), walks.items(), strict=True):
        for state, labels in enumerate(ColourGridWorld.labels):
            (row, column), name = divmod(state, 9), min(labels, default="")
            axes.bar(column, 1, 1, row - 0.5, color=COLOURS.get(name, "#fafafa"), edgecolor="#cfd8dc")
            axes.text(column, row + 0.4, name, ha="center", size=6)
        axes.plot([state % 9 for state in states], [state // 9 for state in states], "-o", color="#37474f", ms=4)
        axes.set(title=title, aspect=1, xlim=(-0.5, 8.5), ylim=(8.5, -0.5), xticks=[], yticks=[])
    return figure


def main() -> None:
    grid, walks = ColourGridWorld(), {}
    for title, (seed, actions) in WALKS.items():
        walks[f"Walking {title}"] = [grid.reset(seed=seed)[0], *(grid.step(action)[0] for action in actions)]
    office = ms.load(Path(__file__).with_name("office_world.masa"))
    rescue = ms.compile("""labels bomb, medic, exit
        safety treated: always (bomb -> F<=5 medic)  budget blasts: sum(bomb) <= 3  task escapes: F exit""")
    events = {2: "bomb", 5: "medic", 9: "bomb", 12: "bomb", 16: "medic", 20: "exit"}
    figures = {
        "walks.png": draw_walks(walks),
        "automaton.png": ms.draw(office["deliver_coffee"].automaton),
        "timeline.png": ms.draw(ms.explain(rescue, [[events[at]] if at in events else [] for at in range(23)])),
    }
    for name, figure in figures.items():
        figure.savefig(name, dpi=100, bbox_inches="tight")
        print(name)


if __name__ == "__main__":
    main()
