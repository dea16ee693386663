"""Every feasible label set, listed, and the place of any in that list."""

from collections.abc import Iterator, Mapping

import numpy as np

from masa_spec.automata.bdd import FALSE, Bdd, TooLarge
from masa_spec.diagnostics import Issue, Source, Span
from masa_spec.runtime.vocabulary import Vocabulary

MOST_LETTERS = 4096
STAGE = 8  # labels that are looked up at once
_MOST_WORK = 3_000_000


class LetterList:
    """`rows` is bool[letters, the alphabet's labels]. The `steady` ones come first, in the language's order, and then
    those in which a reading is missing. `places` has the index of each, as a sum of bits.

    `trie[node + code]` reads a stage of labels, from the node 0. The last stage gives the index, or `len(rows)`.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        alphabet, bdd = vocabulary.alphabet, Bdd(_MOST_WORK)
        order = alphabet.order(alphabet.labels)
        levels, bits = {name: level for level, name in enumerate(order)}, [alphabet.bit[name] for name in order]
        try:
            steady = alphabet.feasible(order, bdd, levels)
            early = bdd.and_(alphabet.feasible_early(order, bdd, levels), steady ^ 1)
            letters = sorted(_members(bdd, steady, bits))
            self.steady = len(letters)
            letters += sorted(_members(bdd, early, bits))
        except TooLarge:
            raise _too_many(vocabulary.module.source, vocabulary.module.spans).as_error() from None
        self.places = {letter: place for place, letter in enumerate(letters)}
        self.rows = np.array([[letter >> i & 1 for i in range(len(order))] for letter in letters], bool)
        self.stages = max(1, -(-len(order) // STAGE))
        self.trie = self._trie(letters)

    def _trie(self, letters: list[int]) -> np.ndarray:
        size, blocks = 1 << STAGE, list[np.ndarray]()
        nodes, first = {0: 0}, 0  # by the labels read so far; after them comes a node for all that is infeasible
        for stage in range(self.stages):
            shift, is_last = STAGE * stage, stage == self.stages - 1
            prefixes = dict.fromkeys(letter & (size << shift) - 1 for letter in letters)
            first += size * (len(nodes) + 1)
            targets = np.arange(len(prefixes) + 1) if is_last else first + size * np.arange(len(prefixes) + 1)
            blocks.append(np.full((len(nodes) + 1, size), targets[-1]))
            for place, prefix in enumerate(prefixes):
                blocks[-1][nodes[prefix & (1 << shift) - 1], prefix >> shift] = targets[place]
            nodes = {prefix: place for place, prefix in enumerate(prefixes)}
        return np.concat(blocks, axis=None)


def _members(bdd: Bdd, diagram: int, bits: list[int]) -> Iterator[int]:
    waiting, count = [(diagram, 0, 0)] if diagram != FALSE else [], 0
    while waiting:
        f, level, letter = waiting.pop()
        if level < len(bits):
            sides = zip(bdd.cofactors(f, level), (letter, letter + bits[level]), strict=True)
            waiting += [(rest, level + 1, own) for rest, own in sides if rest != FALSE]
        elif (count := count + 1) > MOST_LETTERS:
            raise TooLarge
        else:
            yield letter


def _too_many(source: Source, spans: Mapping[str, Span]) -> Issue:
    message = f"a set of tasks lists every feasible label set, and these are past the limit of {MOST_LETTERS:,}"
    hint = "say which labels cannot hold together, as in `assume atmostone(a, b, c)`"
    return Issue("limit", next(iter(spans.values()), Span(source, 0, 0)), message, hint)
