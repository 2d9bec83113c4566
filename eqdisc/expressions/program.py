"""Expressions as straight-line programs, run on batches of points with their gradients.

One compiled interpreter serves every expression, so trying a new model costs no compilation. Compiled code cannot call
back into Python, so the operators are written here a second time; `tree.evaluate` serves torch and interval bounds.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from eqdisc.compiled import inlined, inner_kernel, kernel
from eqdisc.data.trajectories import Array
from eqdisc.expressions.tree import FUNCTIONS, ONE, Expr

_KINDS = ("num", "var", "constant", "add", "mul", "div", "pow", *FUNCTIONS)
NUM, VAR, CONSTANT, ADD, MUL, DIV, POW, SIN, COS, TAN, EXP, LOG, SQRT, TANH, ABS, SIGN, ARCTAN = range(len(_KINDS))
_BATCH = 128  # points run together: enough to hide the dispatch, few enough to stay in cache

Instruction = tuple[int, int | str, int, float]  # kind, first operand or name, second operand, number


@lru_cache(maxsize=20_000)
def _instructions(*exprs: Expr) -> tuple[tuple[Instruction, ...], list[int]]:
    """One list of instructions that computes each common part once, and the register of each expression."""
    code: list[Instruction] = []
    registers: dict[Expr, int] = {}

    def emit(node: Expr) -> int:
        if node[0] == "pow" and node[2][0] == "num" and node[2][1] % 1 == 0:
            return emit(_by_multiplication(node[1], int(node[2][1])))
        if node[0] == "at":
            return emit(node[1])
        if node not in registers:
            if node[0] == "num":
                code.append((NUM, 0, 0, node[1]))
            elif node[0] == "var":
                code.append((VAR, node[1], 0, 0.0))
            else:
                code.append((_KINDS.index(node[0]), emit(node[1]), emit(node[-1]), 0.0))
            registers[node] = len(code) - 1
        return registers[node]

    outputs = list(map(emit, exprs))
    return tuple(code), outputs


def _by_multiplication(base: Expr, exponent: int) -> Expr:
    if exponent < 0:
        return ("div", ONE, _by_multiplication(base, -exponent))
    if exponent < 2:
        return base if exponent else ONE
    return ("mul", _by_multiplication(base, exponent // 2), _by_multiplication(base, exponent - exponent // 2))


class Program:
    """Several expressions of the `variables` in a point and of named constants.

    Args:
        constants: For each name, its place in the array of constants and whether each run has its own value.
            The values of one constant for successive runs are adjacent.
        joint: Whether the expressions share one list of instructions, for `forward`. `outputs` are their registers.
    """

    def __init__(
        self,
        exprs: Sequence[Expr],
        variables: Sequence[str],
        constants: Mapping[str, tuple[int, bool]],
        *,
        joint: bool = False,
    ):
        leaves = {name: (VAR, place, 0, 0.0) for place, name in enumerate(variables)}
        leaves |= {name: (CONSTANT, place, by_run, 0.0) for name, (place, by_run) in constants.items()}
        parts = [_instructions(*exprs)[0]] if joint else [_instructions(expr)[0] for expr in exprs]
        self.outputs = np.array(_instructions(*exprs)[1] if joint else [], dtype=np.int64)
        table = np.array([leaves[str(i[1])] if i[0] == VAR else i for part in parts for i in part]).reshape(-1, 4)
        self._code, self._numbers = table[:, :3].astype(np.int64), table[:, 3].copy()
        self._ends = np.cumsum([0, *map(len, parts)])
        self._longest = max(map(len, parts), default=1)
        self.size = len(parts)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """A joint program's instructions, their numbers, and its `outputs`."""
        return self._code, self._numbers, self.outputs

    @cached_property
    def at_one_point(self) -> tuple[Array, Array]:
        """A joint program's instructions, each with its register: those that no variable affects, and the others."""
        varies: list[bool] = []
        for kind, a, b in self._code.tolist():
            varies.append(kind == VAR or (kind == CONSTANT and b > 0) or (kind >= ADD and (varies[a] or varies[b])))
        code = np.column_stack([self._code, np.arange(len(varies))]).astype(np.uint64)  # no test for a negative index
        return code[~np.array(varies, dtype=bool)], code[np.array(varies, dtype=bool)]

    def values(self, z: Array, constants: Array) -> Array:
        """Every expression at every point, (n, expressions)."""
        return self.run(z, constants, np.zeros((self.size, 0)), values=True)[0]

    def run(
        self,
        z: Array,
        constants: Array,
        weights: Array,
        *,
        values: bool = False,
        slopes: int = 0,
        tangents: int = 0,
    ) -> tuple[Array, Array, Array, Array]:
        """Evaluate f = Σ expression · weights, with `weights` (expressions, dim). What is not asked for is empty.

        Args:
            slopes, tangents: By how many of the first variables, and of the first constants, to differentiate.

        Returns:
            The values (n, expressions), f (n, dim), its slopes (n, dim, slopes) and its tangents (n, dim, tangents).
        """
        n, dim = len(z), weights.shape[1]
        out = (
            np.empty((n * values, self.size)),
            np.empty((n, dim)),
            np.empty((n * bool(slopes), dim, slopes)),
            np.zeros((n * bool(tangents), dim, tangents)),
        )
        _run(self._code, self._numbers, self._ends, self._longest, np.ascontiguousarray(z), constants, weights, *out)
        return out


@inner_kernel
def forward(code: Array, numbers: Array, first: int, last: int, z: Array, constants: Array, r: Array, m: int) -> None:
    """Fill the registers `r` for the first `m` of the points `z` (width, points)."""
    for i in range(last - first):
        kind, a, b = code[first + i, 0], code[first + i, 1], code[first + i, 2]
        if kind == MUL:
            for s in range(m):
                r[i, s] = r[a, s] * r[b, s]
        elif kind == VAR:
            for s in range(m):
                r[i, s] = z[a, s]
        elif kind == ADD:
            for s in range(m):
                r[i, s] = r[a, s] + r[b, s]
        elif kind == NUM:
            for s in range(m):
                r[i, s] = numbers[first + i]
        elif kind == CONSTANT:
            for s in range(m):
                r[i, s] = constants[a + b * int(z[-1, s])]
        elif kind == DIV:
            for s in range(m):
                r[i, s] = r[a, s] / r[b, s]
        else:
            for s in range(m):
                r[i, s] = _apply(kind, r[a, s], r[b, s])


@inlined
def forward_at(code: Array, numbers: Array, z: Array, constants: Array, r: Array) -> None:
    """Fill the registers `r` for one point `z` (width,), by the instructions of `Program.at_one_point`."""
    for j in range(len(code)):
        kind, a, b, i = code[j, 0], code[j, 1], code[j, 2], code[j, 3]
        if kind == MUL:
            r[i] = r[a] * r[b]
        elif kind == VAR:
            r[i] = z[a]
        elif kind == ADD:
            r[i] = r[a] + r[b]
        elif kind == NUM:
            r[i] = numbers[i]
        elif kind == CONSTANT:
            r[i] = constants[a + b * np.uint64(z[-1])]
        else:
            r[i] = r[a] / r[b] if kind == DIV else _apply(int(kind), r[a], r[b])


@kernel
def _apply(kind: int, x: float, y: float) -> float:
    if kind == SIN:
        return np.sin(x)
    if kind == COS:
        return np.cos(x)
    if kind == EXP:
        return np.exp(x)
    if kind == POW:
        return (0.0 if x < 0 and y % 1 != 0 else x) ** y
    if kind == LOG:
        return np.log(x)
    if kind == SQRT:
        return 0.0 if x < 0 else np.sqrt(x)
    if kind == TANH:
        return np.tanh(x)
    if kind == ABS:
        return abs(x)
    if kind == SIGN:
        return 1.0 if x > 0 else -1.0 if x < 0 else x
    return np.tan(x) if kind == TAN else np.arctan(x)


@kernel
def _slope(kind: int, x: float, y: float, value: float) -> float:
    """The derivative of `_apply` by x."""
    if kind == SIN:
        return np.cos(x)
    if kind == COS:
        return -np.sin(x)
    if kind == EXP:
        return value
    if kind == POW:
        return y * value / x if x != 0 else 0.0
    if kind == LOG:
        return 1 / x
    if kind == SQRT:
        return 0.5 / value if value > 0 else 0.0
    if kind == TANH:
        return 1 - value * value
    if kind == ABS:
        return np.sign(x)
    if kind == SIGN:
        return 0.0
    return 1 + value * value if kind == TAN else 1 / (1 + x * x)


@kernel
def _backward(code: Array, first: int, last: int, r: Array, g: Array, m: int) -> None:
    """Fill g[i] with the derivative of the last register by register i."""
    for i in range(last - first):
        for s in range(m):
            g[i, s] = 1.0 if i == last - first - 1 else 0.0
    for i in range(last - first - 1, -1, -1):
        kind, a, b = code[first + i, 0], code[first + i, 1], code[first + i, 2]
        if kind == MUL:
            for s in range(m):
                g[a, s] += g[i, s] * r[b, s]
                g[b, s] += g[i, s] * r[a, s]
        elif kind == ADD:
            for s in range(m):
                g[a, s] += g[i, s]
                g[b, s] += g[i, s]
        elif kind == DIV:
            for s in range(m):
                share = g[i, s] / r[b, s]
                g[a, s] += share
                g[b, s] -= share * r[i, s]
        elif kind >= POW:
            for s in range(m):
                g[a, s] += g[i, s] * _slope(kind, r[a, s], r[b, s], r[i, s])
                if kind == POW and r[a, s] > 0 and code[first + b, 0] != NUM:
                    g[b, s] += g[i, s] * r[i, s] * np.log(r[a, s])


@kernel
def _run(
    code: Array,
    numbers: Array,
    ends: Array,
    longest: int,
    points: Array,
    constants: Array,
    weights: Array,
    values: Array,
    rates: Array,
    slopes: Array,
    tangents: Array,
) -> None:
    (n, dim), by = rates.shape, slopes.shape[2]
    batch = min(n, _BATCH)
    r, g, z = np.empty((longest, batch)), np.empty((longest, batch)), np.empty((points.shape[1], batch))
    for start in range(0, n, _BATCH):
        m = min(batch, n - start)
        for a in range(len(z)):
            for s in range(m):
                z[a, s] = points[np.uint64(start + s), a]
        f, df = np.zeros((dim, m)), np.zeros((dim * by, m))
        for term in range(len(ends) - 1):
            first, last = ends[term], ends[term + 1]
            forward(code, numbers, first, last, z, constants, r, m)
            if len(values):
                for s in range(m):
                    values[np.uint64(start + s), term] = r[last - first - 1, s]
            if len(slopes) or len(tangents):
                _backward(code, first, last, r, g, m)
            for k in range(dim):
                w = weights[term, k]
                if w == 0:
                    continue
                for s in range(m):
                    f[k, s] += w * r[last - first - 1, s]
                for i in range(last - first):
                    kind, a, b = code[first + i, 0], code[first + i, 1], code[first + i, 2]
                    if kind == VAR and a < by:
                        for s in range(m):
                            df[k * by + a, s] += w * g[i, s]
                    elif kind == CONSTANT and a < tangents.shape[2]:
                        for s in range(m):
                            tangents[np.uint64(start + s), k, np.uint64(a + b * int(z[-1, s]))] += w * g[i, s]
        for k in range(dim):
            for s in range(m):
                rates[np.uint64(start + s), k] = f[k, s]
            for a in range(by):
                for s in range(m):
                    slopes[np.uint64(start + s), k, a] = df[k * by + a, s]
