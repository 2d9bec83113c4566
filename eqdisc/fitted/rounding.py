"""How many digits each constant needs for the printed equations to be the fitted ones."""

import numpy as np

from eqdisc.data.mesh import Mesh
from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.fitted.constants import standard_errors
from eqdisc.fitted.model import FittedModel
from eqdisc.measurement.noise import PRECISION
from eqdisc.solve.sensitivity import responses

_EFFECT = 0.25  # noise deviations by which all the roundings together may move a simulation, to first order
_CHAOTIC = 1e5  # a tolerance this many times below the usual one is asked for by a forecast that says nothing
_ENTRIES = 4_000_000  # samples times states times parameters, beyond which the rest of the data are not followed


def tolerances(result: FittedModel, field: Field) -> Array:
    """For each parameter of `field`, a size at whose leading digit it may be rounded.

    That is its standard error with the other parameters fixed (or else 0.5% of it), or less if the simulations of the
    `result`'s runs from their fitted starts need it.
    """
    usual = 0.005 * np.abs(field.parameters)
    if field is result.source and len(covariance := result.covariance):
        errors = standard_errors(covariance)
        scaled = np.nan_to_num(covariance / np.outer(errors + 1e-150, errors + 1e-150))
        usual = errors / np.sqrt(np.abs(np.linalg.inv(scaled + 1e-12 * np.eye(len(errors))).diagonal())).clip(1)
    s = result.samples[: max(_ENTRIES // (field.signature.dim * (len(usual) + 4 * field.signature.dim)), 2)]
    x, mesh = result.points[: len(s), : s.dim].copy(), Mesh(s, np.ones(len(s) - 1, dtype=int))
    with np.errstate(all="ignore"):
        moves = np.max(
            [np.abs(part).max(axis=0) for part in responses(result.transition, field, x, mesh, np.eye(len(usual)))],
            axis=0,
        )
        # A hidden state is held to the same share of its range as the readings are.
        shares = np.fmax(result.noise / result.samples.scale, PRECISION)[result.samples.measured]
        noise = np.fmax(result.noise, PRECISION * result.samples.scale)[: s.dim]
        noise = np.where(np.isnan(noise) & bool(field.signature.outputs), shares.min() * np.ptp(x, axis=0), noise)
        effect = np.fmax.reduce(moves / noise[:, None])
        needed = 2 * _EFFECT / (len(usual) * effect)
    return np.where(needed > usual / _CHAOTIC, np.minimum(usual, needed), usual / 100)
