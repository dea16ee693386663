"""Random formulas and specs, and the language's definitions evaluated directly on a finite episode."""

from hypothesis import strategies as st

LABELS = ("a", "b", "c")
BOOLEAN = ("!", "&", "|", "->", "<->", "oneof", "atmostone", "count")
PAST = ("Y", "O", "H", "S")
FUTURE = ("X", "WX", "F", "G", "never", "U", "W", "R")
BINARY = ("&", "|", "->", "<->", "oneof", "atmostone", "count", "S", "U", "W", "R")
SPELLINGS = {
    "!": ["not", "~", "¬"],
    "&": ["&&", "and", "∧"],
    "|": ["||", "or", "∨"],
    "->": ["=>", "implies", "→"],
    "<->": ["<=>", "iff", "↔"],
    "X": ["next"],
    "F": ["eventually"],
    "G": ["always"],
    "Y": ["previously"],
    "O": ["once"],
    "H": ["historically"],
    "U": ["until"],
    "R": ["release"],
    "S": ["since"],
}


@st.composite
def formulas(draw, depth=3, operators=BOOLEAN + PAST + FUTURE, signs=(), top=None):
    """A tree of (operator, spelling, low, high, *operands). It is a safety formula under each of `signs`."""
    if top is None and (depth == 0 or draw(st.integers(0, 5)) == 0):
        return draw(st.sampled_from([*LABELS * 4, "true", "false"]))
    op = top or draw(st.sampled_from(operators))
    if op == "W" and False in signs:
        op = "R"
    low, high = draw(st.integers(0, 2)), draw(st.none() | st.integers(0, 2))
    if op in ("X", "WX", "Y") or (high is None and op in FUTURE and (op in ("F", "U")) in signs and op != "W"):
        high = 0
    low = 0 if op == "W" or (draw(st.booleans()) and high is None) else low
    if op in PAST:
        operators = tuple(o for o in operators if o not in FUTURE)
    if op == "count":
        operators = BOOLEAN
    flipped = tuple(not sign for sign in signs)
    inner = {"!": [flipped], "never": [flipped], "->": [flipped, signs], "atmostone": [flipped] * 2}
    inner |= dict.fromkeys(("<->", "oneof"), [signs + flipped] * 2)
    operands = [draw(formulas(depth - 1, operators, s)) for s in inner.get(op, [signs] * (1 + (op in BINARY)))]
    spelling = draw(st.sampled_from([op, *SPELLINGS.get(op, [])]))
    return (op, spelling, low, None if high is None or op == "W" else low + high, *operands)


def text(formula):
    if isinstance(formula, str):
        return formula
    op, spelling, low, high, *operands = formula
    args = [f"({text(operand)})" for operand in operands]
    if op in ("oneof", "atmostone"):
        return f"{op}({', '.join(args)})"
    if op == "count":
        return f"0.3 * {args[0]} - 0.1 * {args[1]} >= 0.{low}"
    if op in ("X", "WX", "Y"):
        spelling += f"[{low}]" * (low != 1)
    elif op in PAST + FUTURE and (low, high) != (0, None):
        spelling += f"<={high}" if low == 0 else f"[{low}:{'' if high is None else high}]"
    return f"{spelling} {args[0]}" if len(args) == 1 else f"{args[0]} {spelling} {args[1]}"


def holds(formula, trace, i=0):
    if isinstance(formula, str):
        return formula == "true" or formula in trace[i]
    op, _, low, high, *operands = formula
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


def rule_text(signs, depth):
    """Often a conjunction, under `G` or not, so that splitting into parts is exercised."""
    body = formulas(depth, signs=signs).map(text)
    conjunct = st.tuples(st.sampled_from(["(initially ({}))", "(G ({}))", "(G ({}))"]), body).map(
        lambda p: p[0].format(p[1])
    )
    return st.lists(conjunct, min_size=1, max_size=2).map(" & ".join)


@st.composite
def budgets(draw, rules):
    weights = st.sampled_from(["1", "0.1", "2.5", "-0.5", "-1"])
    terms = st.sampled_from([*LABELS, "(a & b)", "(!c)", "(a + b >= 1)", "a * c", "1", *rules])
    cost = " + ".join(f"{draw(weights)} * {term}" for term in draw(st.lists(terms, min_size=1, max_size=3)))
    aggregates = [
        "sum({})",
        "mean({})",
        "sum({}, window=3)",
        "sum({}, window=1)",
        "sum({}, discount=0.5)",
        "E[sum({})]",
    ]
    aggregate = draw(st.sampled_from(aggregates)).format(cost)
    limit = draw(st.sampled_from(["0.33", "1.01"] if "discount" in aggregate else ["0", "0.3", "1", "2.5", "-0.5"]))
    return f"{aggregate} {draw(st.sampled_from(['<=', '<']))} {limit}"


@st.composite
def specs(draw, depth=2, max_properties=3):
    assumptions = ["true", "true", "atmostone(a, b, c)", "oneof(a, b)", "a -> c", "b | c", "a <-> !c"]
    lines = [f"labels {', '.join(draw(st.permutations(LABELS)))}", f"assume {draw(st.sampled_from(assumptions))}"]
    rules, plain = [], formulas(1, BOOLEAN).map(text)
    for i in range(draw(st.integers(1, max_properties))):
        kind = draw(st.sampled_from(["safety", "recovering safety", "task", "reach_avoid", "pctl", "budget", "budget"]))
        if kind == "budget":
            body = draw(budgets(rules))
        elif kind == "reach_avoid":
            body = f"reach {draw(plain)} avoid {draw(plain)} {draw(st.sampled_from(['', 'within 0', 'within 3']))}"
        elif kind == "pctl":
            path = draw(rule_text((True,), depth))
            body = f"P{draw(st.sampled_from(['>=0.5', '<0.5', '=?']))} [ {draw(st.sampled_from(['', '!']))}({path}) ]"
        else:
            body = draw(rule_text(() if kind == "task" else (True,), depth))
        rules += [f"p{i}"] * (kind == "recovering safety")
        lines.append(f"{kind} p{i}: {body}")
    return "\n".join(lines)


def traces(letters, max_size=10):
    return st.lists(st.sampled_from(letters), min_size=1, max_size=max_size)
