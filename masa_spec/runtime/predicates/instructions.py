"""The compiled loop that runs a register machine's instructions, on a block of rows at a time.

An instruction is (operation, target, a, b, c). Registers hold floats, and a truth value is 0 or 1.
"""

from typing import Any

import numpy as np
from numba import uint64

from masa_spec.runtime.jit import inlined, kernel

# These load from place `a`, and the next three store register `a` at place `target`, or check it where `b` holds.
LOAD_OBS, LOAD_GIVEN, STORE_LABEL, STORE_NUMBER, CHECK_NAN = range(5)
SHIFT, ADD, SUBTRACT, MULTIPLY, LESS, AT_MOST, ABS, DIVIDE, EQUAL, DIFFERS, WHERE, MIN, MAX = range(5, 18)
SQRT, REMAINDER, POWER, ATAN2, SIN, COS, TAN, EXP, LOG, TANH, FLOOR, CEIL, ROUND = range(18, 31)
_BLOCK = 128  # rows, so that the registers stay in the cache


@kernel
def _apply(operation: int, x: float, y: float, z: float) -> float:
    if operation == EQUAL:
        return x == y
    if operation == DIFFERS:
        return x != y
    if operation == WHERE:
        return y if x else z
    if operation == MIN:
        return np.minimum(x, y)
    if operation == MAX:
        return np.maximum(x, y)
    if operation == SQRT:
        return np.sqrt(x)
    if operation == REMAINDER:
        return np.remainder(x, y)
    if operation == POWER:
        return np.power(x, y)
    if operation == ATAN2:
        return np.arctan2(x, y)
    if operation == SIN:
        return np.sin(x)
    if operation == COS:
        return np.cos(x)
    if operation == TAN:
        return np.tan(x)
    if operation == EXP:
        return np.exp(x)
    if operation == LOG:
        return np.log(x)
    if operation == TANH:
        return np.tanh(x)
    if operation == FLOOR:
        return np.floor(x)
    return np.ceil(x) if operation == CEIL else np.rint(x)


@inlined
def _run_block(
    code: Any, r: Any, carried: Any, block: Any, first: Any, size: Any, obs: Any, given: Any, labels: Any, numbers: Any
) -> bool:
    """The usual operations have loops of their own, which the compiler vectorises."""
    is_sound = True
    for at in range(uint64(len(code))):
        operation, target, place = code[at, 0], uint64(code[at, 1]), uint64(code[at, 2])
        t, a, b = target * block, place * block, uint64(code[at, 3]) * block
        if operation == MULTIPLY:
            for i in range(size):
                r[t + i] = r[a + i] * r[b + i]
        elif operation == ADD:
            for i in range(size):
                r[t + i] = r[a + i] + r[b + i]
        elif operation == SUBTRACT:
            for i in range(size):
                r[t + i] = r[a + i] - r[b + i]
        elif operation == LESS:
            for i in range(size):
                r[t + i] = r[a + i] < r[b + i]
        elif operation == AT_MOST:
            for i in range(size):
                r[t + i] = r[a + i] <= r[b + i]
        elif operation == ABS:
            for i in range(size):
                r[t + i] = abs(r[a + i])
        elif operation == DIVIDE:
            for i in range(size):
                r[t + i] = r[a + i] / r[b + i]
        elif operation == CHECK_NAN:
            for i in range(size):
                is_sound &= (r[a + i] == r[a + i]) | (r[b + i] == 0)
        elif operation == LOAD_OBS:
            for i in range(size):
                r[t + i] = obs[first + i, place]
        elif operation == LOAD_GIVEN:
            for i in range(size):
                r[t + i] = given[place, first + i]
        elif operation == STORE_LABEL:
            for i in range(size):
                labels[first + i, target] = r[a + i] != 0
        elif operation == STORE_NUMBER:
            for i in range(size):
                numbers[target, first + i] = r[a + i]
        elif operation == SHIFT:
            r[t] = carried[at] if first else 0.0
            for i in range(uint64(1), size):
                r[t + i] = r[a + i - uint64(1)]
            if len(carried):
                carried[at] = r[a + size - uint64(1)]
        else:
            c = uint64(code[at, 4]) * block
            for i in range(size):
                r[t + i] = _apply(operation, r[a + i], r[b + i], r[c + i])
    return is_sound


@kernel
def run(code: Any, constants: Any, registers: int, obs: Any, given: Any, labels: Any, numbers: Any) -> bool:
    """False if a check fails. `obs` and `labels` have a row for each position, and `given` and `numbers` a column.

    The first registers hold the `constants`.
    """
    rows, one = uint64(len(obs)), uint64(1)
    block, is_sound = min(rows, uint64(_BLOCK)), True
    r, carried = np.empty(uint64(registers) * block), np.zeros(len(code) if rows > block else 0)
    for at in range(uint64(len(constants))):
        for i in range(block):
            r[at * block + i] = constants[at]
    if rows == one:  # with a constant size the loops vanish, which halves the time
        return _run_block(code, r, carried, one, uint64(0), one, obs, given, labels, numbers)
    for first in range(uint64(0), rows, block):
        is_sound &= _run_block(code, r, carried, block, first, min(block, rows - first), obs, given, labels, numbers)
    return is_sound
