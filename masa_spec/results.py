"""What every result shares: it is never true or false by itself, since `if result:` would read as safe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from masa_spec.diagnostics import UnknownNameError
from masa_spec.util.text import did_you_mean


class NoTruthValue:
    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError(f"a {type(self).__name__} is neither true nor false: read `.satisfied`, `.holds` or the like")


@dataclass(frozen=True)
class Result(NoTruthValue):
    """What a tool says of one property. `holds` is None for a query, and where the tool cannot tell."""

    kind: str
    holds: bool | None
    is_query: bool


T = TypeVar("T")
R = TypeVar("R", bound=Result)


def unknown_property(name: Any, known: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(f"there is no property {name!r}; {did_you_mean(name, known)}")


class ByName(NoTruthValue, dict[str, T]):
    """Something for each property. An unknown name is answered with the closest known one."""

    def __missing__(self, name: str) -> T:
        raise unknown_property(name, self)


class Results(ByName[R]):
    @property
    def holds(self) -> bool:
        """Whether every property but the queries is established."""
        return all(result.holds or result.is_query for result in self.values())
