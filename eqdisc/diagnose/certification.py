"""The certificate of a fit whose assumptions were stated."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fitted.model import FittedModel
from eqdisc.options import check_among, check_number
from eqdisc.theory.certificate import Certificate

_NEEDED = ("noise_bound", "lipschitz")
_ASSUMPTIONS = (*_NEEDED, "curvature")
_POINTS = 1000


def certificate_of(result: FittedModel, given: Mapping[str, float]) -> Certificate:
    check_among("certify", given, _ASSUMPTIONS, "an assumption")
    for name, value in given.items():
        check_number(name, value, 0)
    stated: dict[str, Any] = {name: given.get(name, result.settings.get(name)) for name in _ASSUMPTIONS}
    if missing := [name for name in _NEEDED if stated[name] is None]:
        raise InputError(f"A certificate rests on {' and '.join(missing)}, which the fit did not state. Give it here.")
    data, signature = result.data, result.source.signature
    if hidden := [name for name in signature.states if name not in (*data.names, *data.input_names)]:
        raise InputError(f"A certificate needs every state measured, and {hidden[0]!r} is not.")
    if signature.outputs or not result.transition.is_flow:
        raise InputError("A certificate needs a plain differential equation, without jumps, delays or noise in it.")
    return Certificate(data.select(signature.states, signature.inputs), result, **stated)


def certified(result: FittedModel, region: Array | None) -> dict[str, Any] | None:
    """What the certificate finds at points of the `region`, or else of the data; None unless assumptions were stated.

    Returns:
        `lower` and `upper` bound the largest field error at those points, and are None if there is no certificate.
        `refuted` says whether that is because the data contradict the assumptions. `statement` says it all in words.
    """
    if any(result.settings.get(name) is None for name in _NEEDED):
        return None
    none = {"lower": None, "upper": None, "refuted": False}
    try:
        certificate = certificate_of(result, {})
    except InputError as error:
        return none | {"statement": f"There is no certificate. {error}"}
    if certificate.refuted:
        reason = "the data refute the stated noise_bound, lipschitz or curvature. At least one of them is too small."
        return none | {"refuted": True, "statement": f"There is no certificate: {reason}"}

    points = result.coverage.states[:_POINTS] if region is None else np.asarray(region, dtype=float)
    points = points[np.random.default_rng(0).permutation(len(points))[:_POINTS]]
    lower, upper = (float(bound.max()) for bound in certificate.bounds(points))
    size = np.linalg.norm(result.source.rates(result.source.signature.points(points)), axis=1).max()
    where = f"{len(points):,} points of the {'data' if region is None else 'region'}"
    if upper < size:
        statement = (
            "Under the stated assumptions, the certificate bounds the field error by "
            f"{_outward(upper, math.ceil):g} at each of {where}, where the field reaches {size:.3g}."
        )
    else:
        statement = f"The certificate says nothing at the worst of {where}: it allows an error as large as the field."
    if lower > 0:
        statement += f" At one of them the error is proved to be at least {_outward(lower, math.floor):g}."
    return none | {"lower": lower, "upper": upper if upper < math.inf else "inf", "statement": statement}


def _outward(bound: float, direction: Any) -> float:
    """Two significant digits, rounded so that it is still a bound."""
    unit = 10.0 ** (math.floor(math.log10(bound or 1)) - 1)
    return direction(bound / unit) * unit
