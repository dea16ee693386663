"""Spaces as vectors."""

from gymnasium import spaces

from masa_spec.diagnostics import UsageError


def flat_space(space: spaces.Space, advice: str) -> spaces.Box:
    try:
        flat = spaces.flatten_space(space)
    except NotImplementedError:
        flat = None
    if not isinstance(flat, spaces.Box):
        raise UsageError(f"Gymnasium cannot flatten the observation space {space} to a vector of fixed size: {advice}")
    return flat
