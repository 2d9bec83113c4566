"""The verdict on a network, from rollouts of held-out runs and from how far its twin agrees with it."""

import math
from itertools import combinations_with_replacement

import numpy as np

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.misfit import UNCONVERGED
from eqdisc.expressions.digits import rounded
from eqdisc.fields.field import Field
from eqdisc.fitted.model import Finding
from eqdisc.train.validation import held_out

_POINTS, _POLYNOMIALS = 2000, 70


def judge_network(evidence: Evidence) -> tuple[str, list[Finding]]:
    error, whole = held_out(evidence.task, evidence.state), evidence.samples.longest
    span = "whole held-out runs" if error.horizon == whole else f"held-out stretches of {error.horizon} samples"
    claim = (
        f"Simulated over {span}, the network misses by {rounded(100 * error.share, digits=2)}% of the variation (rms), "
        f"which is {rounded(error.in_noise, digits=2)} times the noise."
    )
    if error.in_noise > thresholds.HELD_OUT_RATIO and error.share > thresholds.NETWORK_ERROR:
        cause = [Finding("held_out", claim, "Measure more runs, or look for a hidden state or an input.")]
        return "poor_fit", cause if evidence.converged else [UNCONVERGED, Finding("forecast", claim)]
    if (twin := evidence.state.fields.get("twin")) is None:
        doubt = "With a hidden state or such short runs, nothing checks the field away from the measured curves."
    elif (apart := _disagreement(evidence, twin)) > thresholds.NETWORK_DISAGREEMENT:
        size = f"{rounded(100 * apart, digits=2)}%" if apart < 1 else "its whole size"
        doubt = f"But off those curves, a network trained afresh shows that it may be wrong by {size}."
    else:
        agreed = f"Near the data, a network trained afresh puts its error at about {rounded(100 * apart, digits=2)}%."
        return "supported", [Finding("fit", f"{claim} {agreed}")]
    return "ambiguous", [Finding("extrapolation", f"{claim} {doubt}", "Measure runs from more starts.")]


def _disagreement(evidence: Evidence, twin: Field) -> float:
    """An estimate of the field's relative rms error, from its twin, over the region that the data are said to cover."""
    result, rng = evidence.result, np.random.default_rng(0)
    coverage, dim = result.coverage, len(result.states)
    low, high, span = coverage.low[:dim], coverage.high[:dim], coverage.span[:dim]
    beside, spread = (result.points[rng.integers(len(result.points), size=n)] for n in (_POINTS, 2 * _POINTS))
    beside[:, :dim] = (beside[:, :dim] + coverage.reach * span * rng.uniform(-1, 1, (_POINTS, dim))).clip(low, high)
    spread[:, :dim] = rng.uniform(low, high, (2 * _POINTS, dim))

    def apart(z: Array) -> float:
        rates = result.source.rates(z) / span
        return float(np.linalg.norm(twin.rates(z) / span - rates) / (np.linalg.norm(rates) + 1e-300))

    # The first weighs each place by how often it was visited. The second is even, but is empty in many dimensions.
    covered = spread[~coverage.misses(spread[:, :dim])]
    region, on = covered if len(covered) >= 50 else beside, result.points[:: len(result.points) // _POINTS + 1]
    # Two networks also share their habits, so they can agree where the data say nothing.
    return max(
        apart(beside),
        apart(region),
        apart(on) * thresholds.POLYNOMIAL_SHARE * _amplification(*((z[:, :dim] - low) / span for z in (on, region))),
    )


def _amplification(x: Array, region: Array) -> float:
    """How much larger a polynomial usually is in the `region` than at the points `x`. Both lie in the unit cube."""
    dim = x.shape[1]
    degree = max(k for k in range(1, 6) if k == 1 or math.comb(dim + k, k) <= min(_POLYNOMIALS, len(x) / 4))
    factors = np.array(list(combinations_with_replacement(range(dim + 1), degree)))
    on, around = (np.c_[np.ones(len(z)), 2 * z - 1][:, factors].prod(axis=2) / len(z) ** 0.5 for z in (x, region))
    return float(
        np.sqrt(
            np.trace(
                np.linalg.solve(on.T @ on + 1e-6 * around.T @ around + 1e-14 * np.eye(len(factors)), around.T @ around)
            )
            / len(factors)
        )
    )
