"""Plans a path that reaches two goals, avoids a wall and dwells, by gradient descent on robustness. Needs JAX.

Writes plan.png in the working directory.
"""

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import masa_spec as ms

STEPS, SPEED = 40, 0.5
DISCS = {"key": (2, 7, 0.8), "door": (8, 6.5, 0.8), "wall": (4.8, 6.2, 1.7)}
LABELS = "\n".join(f"label {name} = norm(obs - [{x}, {y}]) <= {radius}" for name, (x, y, radius) in DISCS.items())
SPEC = ms.compile(f"""{LABELS}
def dwell(place) = G<=5 place & X[5] place
task errand: G (!wall & all(abs(obs - 5) < 5)) & F<=20 (dwell(key) & F dwell(door))
""")


def path_of(controls):
    """From (1, 1), at a bounded speed along each axis."""
    return 1 + jnp.cumsum(jnp.vstack([jnp.zeros(2), SPEED * jnp.tanh(controls)]), axis=0)


def margin(controls, smooth=None):
    return SPEC.robustness(path_of(controls)[None], smooth=smooth)["errand"][0]


@jax.jit
def ascend(controls, smooth):
    gradient = jax.grad(margin)(controls, smooth)
    return controls + 0.2 * gradient / jnp.linalg.norm(gradient)


controls = first = jnp.full((STEPS, 2), 0.3)
for smooth in jnp.geomspace(1, 50, 600).tolist():  # soft at first, so that every position feels a pull
    controls = ascend(controls, smooth)
before, after = map(jax.jit(margin), (first, controls))
print(f"The margin rose from {before:.2f} to {after:.2f}.")
assert SPEC.observe_batch(path_of(controls)[None])["errand"].satisfied[0]

figure = Figure(figsize=(4.5, 4.5), layout="constrained")
axes = figure.subplots()
for name, (x, y, radius) in DISCS.items():
    axes.add_patch(Circle((x, y), radius, color="#ef9a9a" if name == "wall" else "#a5d6a7"))
    axes.text(x, y + radius + 0.15, name, ha="center")
axes.plot(*path_of(first).T, ":", color="grey", label=f"first guess, margin {before:.2f}")
axes.plot(*path_of(controls).T, ".-", label=f"plan, margin {after:.2f}")
axes.set(xlim=(0, 10), ylim=(0, 10), aspect="equal")
axes.legend(loc="lower right")
figure.savefig("plan.png", dpi=90)
