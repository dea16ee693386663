"""Questions about all episodes."""

from hypothesis import given, settings
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec import testing

TWO_RULES = testing.specs(max_properties=2).filter(lambda t: "p1" in t and "budget" not in t and "pctl" not in t)


@given(TWO_RULES, st.data())
@settings(max_examples=40)
def test_implication(text, data):
    spec = ms.compile(text)
    relation = ms.implies(spec, "p0", "p1")
    trace = relation.trace or data.draw(testing.traces(spec, max_size=6))
    result = spec.run(trace)
    assert (result["p0"].satisfied and not result["p1"].satisfied) == (not relation)
    assert not ms.equivalent(spec, "p0", "p1") or (relation and ms.implies(spec, "p1", "p0"))
