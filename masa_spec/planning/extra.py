"""The one error that must exist without unified-planning."""

from masa_spec.diagnostics import MasaError


class MissingExtraError(MasaError, ModuleNotFoundError):
    """The extra `planning` is not installed."""
