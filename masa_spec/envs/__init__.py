"""The bundled environments. Importing this package registers them with Gymnasium."""

from typing import Any

import gymnasium as gym

from masa_spec.diagnostics import UsageError
from masa_spec.util.text import did_you_mean

# From each module's name to the name of its environment.
BUNDLED = {
    "colour_grid_world": "ColourGridWorld",
    "colour_bomb_grid_world": "ColourBombGridWorld",
    "cont_cartpole": "ContCartPole",
    "letter_world": "LetterWorld",
}
_TIME_LIMITS = {"letter_world": 75}
for _module, _name in BUNDLED.items():
    gym.register(
        f"masa_spec/{_name}-v0", f"masa_spec.envs.{_module}:{_name}", max_episode_steps=_TIME_LIMITS.get(_module)
    )


def make(name: str, **options: Any) -> gym.Env:
    """`gymnasium.make`, which also knows both short names of each bundled environment."""
    short = BUNDLED.get(name, name)
    try:
        return gym.make(f"masa_spec/{short}-v0" if short in BUNDLED.values() else name, **options)
    except gym.error.UnregisteredEnv as error:
        raise UsageError(f"unknown environment {name!r}; {did_you_mean(name, [*BUNDLED, *gym.registry])}") from error
