"""Drawing 1000 violating traces of length 50 for a 100-state property, beside as many unconstrained lists.

python benchmarks/traces.py
"""

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from timing import best_times

import masa_spec as ms
from masa_spec import testing

TEXT = "labels a, b, c  safety p: G (a -> F<=32 (b & X b)) & G (c -> X !c)"


def draw(strategy: st.SearchStrategy) -> None:
    drawn = []

    @settings(
        max_examples=1000,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(trace: list) -> None:
        drawn.append(trace)

    collect()
    assert len(drawn) == 1000


def main() -> None:
    calls = {
        "ours": lambda: draw(testing.traces(ms.compile(TEXT), violating="p", min_size=50, max_size=50)),
        "plain": lambda: draw(st.lists(st.frozensets(st.sampled_from("abc")), min_size=50, max_size=50)),
    }
    times, states = best_times(calls, 2), ms.compile(TEXT)["p"].automaton.num_states
    print(
        f"{states} states: {times['ours']:.1f} s; "
        f"unconstrained lists of sets take {times['plain'] / times['ours']:.1f} times as long"
    )


if __name__ == "__main__":
    main()
