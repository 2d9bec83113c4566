"""Maximum likelihood over whole runs, for a model whose starts and noise are all stated. By Fisher's scoring."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.samples import Samples
from eqdisc.estimate.descent import Damping, descend
from eqdisc.expressions.tree import Expr
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.solve.reactions import NUDGE, Reactions, least_size

_DAMPING = Damping(least=1e-7, most=1e7, rise=5, fall=4)
_LONGEST = 2.5  # step in a logarithm
_LEAST = 1e-6  # share of a log-normal reading, under which its prediction counts linearly


class Likelihood:
    """A function of the *scaled* constants: the logarithm of a positive one, and the arsinh of another.

    Args:
        exprs: The outputs, and then their standard deviations.
    """

    def __init__(
        self, field: SymbolicField, transition: Reactions, samples: Samples, exprs: tuple[Expr, ...],
        priors: Mapping[str, tuple[str, float, float]],
    ):  # fmt: skip
        self.field, self.transition, self.samples, self._exprs = field, transition, samples, exprs
        self._relative = np.array([[c.relative] for c in field.constants], dtype=bool).reshape(-1, 1)
        self._unit = np.array([c.stride or 1.0 for c in field.constants]).reshape(-1, 1)
        self.low, self.high = self.scaled(field.bounds.T).clip(-100, 100).T
        self._seen = samples.seen[:, samples.dim :]
        self._logs = np.broadcast_to(samples.lognormal[samples.dim :], self._seen.shape)[self._seen]
        self.y = samples.y[:, samples.dim :][self._seen]
        self._priors = [(field.place(name), *prior) for name, prior in priors.items()]
        self.constant = len(self.y) * np.log(2 * np.pi) / 2 + np.log(self.y[self._logs]).sum()

    def scaled(self, values: Array) -> Array:
        return np.where(self._relative, np.log(np.abs(values) + 1e-300), np.arcsinh(values / self._unit))

    def values(self, scaled: Array) -> Array:
        return np.where(self._relative, np.exp(scaled), self._unit * np.sinh(scaled))

    def solved(self, scaled: Array, tolerance: float) -> tuple[Array, Array, Array]:
        """For a bundle of constants: the states, the outputs and their deviations, each (rows, count, members)."""
        field, s, constants = self.field, self.samples, self.values(scaled)
        x0 = self.transition.begun(field, constants, s, tolerance)
        x = self.transition.bundles(field).solve(x0, constants, s.t, s.u, s.first, least_size(x0), tolerance)
        outputs, deviations = np.split(
            self.transition.evaluated(field, self._exprs, x, np.c_[s.u, s.t], constants), 2, axis=1
        )
        return x, outputs, deviations

    def terms(self, scaled: Array, tolerance: float) -> tuple[Array, Array, Array]:
        """The readings' residuals and the logarithms of their deviations, and the priors' signed roots; by member."""
        _, outputs, deviations = self.solved(scaled, tolerance)
        predicted, y = outputs[self._seen], self.y[:, None]
        gaps, kept = y - predicted, np.maximum(predicted[self._logs], _LEAST * y[self._logs])
        gaps[self._logs] = np.log(y[self._logs] / kept) + (kept - predicted[self._logs]) / kept
        values, roots = self.values(scaled), []
        for j, kind, location, scale in self._priors:
            z = ((np.log(values[j]) if kind.startswith("log") else values[j]) - location) / scale
            roots.append(z if kind.endswith("normal") else z * np.sqrt(2 / (np.abs(z) + 1e-3)))
        return gaps, np.log(deviations[self._seen]), np.array(roots).reshape(-1, scaled.shape[1])

    def at(self, scaled: Array, tolerance: float) -> Point:
        return Point(self, scaled, tolerance)


class Point:
    """An iterate.

    Attributes:
        log_likelihood: Of the readings alone.
        cost: Minus the logarithm of the likelihood times the priors; infinite if the model cannot be solved.
    """

    def __init__(self, likelihood: Likelihood, scaled: Array, tolerance: float):
        self.likelihood, self.scaled, self.tolerance = likelihood, scaled, tolerance
        gaps, logs, roots = likelihood.terms(scaled[:, None], tolerance)
        self.mean_square = float(np.mean((gaps / np.exp(logs)) ** 2))
        self.log_likelihood = -float(len(gaps) * self.mean_square / 2 + logs.sum() + likelihood.constant)
        self.cost = float(
            np.nan_to_num(np.sum(roots**2) / 2 - self.log_likelihood, nan=np.inf, posinf=np.inf, neginf=np.inf)
        )

    @cached_property
    def quadratic(self) -> tuple[Array, Array]:
        """The gradient of the cost, and Fisher's information."""
        bundle = self.scaled[:, None] + NUDGE * np.eye(len(self.scaled), len(self.scaled) + 1, 1)
        terms = self.likelihood.terms(bundle, self.tolerance)
        gaps, logs, roots = (part[:, 0] for part in terms)
        by_gap, by_log, by_root = (
            np.nan_to_num((part[:, 1:] - part[:, :1]) / NUDGE).clip(-1e60, 1e60) for part in terms
        )
        z, by_gap = gaps / np.exp(logs), by_gap / np.exp(logs)[:, None]
        # While the residuals are far above their deviations, the cost is that much steeper in those.
        weights = 1 + max(np.mean(z**2), 1.0)
        gradient = z @ by_gap + (1 - z**2) @ by_log + roots @ by_root
        return gradient, by_gap.T @ by_gap + weights * by_log.T @ by_log + by_root.T @ by_root

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array, Array]:
        """Of the information, among the constants that are not pressed against a bound."""
        (gradient, information), own = self.quadratic, self.likelihood
        free = np.where(gradient > 0, self.scaled > own.low, self.scaled < own.high)
        sizes, axes = np.linalg.eigh(np.nan_to_num(information[np.ix_(free, free)]).clip(-1e200, 1e200))
        return free, sizes.clip(0), axes, np.nan_to_num(gradient[free]) @ axes

    @property
    def is_final(self) -> bool:
        if not (self.cost < np.inf and len(self.scaled)):
            return True
        _, sizes, _, along = self._spectrum
        return bool(np.sum(along**2 / (sizes + 0.01)) < 1e2 * self.tolerance**0.9)

    def trial(self, damping: float) -> Point | None:
        (free, sizes, axes, along), own = self._spectrum, self.likelihood
        scaled = self.scaled.copy()
        scaled[free] -= axes @ (along / (sizes + max(damping, np.max(np.abs(along) / _LONGEST - sizes, initial=0))))
        other = own.at(scaled.clip(own.low, own.high), self.tolerance)
        return other if other.cost < self.cost else None

    def improved(self, steps: int, bar: float = np.inf) -> Point:
        """After up to so many steps, or once its cost, at the pace of the last ten, would stay over a `bar`."""
        here, damping = self, 1.0
        for taken in range(0, steps, 10):
            before, (here, status, damping) = here, descend(here, _DAMPING, steps=10, damping=damping)
            gain = before.cost - here.cost
            if (
                status != "out of steps"
                or gain < 3 * self.tolerance**0.5
                or here.cost - gain * (6 if taken else 20) > bar
            ):
                break
        return here
