"""What `a S[l:u] b` remembers: the coming positions that an earlier `b` covers, as long as `a` keeps holding.

A register is a tuple of disjoint, ascending (first, last) offsets, where 0 is the position about to be read. Pasts that
cover the same positions are one register, so `O[0:1000] a` has 1001 of them.
"""

FOR_EVER = 1 << 40

Register = tuple[tuple[int, int], ...]


def covers_now(register: Register) -> bool:
    return bool(register) and register[0][0] == 0


def advance(register: Register, left: bool, right: bool, low: int, high: int | None) -> Register:
    spans = list(register) if left else []
    if right:
        last = FOR_EVER if high is None else high
        if spans and spans[-1][1] >= low - 1:
            spans[-1] = spans[-1][0], last
        else:
            spans.append((low, last))
    return tuple([(first - 1 if first else 0, last if last == FOR_EVER else last - 1) for first, last in spans if last])
