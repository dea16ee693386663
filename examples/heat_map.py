"""The chance of reaching the goal without touching blue, at random and at best. Needs `matplotlib`.

Writes colour_grid.png in the working directory.
"""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import masa_spec as ms

ARROWS = "←→↓↑·"


def main() -> None:
    model = ms.Model.from_env("colour_grid_world")
    spec = ms.compile("labels blue, goal  pctl p: Pmax=? [ !blue U goal ]")
    at_random, best = ms.verify(spec, model, np.full((81, 5), 0.2))["p"], ms.verify(spec, model)["p"]
    figure = Figure(figsize=(9.5, 4), layout="constrained")
    panels = (
        ("A random policy: chance of success", at_random.values, {"cmap": "viridis"}),
        (
            "The best policy: chance of failure",
            np.maximum(1 - best.values, 1e-7),
            {"cmap": "viridis_r", "norm": LogNorm()},
        ),
    )
    for axes, (title, values, colours) in zip(figure.subplots(1, 2), panels, strict=True):
        figure.colorbar(axes.imshow(values.reshape(9, 9), **colours))
        axes.set(title=title, xticks=[], yticks=[])
        for name in ("start", "blue", "goal"):
            row, column = divmod(model.labels[name].argmax(), 9)
            axes.text(column, row + 0.35, name, ha="center", size=8, bbox={"color": "white", "pad": 1})
    for state in np.flatnonzero(~model.labels["blue"] & ~model.labels["goal"]):
        axes.text(state % 9, state // 9, ARROWS[best.policy[state]], ha="center", va="center")
    figure.savefig("colour_grid.png", dpi=90)
    print(f"from the start: {at_random.probability:.4f} at random, {best.probability:.6f} at best")


if __name__ == "__main__":
    main()
