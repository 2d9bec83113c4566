"""`distil`: from a trained network to a sparse equation."""

from dataclasses import replace
from typing import Any

import numpy as np

from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Trajectories
from eqdisc.errors import FitError, InputError
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import variables
from eqdisc.fields.neural import NeuralField
from eqdisc.fitting import fit
from eqdisc.models.sindy import Sindy
from eqdisc.result import Result
from eqdisc.solve.runge_kutta import runs_from

_RUNS, _STEPS = 80, 12
_PACE = 0.05  # of a state's spread, in one step
_BLUR = 3e-3  # of a state's spread, at least: noise that keeps the network's own flaws from becoming terms


def distil(network: Result, model: Sindy | None = None, **options: Any) -> Result:
    """The sparse equation that a network has learnt, refitted on the network's data.

    The terms are sought in short, finely sampled runs of the network from states that the data visit. Those of the
    best equation and of its rivals are then the only candidates in a fit to the data, which has the last word.

    Args:
        network: What `fit` returned for `ReluMLP`, alone or as a formula's remainder.
        model: The terms to choose from; by default `Sindy()` with the network's order and use of time.
        options: As for `fit`.
    """
    if not (isinstance(network, Result) and isinstance(network.source, NeuralField)):
        raise InputError("distil needs a trained network. Give it the result of fit(data, ReluMLP()).")
    signature = network.source.signature
    model = Sindy(order=signature.order, time=network.source.reads(signature.time)) if model is None else model
    if not isinstance(model, Sindy):
        raise InputError(f"model is of type {type(model).__name__}. Give something like eqdisc.Sindy(degree=3).")
    model = replace(model, order=model.order or 1)
    columns = (*network.data.names, *network.data.input_names)
    data = network.data.select([name for name in signature.states if name in columns], signature.inputs)
    if model.signature(data).states != signature.states:
        raise InputError(
            f"The network's states ({', '.join(signature.states)}) are not those of a Sindy model of order "
            f"{model.order}. Use the network's order; a formula's hidden state cannot be distilled."
        )
    taught = fit(_runs_of(network), replace(model, size=None), progress=options.get("progress", True))
    terms = {unparse(part.expr): part.expr for option in taught.options for part in option.source.free}
    wanted = [text for text, expr in terms.items() if variables(expr)]
    return fit(data, replace(model, degree=0, functions=[], terms=wanted), **options)


def _runs_of(network: Result) -> Trajectories:
    """Short runs of the network from points of its fitted curves, with the inputs held."""
    field, points, rng = network.source, network.points, np.random.default_rng(0)
    signature, dim = field.signature, field.signature.dim
    z = points[rng.permutation(len(points))[np.arange(_RUNS) % len(points)]]
    spread = points[:, :dim].std(axis=0) + 1e-300
    step = _PACE / (np.sqrt(np.mean((field.rates(z) / spread) ** 2, axis=0)).max() + 1 / np.ptp(points[:, TIME]))
    curves = runs_from(field, z, step, _STEPS, substeps=4)
    if not np.isfinite(curves).all():
        raise FitError("The network diverges from states of its own data, so it cannot be distilled. Fit it again.")
    return Trajectories(
        list(z[:, TIME, None] + step * np.arange(_STEPS + 1)),
        list(curves + np.fmax(_BLUR * spread, 0.5 * network.noise) * rng.standard_normal(curves.shape)),
        signature.states,
        inputs={name: list(z[:, dim + k]) for k, name in enumerate(signature.inputs)},
        time_name=signature.time,
    )
