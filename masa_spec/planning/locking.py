"""The lock around unified-planning, whose problems share walkers that keep state."""

from masa_spec.util.threads import ProcessLock

planning_lock = ProcessLock()
