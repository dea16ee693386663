"""Tools for finding out that a spec, a monitor or an environment is wrong."""

from masa_spec.testing.checking import check_monitor
from masa_spec.testing.falsifying import Counterexample, falsify
from masa_spec.testing.recorded_tests import run_tests
from masa_spec.testing.semantics import reference
from masa_spec.testing.spec_texts import specs
from masa_spec.testing.walking import traces

__all__ = ["Counterexample", "check_monitor", "falsify", "reference", "run_tests", "specs", "traces"]
