"""How many digits each constant needs for the printed equations to be the fitted ones."""

from typing import TYPE_CHECKING

import numpy as np

from eqdisc.data.noise import PRECISION
from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field
from eqdisc.result.constants import standard_errors
from eqdisc.solve import collocation
from eqdisc.solve.sensitivity import accumulated

if TYPE_CHECKING:
    from eqdisc.result.result import Result

_EFFECT = 0.25  # noise deviations by which all the roundings together may move a simulation, to first order
_CHAOTIC = 1e5  # a tolerance this many times below the usual one is asked for by a forecast that says nothing
_ENTRIES = 4_000_000  # samples times states times parameters, beyond which the rest of the data are not followed


def tolerances(result: "Result", field: Field, covariance: Array | None = None) -> Array:
    """For each parameter of `field`, a size at whose leading digit it may be rounded.

    That is its standard error with the other parameters fixed (or else 0.5% of it), or less if the simulations of the
    `result`'s runs from their fitted starts need it.
    """
    usual = 0.005 * np.abs(field.parameters)
    if covariance is not None and len(covariance):
        errors = standard_errors(covariance)
        scaled = np.nan_to_num(covariance / np.outer(errors + 1e-150, errors + 1e-150))
        usual = errors / np.sqrt(np.abs(np.linalg.inv(scaled + 1e-12 * np.eye(len(errors))).diagonal())).clip(1)
    s = result.samples[: max(_ENTRIES // (field.signature.dim * (len(usual) + 4 * field.signature.dim)), 2)]
    z, i = result.points[: len(s)], np.arange(len(s) - 1)
    context = np.stack([z[:-1], (z[:-1] + z[1:]) / 2, z[1:]], axis=1)
    context[..., -1] = s.run[i, None]
    with np.errstate(all="ignore"):
        step = collocation.linearise(field, z[:, : field.signature.dim].copy(), s.h, context)
        pushes, carried = field.sensitivity(step.points, step.transfer), ~s.first[1:, None, None]
        moves = accumulated(step.transition * carried, pushes * carried, np.zeros(pushes.shape[1:]))
        noise = np.fmax(result.noise, PRECISION * result.samples.scale)
        effect = (np.abs(moves).max(axis=0) / noise[:, None])[result.samples.measured].max(axis=0)
        needed = 2 * _EFFECT / (len(usual) * effect)
    return np.where(needed > usual / _CHAOTIC, np.minimum(usual, needed), usual / 100)
