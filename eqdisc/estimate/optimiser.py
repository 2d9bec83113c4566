"""`minimise`: the damped optimiser of every field's shooting problem."""

from collections.abc import Callable

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.estimate.chunks import ChunkedFit
from eqdisc.estimate.descent import Damping, descend
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.gauss_newton import LineSearch, Options
from eqdisc.estimate.posterior import Posterior
from eqdisc.estimate.problem import Problem
from eqdisc.fields.field import Field

_SHORTENING = Damping(least=1, most=50, rise=4, fall=2)


def minimise(
    problem: Problem,
    field: Field,
    x: Array,
    *,
    steps: int = 12,
    tolerance: float = thresholds.DEVIANCE_TOLERANCE,
    free: bool = True,
    constrain: Callable[[Field], Field] | None = None,
    abandon: Callable[[Fit, float], bool] | None = None,
) -> Fit | None:
    """Fit the parameters and the nodes, starting from `field` and `x`. None if the start itself diverges.

    A field with a prior takes Levenberg-Marquardt steps under it, and one without takes shortened Gauss-Newton steps.

    Args:
        tolerance: Stop when a step gains less than this in −2 log likelihood.
        free: Whether the parameters may move, or only the nodes.
        constrain: Maps each trial field to the nearest that is allowed.
        abandon: Told the residual sum of squares that the next step promises, it says whether to give up.
    """
    if free and (prior := field.prior()) is not None:
        if (start := ChunkedFit.if_finite(problem, field, x)) is None:
            return None
        posterior = Posterior(start, prior.precision).maximised(4 * steps, tolerance=tolerance).last
        return _with_status(Fit.if_finite(*posterior.fit.estimate), posterior.promised)
    if (first := Fit.if_finite(problem, field, x, free=free)) is None:
        return None
    search = LineSearch(first, Options(tolerance, constrain, abandon, caution=3 * tolerance))
    search = descend(search, _SHORTENING, steps=steps - 1, count_failures=True).last
    return search.fit if search.is_final else _with_status(search.fit, search.promised)


def _with_status(fit: Fit | None, promised: float) -> Fit | None:
    if fit is not None:
        fit.converged = promised > thresholds.UNCONVERGED * fit.rss - fit.problem.floor * fit.problem.rows
    return fit
