"""`specs`: a Hypothesis strategy of valid spec texts, over the whole language."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from masa_spec.diagnostics import UsageError
from masa_spec.syntax.keywords import written
from masa_spec.testing.formula_texts import BOOLEAN, PAST, formulas

# Most arbitrary formulas are decided at position 0, so most rules follow a pattern that people write.
_SAFETY = (
    "G ({0} -> F[{low}:{high}] {1})", "G ({0} -> ({1} U<={high} {2}))", "G ({0} -> G[1:{high}] {1})", "G F<={high} {0}",
    "G ({0} -> O[{low}:{high}] {1})", "never G<={high} {0}", "G ({0} -> X[{low}] ({1} W {2}))", "G ({0} -> {1} S {2})",
    "G (rise({0}) -> F<={high} {1})", "forall x in ({0}, {1}): G (x -> !G<={high} !{2})",
)  # fmt: skip
_PATTERNS = ("response_within({0}, {1}, {high})", "absence_between({0}, {1}, {2})")
_TASKS = ("F ({0} & F[1:{high}] ({1} & F {2}))", "{0} U[{low}:{high}] {1}", "F G[{low}:{high}] {0}", "G ({0} -> F {1})")
_KINDS = ("safety", "task", "recovering safety", "budget", "pctl", "reach_avoid", "budget")
_AGGREGATES = ("sum({})", "mean({})", "max({})", "sum({}, window=3)", "sum({}, window=1)", "sum({}, discount=0.9)")
_COMPARISONS = (
    "obs[0] ** 2 > 0.2", "any(obs[0:2] - [0.5, 0] > 0)", "exists i in 0..1: floor(obs[i]) % 2 == 1", "info.load > 0.5",
    "obs[1] > 0 & sqrt(obs[1]) < 1", "count(obs < 0.5) == 1", "where(action > 0, reward, obs[0]) > 0.2",
)  # fmt: skip
_WITH_MEMORY = ("obs[0] > prev(obs[0])", "prev(action) == 1", "any(abs(obs - prev(prev(obs))) > 1)")
_SIGNALS = ("obs[0] * 0.1 + obs[1]", "min(norm(obs), 2) in [0, 2]", "abs(action) / 3 - reward", 'info.get("load", 0.7)')
_LABELS = ("{} > 0.3", "obs[0] <= {} & max(obs) < 1", "info.load >= 0.5 | terminated", "sum(obs[0:2] * obs) > 1")


def specs(
    labels: Sequence[str] = ("a", "b", "c"),
    depth: int = 2,
    max_properties: int = 3,
    max_bound: int = 12,
    signal_budgets: bool = False,
) -> st.SearchStrategy[str]:
    """Texts that compile. `depth` is how deeply operators nest inside a rule's pattern.

    Only with `signal_budgets` may a spec need more than label sets: a budget may then read a signal, a formula may use
    `prev`, and the environment may have to supply the signal `level`.
    """
    if isinstance(labels, str) or not labels or len(set(labels)) < len(labels):
        raise UsageError(f"labels={labels!r} is not a list of different names")
    prefix = "p" * (1 + max(len(name) - len(name.lstrip("p")) for name in labels))
    return _specs([written(name) for name in labels], prefix, depth, max_properties, max_bound, signal_budgets)


@st.composite
def _specs(draw: Any, labels: list[str], prefix: str, depth: int, count: int, bound: int, signal_budgets: bool) -> str:
    def one_of(*choices: Any) -> Any:
        return draw(st.sampled_from(choices))

    a, b, c = (labels * 3)[:3]
    signal, defined, const, macro, cost = (f"{prefix}_{name}" for name in ("signal", "label", "const", "def", "cost"))
    at_most_one, exclusive = f"atmostone({', '.join(labels)})", f"oneof({a}, {b})" if a != b else "true"
    lines = [
        f"labels {', '.join(draw(st.permutations(labels)))}{one_of('', ', ...')}",
        f"assume {one_of('true', 'true', at_most_one, f'{a} -> {c}', f'{b} | {c}', exclusive)}",
        f"const {const} = {draw(st.integers(min(3, bound), bound))}; def {macro}(x, y) = x & !y  # a comment",
        f"cost {cost} = 0.1 * {a} + {one_of('0.7', '-0.2', '1 / 3')} * ({b} | {c})",
    ]
    atoms, terms = list(labels), [*labels, cost, f"({a} & {b})", f"(!{c})", f"({a} + {b} >= 1)", f"{a} * {c}", "1"]
    if draw(st.booleans()):
        lines += [f"signal {signal} = {one_of(*_SIGNALS)}", f"label {defined} = {one_of(*_LABELS).format(signal)}"]
        atoms.append(defined)
        terms += [defined, signal, f"abs({signal}) * {a}", f"({signal} > 0.5)"] if signal_budgets else [defined]

    if draw(st.integers(0, 2)) == 2:
        atoms.append(f"({one_of(*_COMPARISONS + _WITH_MEMORY * signal_budgets)})")
        terms.append(atoms[-1])
    if signal_budgets and "level" not in labels and draw(st.integers(0, 5)) == 5:
        lines.append("signals level in [-3, 3]")
        atoms.append("(level > 0.5)")
        terms.append("level")
    if timed := draw(st.integers(0, 3)) == 3:
        lines.append("period 0.1s  import patterns")

    def rule(is_task: bool) -> str:
        if draw(st.integers(0, 7)) == 7:
            top = one_of("G", "initially")  # at position 0 a defined label may be missing
            return f"{top} ({draw(formulas(atoms if top == 'G' else labels, depth, signs=() if is_task else (True,)))})"
        operands, (x, y, z, *_) = [], draw(st.permutations(atoms)) * 3
        for atom, other in ((x, z), (y, z), (z, x)):
            nested = draw(formulas(atoms, depth - 1, BOOLEAN + PAST)) if draw(st.integers(0, 5)) == 5 else other
            operands.append(one_of(atom, f"!{atom}", f"({atom} | ({nested}))", f"{macro}({atom}, {nested})"))
        low, high = draw(st.integers(0, min(2, bound))), one_of(const, f"{100 * bound + 50}ms" if timed else bound)
        return one_of(*_TASKS if is_task else _SAFETY + _PATTERNS * timed).format(*operands, low=low, high=high)

    for name in (f"{prefix}{i}" for i in range(draw(st.integers(1, count)))):
        kind = one_of(*_KINDS)
        if kind == "budget":
            charged = draw(st.lists(st.sampled_from(list(terms)), min_size=1, max_size=3))
            value = one_of(*_AGGREGATES).format(" + ".join(f"{one_of(1, 0.1, 2.5, -0.7)} * {x}" for x in charged))
            limit = one_of(0.333, 1.0001) if "discount" in value or signal in value else one_of(1, 0.3, 2.5, 0, -0.5)
            body = f"{one_of(value, value, value, f'E[{value}]')} {one_of('<=', '<')} {limit}"
            if not body.startswith("E") and draw(st.integers(0, 3)) == 3:
                kind, body = "pctl", f"P>=0.5 [ {body} ]"
        elif kind == "reach_avoid":
            body = (
                f"reach {one_of(a, atoms[-1])} & !{b} {one_of(f'avoid {b} & {c}', '')} {one_of(f'within {const}', '')}"
            )
        else:
            # Often a conjunction, so that splitting into components is exercised.
            body = " & ".join(f"({rule(kind == 'task')})" for _ in range(one_of(1, 1, 2)))
            if kind == "pctl":
                body = f"{one_of('P>=0.5', 'P<0.5', 'P=?', 'Pmax=?')} [ {one_of('', '!')}({body}) ]"
        if kind == "recovering safety":
            terms.append(name)
        lines.append(f"{kind} {name}: {body}")
    if draw(st.booleans()):
        ending, outcome = one_of("", "terminated"), one_of("satisfied", "violated at 1")
        lines.append(f"test {prefix}_test: {{{a}}} {{}}*2 {ending} expect {name} {outcome}")
    return "\n".join(lines)
