"""The paper's classes of equations (Definitions 3.1, 3.2 and 5.1), with random members that can be simulated."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.solve.reference import reference_curves
from eqdisc.theory.hypotheses import as_points, counting, nonnegative, positive


@dataclass(frozen=True)
class Equation:
    """x^(m) = f(y), where y = (x, x', ...) has m·d entries.

    Attributes:
        f: Maps y (..., m·d) to (..., d).
        coefficients: A linear equation's blocks (m, d, d), or a polynomial's lower coefficients, each from the lowest.
        curvature: A Lipschitz constant of Df, where one is known.
    """

    f: Callable[[Array], Array]
    d: int = 1
    m: int = 1
    coefficients: Array | None = None
    curvature: float = math.inf

    def __call__(self, t: float, y: Array) -> Array:
        """The first-order form (61)."""
        del t  # autonomous
        return np.concatenate([y[..., self.d :], self.f(y)], axis=-1)

    def simulate(self, starts: ArrayLike, t: ArrayLike, *, tolerance: float = 1e-10) -> Array:
        """Curves (start, time, m·d) at the increasing times `t`, from `starts` (start, m·d) at t[0]."""
        y0, times = as_points("The starts", starts, self.m * self.d), np.asarray(t, dtype=float)
        if times.ndim != 1 or len(times) < 2 or not (np.diff(times) > 0).all():
            raise InputError("The times must increase. Give at least two.")
        if (curves := reference_curves(self, y0, times, rtol=tolerance, atol=tolerance)) is None:
            raise InputError(f"A solution blows up before t = {times[-1]:g}. Use a shorter horizon or smaller starts.")
        return curves

    def towards(self, other: Equation, share: float) -> Equation:
        """The equation that lies `share` of the way to `other`. Every class is convex, so it is a member too."""
        ours, theirs = self.coefficients, other.coefficients
        return Equation(
            lambda y: (1 - share) * self.f(y) + share * other.f(y),
            self.d,
            self.m,
            None if ours is None or theirs is None else (1 - share) * ours + share * theirs,
            max(self.curvature, other.curvature),
        )


def linear_equation(blocks: ArrayLike) -> Equation:
    """x^(m) = Σ A_i x^(i), from blocks (m, d, d) that begin with A_0."""
    matrices = np.asarray(blocks, dtype=float)
    row = np.hstack(list(matrices))
    return Equation(lambda y: y @ row.T, len(row), len(matrices), matrices, 0.0)


@dataclass(frozen=True)
class LinearClass:
    """x^(m) = Σ A_i x^(i), with every ‖A_i‖ <= K."""

    K: float
    d: int = 1
    m: int = 1

    def __post_init__(self) -> None:
        nonnegative("The linear class", K=self.K)
        counting("The linear class", d=self.d, m=self.m)

    def draw(self, rng: np.random.Generator) -> Equation:
        return linear_equation([_matrix(rng, self.d, self.d, self.K * rng.uniform(0.5, 1)) for _ in range(self.m)])


@dataclass(frozen=True)
class LipschitzClass:
    """Lip(f) <= L everywhere, and ‖f(0)‖ <= K."""

    L: float
    K: float
    d: int = 1
    m: int = 1

    def __post_init__(self) -> None:
        nonnegative("The Lipschitz class", L=self.L, K=self.K)
        counting("The Lipschitz class", d=self.d, m=self.m)

    def draw(self, rng: np.random.Generator, *, smooth: bool = True) -> Equation:
        """A network of one hidden layer: sines, or if not `smooth`, absolute values."""
        width, frequency = int(rng.integers(1, 6)), rng.uniform(0.5, 3)
        inner, outer = _matrix(rng, width, self.m * self.d, frequency), _matrix(rng, self.d, width, self.L / frequency)
        shift, at_origin = rng.normal(size=width), _matrix(rng, 1, self.d, self.K * rng.random())[0]
        bend = np.sin if smooth else np.abs
        curvature = self.L * float(np.linalg.norm(inner, axis=1).max()) if smooth else math.inf
        return Equation(
            lambda y: at_origin + (bend(y @ inner.T + shift) - bend(shift)) @ outer.T, self.d, self.m, None, curvature
        )


@dataclass(frozen=True)
class HolderClass:
    """Scalar f whose k-th derivative is α-Hölder with constant L, and whose derivatives at 0 up to it are within K.

    It is sublinear for k = 0 and α < 1, and superlinear for k >= 1.
    """

    k: int
    alpha: float
    L: float
    K: float

    def __post_init__(self) -> None:
        nonnegative("The Hölder class", L=self.L, K=self.K)
        if not (0 < self.alpha <= 1 and self.k >= 0 and self.k % 1 == 0):
            raise InputError(
                f"The Hölder class assumes a whole k >= 0 and 0 < alpha <= 1, not {self.k} and {self.alpha}."
            )

    def draw(self, rng: np.random.Generator) -> Equation:
        """A polynomial plus the k-fold integral of a cusp |x − s|^α."""
        k, cusp, size = self.k, rng.uniform(-1, 1), self.L * rng.uniform(-1, 1)

        def integral(x: Array, times: int) -> Array:
            scale = size / math.prod(j + self.alpha for j in range(1, times + 1))
            return scale * np.sign(x - cusp) ** times * np.abs(x - cusp) ** (times + self.alpha)

        at_origin = rng.uniform(-self.K, self.K, size=k + 1)
        taylor = [(at_origin[i] - integral(np.zeros(()), k - i)) / math.factorial(i) for i in range(k + 1)]
        return Equation(lambda x: polyval(x, taylor) + integral(x, k))


@dataclass(frozen=True)
class PolynomialClass:
    """Scalar monic polynomials of degree q whose other coefficients are within K."""

    q: int
    K: float

    def __post_init__(self) -> None:
        nonnegative("The polynomial class", K=self.K)
        counting("The polynomial class", q=self.q)

    @property
    def holder(self) -> HolderClass:
        """A Hölder class that contains this one, through which Lemma 4.9 applies."""
        return HolderClass(self.q - 1, 1.0, math.factorial(self.q), self.K * sum(map(math.factorial, range(self.q))))

    def draw(self, rng: np.random.Generator) -> Equation:
        lower = rng.uniform(-self.K, self.K, size=self.q)
        return Equation(lambda x: polyval(x, [*lower, 1.0]), coefficients=lower)


@dataclass(frozen=True)
class CompactClass:
    """Scalar members of the Lipschitz class that vanish outside [−D, D]."""

    L: float
    K: float
    D: float

    def __post_init__(self) -> None:
        positive("The class of compact support", D=self.D)
        nonnegative("The class of compact support", L=self.L, K=self.K)

    def draw(self, rng: np.random.Generator) -> Equation:
        free = LipschitzClass(self.L, self.K).draw(rng, smooth=False)

        def f(x: Array) -> Array:
            tent = self.L * np.maximum(self.D - np.abs(x), 0)
            return np.clip(free.f(x), -tent, tent)

        return Equation(f)


def _matrix(rng: np.random.Generator, rows: int, columns: int, norm: float) -> Array:
    entries = rng.normal(size=(rows, columns))
    return entries * (norm / np.linalg.norm(entries, 2))
