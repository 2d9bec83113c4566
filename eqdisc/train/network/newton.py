"""The shooting stage of a network: damped Gauss-Newton under its prior."""

from dataclasses import dataclass

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.fields.network_field import NetworkField
from eqdisc.train.network.fence import Fence
from eqdisc.train.network.prior import groups, next_precision, overfitting, root, solve
from eqdisc.train.network.stretches import Stretched, stretched

MOST_WEIGHTS = 2500  # for which the normal equations are formed
_POINTS = 1500  # at which a step is kept straight


@dataclass(frozen=True)
class Estimate:
    """A network's `fit`, the `precision` of each group of its weights, and the damping of its next step."""

    fit: Stretched
    precision: Array
    damping: float = 1.0

    @property
    def field(self) -> NetworkField:
        assert isinstance(self.fit.field, NetworkField)
        return self.fit.field

    @property
    def points(self) -> Array:
        """Some points (n, width) of the fitted curves."""
        mesh = self.fit.problem.mesh
        s, rows = mesh.samples, np.linspace(0, len(mesh.samples) - 1, min(len(mesh.samples), _POINTS)).astype(int)
        return self.field.signature.points(self.fit.x[mesh.at_samples[rows]], s.u[rows], s.t[rows], s.run[rows])


class Posterior:
    """The normal equations at an estimate, and Laplace's approximation around it.

    Attributes:
        variance: That of a whitened residual.
        used: For each parameter, how far the data and not the prior determine it, from 0 to 1.
        score: An estimate of −2 log likelihood on new data, up to a constant.
    """

    def __init__(self, estimate: Estimate, fence: Fence | None = None):
        self.estimate, self.fence, fit = estimate, fence, estimate.fit
        problem, self.prior = fit.problem, estimate.precision[groups(estimate.field)]
        self.gram, self.pull = np.zeros((len(self.prior),) * 2), np.zeros(len(self.prior))
        for part, _ in fit.parts(free=True):
            self.gram += part.a.T @ part.a
            self.pull += part.a.T @ part.b
        variance = fit.rss / problem.rows + problem.floor
        self.used = 1 - self.prior * (root(self.gram / variance, self.prior) ** 2).sum(axis=0)
        spare = problem.rows - int(np.isnan(problem.pinned[problem.mesh.samples.first]).sum())
        self.variance = variance * problem.rows / max(spare - self.used.sum(), 1)
        self.score = fit.deviance() + overfitting(self.used.sum(), spare) * problem.rows / max(spare, 1)

    def determined(self) -> Array:
        """The directions (parameters, k) in which the data say much more than the prior."""
        deviation = self.prior**-0.5
        ratios, directions = np.linalg.eigh(self.gram / self.variance * np.outer(deviation, deviation))
        return deviation[:, None] * directions[:, ratios >= min(100, ratios[-1])]

    def promised_score(self) -> float:
        """The score after a lightly damped step, to first order."""
        fit = self.estimate.fit
        pull = self.pull / self.variance - self.prior * fit.field.parameters
        step = solve(self.gram / self.variance, self.prior + 1, pull)
        rss = max(fit.rss - 2 * step @ self.pull + step @ self.gram @ step, 0.0)
        return self.score - fit.deviance() + fit.deviance(rss)

    def stepped(self, precision: Array) -> tuple[Estimate, float]:
        """The estimate after one Levenberg-Marquardt step, and what that gained in −2 log posterior."""
        here, fence = self.estimate, self.fence
        prior, damping, z = precision[groups(here.field)], here.damping, here.points
        push, stiffness = fence.normal_equations(here.field) if fence else (0.0, 0.0)
        hessian = self.gram / self.variance + stiffness
        pull = self.pull / self.variance - prior * here.field.parameters + push

        def cost(rss: float, field: NetworkField) -> float:
            return rss / self.variance + prior @ field.parameters**2 + (fence.cost(field) if fence else 0.0)

        before, z = cost(here.fit.rss, here.field), np.vstack([z, fence.z]) if fence else z
        for _ in range(10):
            field = here.field.straight(solve(hessian, prior + damping, pull), z)
            trial = stretched(here.fit.problem, field, here.fit.x)
            if trial and (gain := before - cost(trial.rss, field)) > 0:
                return Estimate(trial.settled(), precision, max(damping / 4, 1e-3)), gain
            damping *= 6
        return here, 0.0


def descend(posterior: Posterior, steps: int, bend: float, patience: int = 2) -> Posterior:
    """Take up to `steps` steps, until `patience` in a row gain little beside the number of weights in use."""
    slow = 0
    for count in range(steps):
        here = posterior.estimate
        # New units have no output yet, so the first step keeps the precisions that the old ones earned.
        precision = next_precision(here.field, here.precision, posterior.used, bend=bend, pace=0.5 * (count > 0))
        estimate, gain = posterior.stepped(precision)
        if gain > 0:
            posterior = Posterior(estimate, posterior.fence)
        slow = slow + 1 if gain < 0.05 * posterior.used.sum() else 0
        if gain == 0 or slow == patience:
            break
    return posterior
