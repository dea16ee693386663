"""A second opinion on what a spec means."""

from masa_spec.testing.reference_monitor import ReferenceMonitor, reference

__all__ = ["ReferenceMonitor", "reference"]
