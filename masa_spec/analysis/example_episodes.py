"""Shortest episodes that satisfy or violate a property, as text."""

from masa_spec.analysis.state_graph import shortest
from masa_spec.analysis.timeline import show_trace
from masa_spec.diagnostics import SpecError, UsageError
from masa_spec.spec import Spec


def example_episode(spec: Spec, name: str, fails: bool) -> str | None:
    """As a `test` writes it, or None if there is none. If that cannot be told, the reason in parentheses."""
    if not all(rule.has_automaton for rule in spec.select(name).all_rules):
        return "(too large to search: give a log to explain)"
    try:
        trace = shortest(spec, [name], lambda failed: bool(failed) == fails, most=100_000)
    except (UsageError, SpecError):  # it needs signals or a model, or the search is too long
        return "(not found)"
    return None if trace is None else show_trace(trace, spec.labels)
