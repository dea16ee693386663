"""The compiler's check, after each edit. It blanks out the properties and tests that passed and that nothing touched.

The text keeps its offsets, and the check is the compiler's own. It can miss only what takes several untouched
properties together, such as the limit on nodes, which the whole compile that follows finds.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

from masa_spec.diagnostics import Source
from masa_spec.editor.workspace import Workspace
from masa_spec.lowering.scope import Symbol
from masa_spec.lowering.statements import Analysis
from masa_spec.syntax import tree
from masa_spec.syntax.keywords import PROPERTY_KEYWORDS, RESERVED, SOFT_STATEMENTS, STATEMENT_FORMS
from masa_spec.syntax.parser import split_statements, tokenise
from masa_spec.syntax.sources import MAX_BYTES

# No token spans lines, so a keyword that leads a line starts a statement.
_STARTS = re.compile(rf"^[ \t]*(?:{'|'.join(RESERVED.intersection(STATEMENT_FORMS))})[ \t]", re.MULTILINE)
_FAULTY = "faulty"


class Passage(NamedTuple):
    """Some lines of a file. If they are one property or test and no more, it has that `kind` and `name`."""

    words: frozenset[str]
    kind: str
    name: str
    sets_scene: bool  # whether it may hold a `period` or an `import`, which changes how the text below it reads


class Placed(NamedTuple):
    start: int
    text: str
    passage: Passage
    scene: int  # a hash of the passages above that set it


class LiveCheck:
    """For the successive texts of one file."""

    def __init__(self) -> None:
        self._passages: dict[str, Passage] = {}
        self._sound: set[str] = set()  # the passages that held no error
        self._passed: dict[tuple[str, int], dict[str, Hashable]] = {}  # with the meaning that each word then had
        self.skipped = 0  # how many properties the latest check left out

    def __call__(self, source: Source, workspace: Workspace) -> Analysis:
        if len(source.text.encode(errors="replace")) > MAX_BYTES:
            return workspace.check(source)
        parts = list(self._split(source.text))
        self._passages = {part.text: part.passage for part in parts}
        skipped = self._untouched(parts)
        while True:
            skipped = _unneeded(skipped, parts)
            analysis = _check_without(skipped, source, workspace)
            meanings = _Meanings(analysis, skipped)
            unaffected = [part for part in skipped if meanings.still(self._passed[part.text, part.scene], part)]
            if _has_faulty_test(analysis):
                unaffected = []
            if len(unaffected) == len(skipped):
                self._remember(parts, skipped, analysis, meanings)
                return analysis
            skipped = unaffected

    def _split(self, text: str) -> Iterator[Placed]:
        scene, starts = 0, [match.start() for match in _STARTS.finditer(text, 1)]
        for start, end in pairwise([0, *starts, len(text)]):
            own = text[start:end]
            passage = self._passages.get(own) or _passage(own)
            yield Placed(start, own, passage, scene)
            if passage.sets_scene:
                scene = hash((scene, *re.findall(r"(?:period|import)\b.*", own)))

    def _untouched(self, parts: list[Placed]) -> list[Placed]:
        """An error's message may depend on the statement after it, so that one stays."""
        definitions = Counter(part.passage.name for part in parts)
        found = [
            part
            for before, part in pairwise(parts)
            if (part.text, part.scene) in self._passed
            and definitions[part.passage.name] == 1
            and before.text in self._sound
        ]
        first = next((part for part in found if part.passage.kind != "test"), None)
        return [part for part in found if part is not first]  # and so does one property, or the spec might have none

    def _remember(self, parts: list[Placed], skipped: list[Placed], analysis: Analysis, meanings: "_Meanings") -> None:
        passed = {(part.text, part.scene): self._passed[part.text, part.scene] for part in skipped}
        name, tests = analysis.partial.source.name, analysis.partial.tests
        # Whether a test may hold a label that has no definition of its own depends on the whole file.
        unsettled = {
            test.name for test in tests if any(not labels <= analysis.symbols.keys() for labels, _ in test.trace)
        }
        faulty_lines = {error.line for error in analysis.errors if error.file == name}
        self._sound, line = set(), 1
        for part in parts:
            last = line + part.text.count("\n", 0, -1)
            if faulty_lines.isdisjoint(range(line, last + 1)):
                self._sound.add(part.text)
            line = last + 1
            symbol = analysis.symbols.get(part.passage.name) if part.passage.kind else None
            if part.passage.name in unsettled:
                continue
            if symbol is not None and symbol.passed and symbol.kind == part.passage.kind and _is_in(symbol, part, name):
                passed[part.text, part.scene] = meanings.of(part)
        self._passed, self.skipped = passed, len(skipped)


def _passage(text: str) -> Passage:
    tokens = tokenise(Source(text))
    words = frozenset(token.strip('"') for token in tokens)
    head = 2 if tokens[:1] == ["recovering"] else 1
    kind, sets_scene = " ".join(tokens[:head]), any(token.type in ("PERIOD", "IMPORT") for token in tokens)
    if kind in (*PROPERTY_KEYWORDS, "test") and len(tokens) > head and len(list(split_statements(tokens))) == 1:
        return Passage(words, kind, tokens[head].strip('"'), False)
    return Passage(words, "", "", sets_scene or tokens[-1:] in [[word] for word in SOFT_STATEMENTS])


def _unneeded(untouched: list[Placed], parts: list[Placed]) -> list[Placed]:
    """Those that no statement which is checked may name, or take an inline label from."""
    by_name, starts = {part.passage.name: part for part in untouched}, {part.start for part in untouched}
    checked = [part for part in parts if part.start not in starts]
    in_tests = (word for part in checked if part.passage.kind == "test" for word in part.passage.words)
    tested = {word for word in in_tests if re.search("[<>=]", word)}
    checked += [by_name.pop(part.passage.name) for part in untouched if any(word in part.text for word in tested)]
    for part in checked:
        checked += [by_name.pop(word) for word in part.passage.words if word in by_name]
    return list(by_name.values())


def _is_in(symbol: Symbol, part: Placed, file: str) -> bool:
    return symbol.span.source.name == file and part.start <= symbol.span.start < part.start + len(part.text)


def _check_without(parts: list[Placed], source: Source, workspace: Workspace) -> Analysis:
    pieces, at = list[str](), 0
    for part in parts:
        pieces += source.text[at : part.start], "\n".join([" " * len(line) for line in part.text.split("\n")])
        at = part.start + len(part.text)
    return workspace.check(Source("".join([*pieces, source.text[at:]]), source.name))


def _has_faulty_test(analysis: Analysis) -> bool:
    """A test may name the inline labels of any property, and its hints offer every property's name."""
    tests = (statement for statement in analysis.statements if isinstance(statement, tree.TestStatement))
    return any(not analysis.symbols[test.name.value].passed for test in tests)


class _Meanings:
    """What each word stands for in one check. The empty word stands for the period and the library."""

    def __init__(self, analysis: Analysis, skipped: list[Placed]) -> None:
        self._skipped = {part.passage.name: part for part in skipped}
        self._symbols, self._known = analysis.symbols, dict[str, Hashable]()
        self._general = analysis.partial.period, any(isinstance(s, tree.Library) for s in analysis.statements)

    def of(self, part: Placed) -> dict[str, Hashable]:
        """Those of its words, and of the words of the macros that it uses."""
        found, waiting = dict[str, Hashable](), ["", *part.passage.words - {part.passage.name}]
        for word in waiting:
            if word not in found:
                found[word] = self._meaning(word, part.start)
                if (symbol := self._symbols.get(word)) is not None and symbol.macro is not None:
                    uses = tree.expressions_in(symbol.macro.body)
                    waiting += [use.value for use in uses if use.kind in ("name", "quoted", "call")]
        return found

    def still(self, meanings: dict[str, Hashable], part: Placed) -> bool:
        """A use of a faulty name draws no error of its own."""
        if part.passage.name in self._symbols:  # an imported file has that name too
            return False
        return all(self._meaning(word, part.start) in (meaning, _FAULTY) for word, meaning in meanings.items())

    def _meaning(self, word: str, at: int) -> Hashable:
        if (other := self._skipped.get(word)) is not None:
            return other.passage.kind if other.start < at else "later"
        if (symbol := self._symbols.get(word)) is None:
            return None if word else self._general
        if symbol.usable_from is None or symbol.usable_from > (at,):
            return "later"
        if word not in self._known:
            self._known[word] = _FAULTY if symbol.faulty else _definition(symbol)
        return self._known[word]


def _definition(symbol: Symbol) -> Hashable:
    if symbol.kind in (*PROPERTY_KEYWORDS, "test"):
        return symbol.kind
    if symbol.macro is not None:
        return symbol.macro.name.span.through(symbol.macro.body.span).text
    return symbol.kind, symbol.value and (symbol.value.node, frozenset(symbol.value.attributes))
