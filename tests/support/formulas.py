"""The language's definitions, evaluated directly on a finite episode."""

from itertools import combinations

from hypothesis import strategies as st

LABELS = ("a", "b", "c")


def holds(formula, trace, i=0):
    if isinstance(formula, str):
        return formula == "true" or formula in trace[i]
    op, _, low, high, operands = formula
    left, right = (lambda j: holds(operands[0], trace, j)), (lambda j: holds(operands[-1], trace, j))
    reach = len(trace) if high is None else high
    later, earlier = range(i + low, min(i + reach + 1, len(trace))), range(max(i - reach, 0), i - low + 1)
    return {
        "!": lambda: not left(i),
        "&": lambda: left(i) and right(i),
        "|": lambda: left(i) or right(i),
        "->": lambda: not left(i) or right(i),
        "<->": lambda: left(i) == right(i),
        "oneof": lambda: left(i) != right(i),
        "atmostone": lambda: not (left(i) and right(i)),
        "count": lambda: 3 * left(i) - right(i) >= low,
        "X": lambda: i + low < len(trace) and left(i + low),
        "WX": lambda: i + low >= len(trace) or left(i + low),
        "Y": lambda: i - low >= 0 and left(i - low),
        "F": lambda: any(map(right, later)),
        "G": lambda: all(map(right, later)),
        "never": lambda: not any(map(right, later)),
        "O": lambda: any(map(right, earlier)),
        "H": lambda: all(map(right, earlier)),
        "U": lambda: any(right(j) and all(map(left, range(i, j))) for j in later),
        "R": lambda: all(right(j) or any(map(left, range(i, j))) for j in later),
        "W": lambda: any(right(j) and all(map(left, range(i, j))) for j in later) or all(map(left, later)),
        "S": lambda: any(right(j) and all(map(left, range(j + 1, i + 1))) for j in earlier),
    }[op]()


def traces(letters, max_size=10):
    return st.lists(st.sampled_from(letters), min_size=1, max_size=max_size)


EVERY_LETTER = [frozenset(c) for size in range(4) for c in combinations(LABELS, size)]
