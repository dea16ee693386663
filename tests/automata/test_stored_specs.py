"""The example specs of 0.2.0 keep their state numbers. format_1.json has what that release gave: never update it."""

import itertools
import json
import zlib
from pathlib import Path

import pytest

import masa_spec as ms

STORED = json.loads(Path(__file__).with_name("format_1.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", STORED)
def test_state_numbers(name):
    """Each automaton's size, and a checksum of its transitions on the feasible sets of up to three labels."""
    spec = ms.compile(STORED[name]["text"])
    sets = (frozenset(own) for size in range(4) for own in itertools.combinations(spec.labels, size))
    bit = spec.vocabulary.alphabet.bit
    letters = [own for own in sets if not spec.vocabulary.infeasibility(sum(bit[label] for label in own))]
    assert len(letters) == STORED[name]["letters"]
    for prop, stored in STORED[name]["automata"].items():
        automaton = spec[prop].automaton
        table = [[automaton.step(state, own) for own in letters] for state in range(automaton.num_states)]
        assert [len(table), zlib.crc32(repr(table).encode())] == stored
