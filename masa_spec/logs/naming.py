"""What columns are called: those of a spec's readings, and those that tell episodes and times."""

import re
from functools import lru_cache
from itertools import takewhile

from masa_spec.ir.nodes import Get, Reading
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.logs.rows import key
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.predicates.fetching import Input
from masa_spec.runtime.vocabulary import Vocabulary

#: Where each source is looked for, best first. Under "", its fields are columns of their own.
_SOURCES = {
    "obs": ("obs", "observation", "observations", "state", "states"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "info": ("info", "infos", ""),
    SUPPLIED: ("labels", "info.labels", "", "info", "infos"),
}
NOW, NEXT = ("{}",), ("next_{}", "{}_next", "new_{}")
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_PREFIX = "(next|is|was|episode|ep|env|agent|step|final|infos?|timelimit)*"
#: Patterns for a name's `key`. docs/logs.md lists them. The first five may also follow a `.`, `/` or `:`.
_ROLES = {
    "episode": "i?(episode|épisode|episodio|ep(?!s$)|trial|traj(ectory|ectorie)?|rollout)s?"
    "(id|index|idx|number|num|no|nr|name)?s?",
    "start": "isfirsts?|episodestarts?",
    "terminated": f"{_PREFIX}(terminal|terminated|termination)s?",
    "truncated": f"{_PREFIX}(truncated|truncation|timeout|timedout)s?",
    "done": f"{_PREFIX}(done|islast)s?",
    "step": "step|timestep",
    "counter": "t|(info|episode|ep|env|global)?(step|timestep|frame|tick)s?(index|idx|id|number|count)?",
    "clock": r"(info|sim|wall|elapsed)?(t|time|timestamp|stamp|clock|datetime|elapsed)\(?(s|secs?|seconds|[muμn]s)?\)?",
    "index": "|index|unnamed:0|indexlevel\\d+",
}
_OBSERVATION = re.compile(r"((next|new)[\W_]?)?(obs|observation|state)s?(next)?(?![a-z])", re.IGNORECASE)
_IS_NEXT = re.compile(r"^(next|new)|^[a-z]+?[\W_\d]*next(?![a-z])", re.IGNORECASE)


@lru_cache(maxsize=1 << 16)
def role(name: str) -> str | None:
    first, *rest = map(key, re.split("[./:]", name))
    last = rest[-1] if rest and first not in (*_SOURCES["obs"], *_SOURCES["action"], SUPPLIED) else "?"
    fits = (
        r for i, r in enumerate(_ROLES) if any(re.fullmatch(_ROLES[r], x) for x in (key(name), last)[: 1 + (i < 5)])
    )
    return next(fits, None)


def linking_sources(names: list[str], wanted: "Wanted") -> set[str]:
    """If the rows are transitions, the sources that show it, by having columns both for a state and for the next."""
    observations = (name for name in names if _OBSERVATION.match(name))
    if {bool(_IS_NEXT.search(name)) for name in observations} == {False, True}:
        return {"obs"}
    keys = set(map(key, names))
    unread = keys - set(map(key, wanted.names))
    return {
        path.source
        for path in (*wanted.inputs, *wanted.labels)
        if path.source in ("info", SUPPLIED)
        and keys.intersection(map(key, spellings(path)))
        and unread.intersection(map(key, spellings(path, NEXT)))
    }


def spellings(path: Reading, forms: tuple[str, ...] = NOW) -> list[str]:
    """The names that a reading's column may have, best first."""
    source, steps = path
    starts = [(start, steps) if start else (str(steps[0]), steps[1:]) for start in _SOURCES[source] if start or steps]
    names = [str(Reading(form.format(start), rest)) for start, rest in starts for form in forms]
    return names + [f"{Reading(start, rest)}_next" for start, rest in starts if rest and NEXT[1] in forms]


class Wanted:
    """What a spec needs of a log. `inputs` has those that each path serves; a path stops where an array is read whole.

    `named` are the columns that the caller named.
    """

    def __init__(self, vocabulary: Vocabulary, *named: str | None) -> None:
        inputs = [own for own in vocabulary.predicates.for_arrays(NUMPY).inputs if own.reading.source in _SOURCES]
        paths = {access: _path(access.reading) for access in inputs}
        self.inputs: dict[Reading, list[Input]] = {}
        for access, path in paths.items():
            self.inputs.setdefault(next(p for p in _prefixes(path) if p in paths.values()), []).append(access)
        self.labels = [Reading(SUPPLIED, (name,)) for name in vocabulary.declared]
        self.names = {name for path in (*self.inputs, *self.labels) for name in spellings(path)}
        wholes = (whole for path in (*self.inputs, *self.labels) for whole in _prefixes(path))
        self.keys = {key(name) for path in wholes for name in spellings(path, NOW + NEXT)}
        self.keys |= {key(name) for name in named if name is not None}
        optional = [path for path, own in self.inputs.items() if own[0].presence or default_of(own) is not None]
        self.may_be_blank = {key(name) for path in optional for name in spellings(path)}

    def may_need(self, name: str) -> bool:
        """False only for a column that is surely not read."""
        return role(name) is not None or key(name).startswith((*self.keys, "labels"))


def default_of(inputs: list[Input]) -> float | None:
    """What the first `.get` among these gives for a blank."""
    return next((step.default for own in inputs for step in own.reading.steps if isinstance(step, Get)), None)


def _path(reading: Reading) -> Reading:
    plain = (step.key if isinstance(step, Get) else step for step in reading.steps)
    return Reading(reading.source, tuple(takewhile(lambda s: isinstance(s, str) or (type(s) is int and s >= 0), plain)))


def _prefixes(path: Reading) -> list[Reading]:
    return [Reading(path.source, path.steps[:length]) for length in range(len(path.steps) + 1)]
