"""Users' text in messages and tables."""

import pytest
from helpers import Script

import masa_spec as ms


def test_control_characters_in_a_name_reach_no_terminal():
    spec = ms.compile('labels "a\x1b[2J" safety "p\x9b\u202e": never "a\x1b[2J"')
    with pytest.raises(ms.LabelError) as error:
        spec.run([{"a\x1b[2K"}])
    report = ms.evaluate(spec, lambda: Script([], []), episodes=1)
    for text in (
        str(error.value),
        repr(spec),
        repr(spec.monitor()),
        str(report),
        spec[spec.names[0]].automaton.to_hoa(),
    ):
        assert text.replace("\n", "").isprintable()
