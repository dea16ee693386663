"""Gates for one episode, as generated Python. A row or a delay line is one integer, and a memory is never changed."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from masa_spec.automata.gates import CONSTANT_ROWS, OUTPUTS, Buffer, Combine, Countdown, Delay, Fill, Gate, Instruction
from masa_spec.runtime.gates.network import Network, moved_on
from masa_spec.runtime.predicates.codegen import Code
from masa_spec.runtime.predicates.scalar_library import SCALARS

Memory = tuple[Any, ...]
_SIGNS = {Combine.AND: "&", Combine.OR: "|", Combine.XOR: "^"}


def blank_memory(network: Network) -> Memory:
    return tuple((0,) * (2 + len(g.inputs) + len(g.marks)) if isinstance(g, Buffer) else 0 for g in network.gates)


def stepper(network: Network, read: Collection[str]) -> Callable[[Memory, int], tuple[Memory, int]]:
    """From a memory and a letter to the next memory, and the bits, by column, of the derived labels that are `read`."""
    kept: list[str] = []

    def step(code: Code, index: int, inputs: list[str]) -> list[str]:
        gate, old = network.gates[index], f"memory[{index}]"
        if isinstance(gate, Countdown):
            # `counted_down`, with branches in place of its arithmetic, in a fifth of the time
            running = f"{old} and {old} - 1" if gate.tick else old
            kept.append(code.assign(f"{gate.span} if {inputs[1]} else {running} if {inputs[0]} else 0"))
            return [f"{kept[-1]} > 0"]
        if isinstance(gate, Delay):
            latest = code.constant(1 << gate.length - 1)
            kept.append(code.assign(f"{old} >> 1 | {latest} if {inputs[0]} else {old} >> 1"))
            return [f"{old} & 1 == 1"]
        memory, outputs = _buffer(code, gate, old, inputs)
        kept.append(memory)
        return outputs

    code, derived = network.wired(lambda name: f"letter & {network.alphabet.bit[name]:#x} != 0", step)
    bits = [f"({1 << network.column[name]:#x} if {own} else 0)" for name, own in derived.items() if name in read]
    ending = f"return ({', '.join(kept)},), {code.joined(' | ', bits or ['0'])}"
    return code.finish("memory, letter", [ending], SCALARS | {"moved_on": moved_on})


def _buffer(code: Code, gate: Buffer, old: str, inputs: list[str]) -> tuple[str, list[str]]:
    clock, state, ones = code.assign(f"{old}[0]"), code.assign(f"{old}[1]"), code.constant((2 << gate.horizon) - 1)
    latest = [*inputs, *(f"({clock} >= {mark})" for mark in gate.marks)]
    rows = ["0", ones, *(code.assign(f"({old}[{2 + i}] << 1 | {bit}) & {ones}") for i, bit in enumerate(latest))]
    histories = rows[len(CONSTANT_ROWS) :]
    for instruction in gate.instructions:
        shifted = _shifted(code, rows[instruction.right], instruction)
        rows.append(code.assign(f"{rows[instruction.left]} {_SIGNS[instruction.combine]} {shifted}"))
    oldest = code.assign(f"{clock} if {clock} < {gate.horizon} else {gate.horizon}")
    by_state = ", ".join(f"({', '.join(rows[row] for row in own)})" for own in gate.outputs)
    owed = code.assign(f"({by_state},)[{state}]")
    outputs = [code.assign(f"{owed}[{i}] >> {oldest} & 1 == 1") for i in range(OUTPUTS)]
    letter = " | ".join(f"({rows[row]} >> {oldest} & 1) << {i}" for i, row in enumerate(gate.letters)) or "0"
    target, goes_on = f"{code.constant(gate.moves)}[{state}][{letter}]", outputs[0] if gate.recovers else "True"
    moved = f"*moved_on({clock}, {state}, {target}, {goes_on}, {gate.horizon}, {gate.longest})"
    return code.assign(f"({', '.join([moved, *histories])},)"), outputs


def _shifted(code: Code, row: str, instruction: Instruction) -> str:
    """Bits past the horizon are left as they fall, since nothing reads them."""
    if not instruction.ahead:
        return row
    if instruction.fill is Fill.ZEROS:
        return f"{row} << {instruction.ahead}"
    filled = code.constant((1 << instruction.ahead) - 1)
    return f"({row} << {instruction.ahead} | {filled if instruction.fill is Fill.ONES else f'{filled} * ({row} & 1)'})"


def unpacked(gate: Gate, memory: Any) -> list[np.ndarray]:
    """As a `Snapshot` has it."""
    if isinstance(gate, Countdown):
        return [np.array(memory)]
    if isinstance(gate, Delay):
        return [_bits(memory, gate.length)[::-1]]
    return [*map(np.array, memory[:2]), *(_bits(history, gate.horizon + 1)[:-1] for history in memory[2:])]


def _bits(number: int, count: int) -> np.ndarray:
    data = np.frombuffer(number.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(data, count=count, bitorder="little").view(bool)
