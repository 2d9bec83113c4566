"""What to measure for a wanted accuracy: starts, time step and noise that suffice, not that are necessary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eqdisc.data.starts import MAX_STARTS
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.theory.classes import LinearClass, LipschitzClass
from eqdisc.theory.hypotheses import as_box, grown, nonnegative, positive
from eqdisc.theory.linear import linear_frame
from eqdisc.theory.lipschitz import lifted_lipschitz, lipschitz_bounds
from eqdisc.theory.sampling import interpolation_error

# For accuracy ε, the gap between starts, the time step and the noise must shrink as ε to these powers.
# The lemmas' rows are Remarks 5.1 and 5.2, with the steps that the second-order interpolation error allows.
RATES = {
    "Lemma 5.4": {"gap": 2.0, "step": 1.0, "noise": 2.0},
    "Lemma 5.5": {"gap": 0.0, "step": 0.5, "noise": 1.0},
    "Theorem A": {"gap": 1.0, "step": 1.0, "noise": 2.0},
    "Theorem B": {"gap": 0.5, "step": 0.5, "noise": 1.5},
    "Chords": {"gap": 0.0, "step": 0.5, "noise": 1.5},
}


@dataclass(frozen=True)
class Design:
    """One experiment that suffices. Every state is measured at each sample, and the starts are set exactly.

    Attributes:
        method: The result that guarantees it, a key of `RATES`.
        region: One (low, high) for each state.
        per_axis: The starts are a grid over the region with this many along each axis. Empty for one start per axis.
        samples: How many each run needs, `step` apart, its start included.
        noise_bound: The largest norm that a sample's error may have.
        fit_error: For the lemmas, any model in the class whose curves are this near the samples has the accuracy.
            None where the data give the field directly.
    """

    method: str
    region: tuple[tuple[float, float], ...]
    per_axis: tuple[int, ...]
    step: float
    samples: int
    noise_bound: float
    fit_error: float | None = None

    @property
    def starts(self) -> int:
        return math.prod(self.per_axis) if self.per_axis else len(self.region)

    def points(self) -> Array:
        """The starts, (start, dim)."""
        if not self.per_axis:
            return _axis_starts(np.array(self.region))
        if self.starts > MAX_STARTS:
            raise InputError(f"{self.method} asks for {_count(self.starts)} starts, too many to list. Use plan.best.")
        axes: list[Array] = [
            np.linspace(low, high, n) for (low, high), n in zip(self.region, self.per_axis, strict=True)
        ]
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))

    def times(self) -> Array:
        return np.arange(self.samples, dtype=np.float64) * np.float64(self.step)

    def __str__(self) -> str:
        layout = f"a {' × '.join(map(_count, self.per_axis))} grid" if self.per_axis else "one on each axis"
        fit = "" if self.fit_error is None else f", and a model in the class within {self.fit_error:.3g} of the samples"
        return (
            f"{self.method}: {_count(self.starts)} starts ({layout}), {_count(self.samples)} samples each "
            f"at step {self.step:.3g}, noise at most {self.noise_bound:.3g}{fit}"
        )


@dataclass(frozen=True)
class Plan:
    """Experiments that each give the field to within `accuracy` on the whole region, fewest samples first."""

    accuracy: float
    designs: tuple[Design, ...]

    @property
    def best(self) -> Design:
        return self.designs[0]

    def __getitem__(self, method: str) -> Design:
        return {design.method: design for design in self.designs}[method]

    def __str__(self) -> str:
        heading = f"To know the field to within {self.accuracy:.3g} on the region, any one of these suffices:"
        return "\n".join([heading, *(f"  {design}." for design in self.designs)])


def plan(
    equations: LinearClass | LipschitzClass,
    region: ArrayLike,
    accuracy: float,
    *,
    curvature: float | None = None,
    horizon: float | None = None,
) -> Plan:
    """Experiments after which ‖f − f̃‖ <= `accuracy` throughout `region`, for any true f among `equations`.

    Args:
        equations: The class. Its constants must hold wherever the runs go, which is a little beyond the region.
        region: One (low, high) for each state; for order m, for each of (x, x', ...).
        curvature: A Lipschitz constant of Df. With it, Theorem B needs far fewer starts.
        horizon: The length of a run, for the paper's lemmas. By default it is 1/(2L).
    """
    if not isinstance(equations, LinearClass | LipschitzClass):
        raise InputError(f"Planning covers LinearClass and LipschitzClass, not {type(equations).__name__}.")
    box = as_box(region, equations.m * equations.d)
    # A linear equation's m blocks, side by side, have norm at most √m·K.
    L = math.sqrt(equations.m) * equations.K if isinstance(equations, LinearClass) else equations.L
    L = lifted_lipschitz(L, equations.m)
    positive("A plan", accuracy=accuracy, L=L, radius=_radius(box))
    T = 1 / (2 * L) if horizon is None else horizon
    positive("A plan", horizon=T)
    if isinstance(equations, LinearClass):
        designs = [_by_lemma_5_5(box, accuracy, L, T), _by_chords(box, accuracy, L)]
    else:
        designs = [_by_lemma_5_4(box, accuracy, L, equations.K, T), _by_balls(box, accuracy, L, equations.K, None)]
        if curvature is not None and curvature != math.inf:
            nonnegative("Theorem B", curvature=curvature)
            designs.append(_by_balls(box, accuracy, L, equations.K, curvature))
    found = sorted(filter(None, designs), key=lambda design: (design.starts * design.samples, -design.noise_bound))
    if not found:
        raise InputError(f"An accuracy of {accuracy:g} is beyond floating point for this class. Ask for less.")
    return Plan(accuracy, tuple(found))


def _by_lemma_5_4(box: Array, accuracy: float, L: float, K: float, T: float) -> Design | None:
    D = _radius(box)
    allowed = lipschitz_bounds(d=len(box), D=D, L=L, K=K, T=T).psi(accuracy)
    # E_total holds E_sampling twice, which gets one half; E_interp twice; the noise; and the fit, at twice the noise.
    gap, steps = grown(allowed / 4, -L, T), _steps(allowed / 8, L, K, D, T)
    if not (gap and steps):
        return None
    return Design("Lemma 5.4", _plain(box), _grid(box, gap)[0], T / steps, steps + 1, allowed / 12, allowed / 6)


def _by_lemma_5_5(box: Array, accuracy: float, K: float, T: float) -> Design | None:
    starts = _axis_starts(box)
    allowed = accuracy / _radius(box) * linear_frame(starts, K=K, T=T, sharp=True).lower
    steps = _steps(allowed / 8, K, 0.0, float(starts.max()), T)
    return Design("Lemma 5.5", _plain(box), (), T / steps, steps + 1, allowed / 4, allowed / 2) if steps else None


def _by_balls(box: Array, accuracy: float, L: float, K: float, M: float | None) -> Design | None:
    """The radius that Theorem A, or B, is sure to reach; docs/certificates.md derives it."""
    steps = 1 if M is None else 2

    def radius(gap: float, h: float, eta: float) -> float:
        V = grown(K + L * _radius(box), L, steps * h)
        p = _stray(V, L, h, eta)
        first, second = (gap + eta + p + V * h * math.sqrt(moment / 3) for moment in (1, 7))
        if M is None:
            return 2 * eta / h + L * first
        drift = L * V * h * h / 4 + 1.5 * eta
        return 2 * (2 * eta / h + L * p) + M / 2 * (1.5 * first**2 + 0.5 * second**2) + L * drift

    # Starts cost the most, so they get half of the accuracy, and the step and the noise a quarter each.
    per_axis, gap = _grid(box, accuracy / (2 * L) if M is None else math.sqrt(accuracy / (2 * M)) if M else math.inf)
    h = _largest(lambda h: radius(gap, h, 0.0), 0.75 * accuracy, 1 / (2 * L))
    eta = h and _largest(lambda eta: radius(gap, h, eta), accuracy, accuracy * h)
    return Design("Theorem A" if M is None else "Theorem B", _plain(box), per_axis, h, steps + 1, eta) if eta else None


def _by_chords(box: Array, accuracy: float, K: float) -> Design | None:
    """One step from each start: the matrix that maps the chords' midpoints to their slopes has the accuracy."""
    size, root = float(_axis_starts(box).max()), math.sqrt(len(box))

    def error(h: float, eta: float) -> float:
        V = grown(K * size, K, h)
        least_singular = size - root * (eta + V * h / 2)
        misfit = root * (2 * eta / h + K * _stray(V, K, h, eta))
        return _radius(box) * misfit / least_singular if least_singular > 0 else math.inf

    h = _largest(lambda h: error(h, 0.0), accuracy / 3, 1 / (2 * K))
    eta = h and _largest(lambda eta: error(h, eta), accuracy, size)
    return Design("Chords", _plain(box), (), h, 2, eta) if eta else None


def _stray(V: float, L: float, h: float, eta: float) -> float:
    """The most that `Windows.stray` can come to, for one step at a true speed of at most V."""
    return eta + L * h * (V * h + 4 * eta) / (1 - L * h / 2) / math.sqrt(120)


def _largest(error: Callable[[float], float], limit: float, high: float) -> float:
    """Nearly the largest x <= high at which the increasing `error` is within `limit`; 0 if there is none."""
    low = high * 1e-150
    if not (low and error(low) <= limit):
        return 0.0
    for _ in range(40):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if error(middle) <= limit else (low, middle)
    return low


def _steps(limit: float, L: float, K: float, D: float, T: float) -> int:
    h = _largest(lambda h: interpolation_error(L=L, K=K, D=D, T=T, h=h), limit, T * (1 + 1e-6))
    return math.ceil(T / h) if h else 0


def _grid(box: Array, gap: float) -> tuple[tuple[int, ...], float]:
    """Points along each axis that leave no point of the box farther than `gap` from a start, and the gap they leave."""
    sides = box[:, 1] - box[:, 0]
    cells = np.maximum(np.ceil(sides * math.sqrt(len(box)) / (2 * gap)), 1)
    return tuple(int(n) + bool(side) for n, side in zip(cells, sides, strict=True)), math.hypot(*(sides / cells)) / 2


def _radius(box: Array) -> float:
    return float(np.linalg.norm(np.abs(box).max(axis=1)))


def _axis_starts(box: Array) -> Array:
    return np.abs(box).max() * np.eye(len(box))


def _plain(box: Array) -> tuple[tuple[float, float], ...]:
    return tuple((low, high) for low, high in box.tolist())


def _count(n: int) -> str:
    return f"{n:,}" if n < 10**7 else f"about 10^{math.log10(n):.0f}"
