"""Relations that hold throughout the data. Any multiple of one can be added to an equation without changing its fit."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import eigh, qr

from eqdisc import thresholds
from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.expressions.digits import rounded
from eqdisc.fields.linear import LinearField
from eqdisc.fitted.model import Finding
from eqdisc.fitted.notation import TEXT
from eqdisc.measurement.noise import PRECISION

_MOST_NAMED = 3


def relations(evidence: Evidence) -> list[Finding]:
    """The linear relations among the states and inputs or, if there are none, a curved one."""
    if not evidence.is_open:
        return []
    problem, signature = evidence.fit.problem, evidence.result.source.signature
    z, noise = evidence.result.points[:, :TIME], evidence.result.noise[: signature.dim]
    share = np.nanmean(evidence.result.noise / problem.channel_scale)
    deviation = np.r_[
        np.where(np.isnan(noise), share * problem.scale, noise),
        0 * z[0, signature.dim :],
    ]
    deviation = np.maximum(deviation, PRECISION * np.r_[problem.scale, np.abs(z[:, signature.dim :]).max(axis=0)])
    deviation[deviation == 0] = 1.0
    # With slack the fitted curves keep a share of the noise.
    tolerance = thresholds.UNSEEN_DEPARTURE * problem.redundancy / len(z) + min(problem.slack, 1)
    linear = isinstance(evidence.result.source, LinearField)
    found = _flat(z / deviation, deviation, signature.variables[:-1], min(tolerance, 1), centred=not linear)
    if found or linear or not _is_one_orbit(evidence, z[:, : signature.dim] / deviation[: signature.dim], tolerance):
        return found
    return [
        Finding(
            "one_orbit",
            "The data lie on one orbit, or on a curved surface that no run leaves. Equations that differ only away "
            "from it fit equally well.",
            "Add a run that starts well away from it.",
        )
    ]


def _flat(z: Array, unit: Array, names: Sequence[str], tolerance: float, *, centred: bool) -> list[Finding]:
    """The linear relations that hold among the columns of `z`, which are in units of their noise."""
    left = z - centred * z.mean(axis=0)
    _, spread, axes = np.linalg.svd(np.linalg.qr(np.vstack([left, np.zeros((len(unit), len(unit)))]), mode="r"))
    normals = axes[spread**2 < tolerance * len(z)]
    if not len(normals):
        return []
    # Of several relations, any mixture is another. These mixtures each leave out as many columns as they can.
    leading = np.sort(qr(normals, pivoting=True)[2][: len(normals)])
    findings = []
    for normal in np.linalg.solve(normals[:, leading], normals)[:_MOST_NAMED]:
        sizes = np.abs(normal) * (left.std(axis=0) + 1)
        normal[sizes < np.clip(np.sqrt(tolerance) * np.linalg.norm(normal) / 2, 0.02 * sizes.max(), sizes.max())] = 0.0
        first = np.flatnonzero(normal)[0]
        level, blur = np.mean(z @ normal), np.linalg.norm(normal)
        weights, factor = normal / unit * unit[first] / normal[first], unit[first] / normal[first]
        text = _combination(weights, names)
        if abs(level) > max(blur, 0.01 * sizes.max()):
            claim = f"{text} stays at {rounded(level * factor)} throughout the data, so terms can be exchanged for"
            remedy = f"A run with another value of {text} would settle it."
            findings.append(Finding("relation", f"{claim} others without changing the fit.", remedy))
        else:
            direction = ", ".join(f"{n}: {rounded(w, digits=2)}" for n, w in zip(names, weights, strict=True) if w)
            claim = f"The starts do not span the state space: {text} stays at 0 throughout the data. The missing"
            remedy = f"Add a run that starts with {text} away from 0."
            findings.append(
                Finding("span", f"{claim} direction is ({direction}), and nothing is known along it.", remedy)
            )
    return findings


def _combination(weights: Array, names: Sequence[str]) -> str:
    terms = [
        (" - " if weight < 0 else " + ")
        + f"{rounded(abs(weight))}*" * bool(abs(abs(weight) - 1) > 0.01)
        + TEXT.name(name)
        for weight, name in zip(weights, names, strict=True)
        if weight
    ]
    return "".join(terms)[3:]


def _is_one_orbit(evidence: Evidence, x: Array, tolerance: float) -> bool:
    """Whether the states `x`, in units of their noise, lie on one quadric, by Taubin's estimate of the distance."""
    dim = x.shape[1]
    if not 2 <= dim <= (6 if len(evidence.task.data) == 1 else 2) or evidence.samples.u.size:
        return False
    size = x.std(axis=0)
    x, pairs = (x - x.mean(axis=0)) / size, list(combinations_with_replacement(range(dim), 2))
    values = np.c_[x, np.transpose([x[:, i] * x[:, j] for i, j in pairs])]
    eye = np.broadcast_to(np.eye(dim) / size, (len(x), dim, dim))
    slopes = np.concatenate(
        [eye, np.stack([eye[:, i] * x[:, [j]] + eye[:, j] * x[:, [i]] for i, j in pairs], 2)], axis=2
    )
    slopes = slopes.reshape(-1, values.shape[1])
    gram = slopes.T @ slopes / len(x)
    return bool(eigh(np.cov(values.T), gram + 1e-12 * np.diag(gram.diagonal()), eigvals_only=True)[0] < tolerance)
