"""An expression as a list of operations, which one kernel evaluates and differentiates.

Its registers are the inputs, then the parts that involve no input, and then each operation's
result. A forward pass keeps every operation's partial derivatives, and a backward one chains them.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fieldfit.arrays import Array, IndexMatrix, Indices, Matrix, Vector, floats, indices, shared
from fieldfit.compiled import Record, helper, kernel, special, vectors
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Call, Literal, Name, Negative, Node, Operation

ADD, SUBTRACT, MULTIPLY, DIVIDE, EXP, LOG, MINIMUM, MAXIMUM, POWER = range(9)
SIN, COS, TAN, TANH, ARCSIN, ARCTAN, LOG1P, LOG1P_RATIO = range(9, 17)
BINARY = {"+": ADD, "-": SUBTRACT, "*": MULTIPLY, "/": DIVIDE, "**": POWER}
BINARY |= {"minimum": MINIMUM, "maximum": MAXIMUM}
UNARY = {"exp": EXP, "log": LOG, "sin": SIN, "cos": COS, "tan": TAN, "tanh": TANH}
UNARY |= {"arcsin": ARCSIN, "arctan": ARCTAN, "log1p": LOG1P, "log1p_ratio": LOG1P_RATIO}
CHUNK = 256  # rows, so that the registers stay in the cache


class Tape(Record):
    inputs: Indices  # the lines of the matrix that it reads
    known: Matrix  # (part, row)
    operations: IndexMatrix  # (operation, 3): its code, and the registers of its operands
    result: int
    registers: Matrix
    partials: Matrix
    adjoints: Matrix


def new_tape(
    expression: Node, names: Sequence[str], rows: int, numbers: Callable[[Node], Array]
) -> Tape:
    """`names` are those of the input matrix's lines, and `numbers` evaluates the other parts."""
    used = [name for name in names if name in expression.names()]
    recorder = _Recorder(used)
    result = recorder.record(expression)
    fixed = len(used) + len(recorder.known)

    def register(place: tuple[str, int]) -> int:
        return place[1] + {"input": 0, "known": len(used), "result": fixed}[place[0]]

    operations = [(code, register(a), register(b)) for code, a, b in recorder.operations]
    width = min(rows, CHUNK)
    return Tape(
        inputs=shared(indices([names.index(name) for name in used])),
        known=shared(floats([numbers(node) for node in recorder.known]).reshape(-1, rows)),
        operations=shared(indices(operations).reshape(-1, 3)),
        result=register(result),
        registers=np.zeros((fixed + len(operations), width)),
        partials=np.zeros((2 * len(operations), width)),
        adjoints=np.zeros((fixed + len(operations), width)),
    )


class _Recorder:
    def __init__(self, inputs: list[str]) -> None:
        self.inputs, self.known = inputs, list[Node]()
        self.operations: list[tuple[int, tuple[str, int], tuple[str, int]]] = []

    def record(self, node: Node) -> tuple[str, int]:
        if set(self.inputs).isdisjoint(node.names()):
            self.known += [] if node in self.known else [node]
            return "known", self.known.index(node)
        match node:
            case Name(name):
                return "input", self.inputs.index(name)
            case Call(function, (a,), ()) if function in UNARY:
                return self._emit(UNARY[function], place := self.record(a), place)
            case Call(function, (a, b), ()) if function in BINARY:
                return self._emit(BINARY[function], self.record(a), self.record(b))
            case Operation(("**",), (a, Literal(2.0 | 3.0 as power))):
                square = self._emit(MULTIPLY, base := self.record(a), base)
                return square if power == 2 else self._emit(MULTIPLY, square, base)
            case Operation(operators, operands) if set(operators) <= BINARY.keys():
                left = self.record(operands[0])
                for operator, operand in node.steps():
                    left = self._emit(BINARY[operator], left, self.record(operand))
                return left
        return self.record(_rewritten(node))

    def _emit(self, code: int, a: tuple[str, int], b: tuple[str, int]) -> tuple[str, int]:
        if (code, a, b) not in self.operations:
            self.operations.append((code, a, b))
        return "result", self.operations.index((code, a, b))


def _rewritten(node: Node) -> Node:
    match node:
        case Negative(a):
            return Operation(("-",), (Literal(0.0), a))
        case Call("I", (a,), ()):
            return a
        case Call("abs", (a,), ()):
            return Call("maximum", (a, Negative(a)))
        case Call("sqrt", (a,), ()):
            return Operation(("**",), (a, Literal(0.5)))
        case Call("log2" | "log10" as function, (a,), ()):
            return Operation(("/",), (Call("log", (a,)), Literal(math.log(int(function[3:])))))
    raise InputError(
        f"A curve must change smoothly with its parameters, but {node} jumps. For a bend, use "
        "minimum() or maximum()."
    )


@helper
def _rare(code: int, a: float, b: float) -> tuple[float, float, float]:
    """The result, and its derivatives by both operands."""
    if code == POWER:
        value = a**b
        return value, b * a ** (b - 1) if a else 0.0, value * math.log(a) if a > 0 else 0.0
    if code in (SIN, COS):
        sine, cosine = math.sin(a), math.cos(a)
        return (sine, cosine, 0.0) if code == SIN else (cosine, -sine, 0.0)
    if code in (TAN, TANH):
        value = math.tan(a) if code == TAN else math.tanh(a)
        return value, 1 + (value * value if code == TAN else -value * value), 0.0
    if code == ARCSIN:
        return math.asin(a), 1 / math.sqrt(1 - a * a), 0.0
    if code == ARCTAN:
        return math.atan(a), 1 / (1 + a * a), 0.0
    if code == LOG1P:
        return math.log1p(a), 1 / (1 + a), 0.0
    # log1p(a)/a, continued through 0. From −1 down, it is so large that exp(−it) vanishes.
    if abs(a) < 1e-4:
        return 1 + a * (a / 3 - 0.5), 2 * a / 3 - 0.5, 0.0
    if a <= -1:
        return 1e3, 0.0, 0.0
    value = math.log1p(a) / a
    return value, (1 / (1 + a) - value) / a, 0.0


@helper
def _operate(code: int, a: Vector, b: Vector, out: Vector, by_a: Vector, by_b: Vector) -> None:
    if code in (ADD, SUBTRACT):
        sign = 1.0 if code == ADD else -1.0
        for i in range(len(out)):
            out[i], by_a[i], by_b[i] = a[i] + sign * b[i], 1.0, sign
    elif code == MULTIPLY:
        for i in range(len(out)):
            out[i], by_a[i], by_b[i] = a[i] * b[i], b[i], a[i]
    elif code == DIVIDE:
        for i in range(len(out)):
            by_a[i] = 1 / b[i]
            out[i] = a[i] * by_a[i]
            by_b[i] = -out[i] * by_a[i]
    elif code == EXP:
        for i in range(len(out)):
            out[i] = by_a[i] = special.exp(a[i])
    elif code == LOG:
        for i in range(len(out)):
            # A mean of 0, or a saturated exp(), counts as the smallest number and has no slope.
            out[i] = special.log(max(a[i], 1e-307)) if a[i] >= 0 else math.nan
            by_a[i] = 1 / a[i] if a[i] > 1e-200 else 0.0
    elif code in (MINIMUM, MAXIMUM):
        for i in range(len(out)):
            first = (a[i] < b[i]) == (code == MINIMUM)
            out[i], by_a[i], by_b[i] = (a[i], 1.0, 0.0) if first else (b[i], 0.0, 1.0)
    else:
        for i in range(len(out)):
            out[i], by_a[i], by_b[i] = _rare(code, a[i], b[i])


@kernel
def run(tape: Tape, inputs: Matrix, out: Vector, slopes: Matrix, differentiate: bool) -> None:
    """`slopes` has the shape of `inputs`. The lines that the tape does not read are left alone."""
    registers, partials, adjoints = tape.registers, tape.partials, tape.adjoints
    lines, known, operations = tape.inputs, tape.known, tape.operations
    first = len(lines) + len(known)
    for start in range(0, len(out), CHUNK):
        count = min(CHUNK, len(out) - start)
        for k in range(len(lines)):
            vectors.copy(registers[k, :count], inputs[lines[k], start:])
        for k in range(len(known)):
            vectors.copy(registers[len(lines) + k, :count], known[k, start:])
        for k in range(len(operations)):
            a, b = registers[operations[k, 1]], registers[operations[k, 2]]
            result = registers[first + k, :count]
            _operate(operations[k, 0], a, b, result, partials[2 * k], partials[2 * k + 1])
        vectors.copy(out[start : start + count], registers[tape.result])
        if differentiate:
            _chain(tape, count)
            for k in range(len(lines)):
                vectors.copy(slopes[lines[k], start : start + count], adjoints[k])


@helper
def _chain(tape: Tape, count: int) -> None:
    adjoints, operations, first = tape.adjoints, tape.operations, len(tape.inputs) + len(tape.known)
    for k in range(len(adjoints)):
        vectors.fill(adjoints[k, :count], 1.0 if k == tape.result else 0.0)
    for k in range(len(operations) - 1, -1, -1):
        own = adjoints[first + k]
        for side in range(2):
            operand = operations[k, 1 + side]
            if not len(tape.inputs) <= operand < first:
                target, partial = adjoints[operand], tape.partials[2 * k + side]
                for i in range(count):
                    target[i] += own[i] * partial[i]


def evaluate(tape: Tape, inputs: Array, differentiate: bool = False) -> tuple[Array, Array]:
    """The values, and on request their slopes."""
    out = np.empty(inputs.shape[1])
    slopes = np.zeros(inputs.shape if differentiate else (0, 0))
    run(tape, floats(inputs), out, slopes, differentiate)
    return out, slopes
