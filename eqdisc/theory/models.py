"""Evaluate a model from anywhere, in the style of torchdiffeq or of solve_ivp, and bound its slope."""

import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fields.network import NetworkField
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.theory.intervals import derivative_bounds

Call = Callable[[float, Array], Array]

_CELLS = 4096


def autonomous(field: Any, samples: Array, times: Array) -> Callable[[Array], Array]:
    """`field(t, x)` as a map from points (point, dim) to velocities. It is tried on `samples` at several `times`."""
    if not (callable(field) or _source(field)):
        raise InputError(f"The field is a {type(field).__name__}. Give a fit's result, or a callable field(t, x).")
    # More points than states, so that a field for single points cannot pass for a batched one.
    probe = samples[np.linspace(0, len(samples) - 1, samples.shape[1] + 2).astype(int)]
    failures = []
    for call in _conventions(field):
        try:
            values = [call(float(t), probe) for t in times]
        except (TypeError, ValueError, IndexError, KeyError, AttributeError, RuntimeError) as error:
            failures.append(f"raised {type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}")
            continue
        if values[0].shape != probe.shape:
            failures.append(f"returned shape {values[0].shape[1:]}")
            continue
        if not all(np.array_equal(values[0], later, equal_nan=True) for later in values):
            raise InputError("A certificate assumes an equation without time in it, but the field changes with t.")
        return lambda points, call=call: call(float(times[0]), points)  # type: ignore[misc]
    raise InputError(
        f"field(t, x) {failures[0]} for the data's {samples.shape[1]} states. "
        "A certificate needs a first-order field without inputs whose states are all measured."
    )


def largest_slope(field: Any, box: Array) -> float:
    """A Lipschitz constant on all of a `box` (dim, 2): proved for a fitted field, and else the field's own word."""
    source = _source(field)
    if isinstance(source, NetworkField) and source.stands_alone:
        return source.lipschitz_bound(source.signature.points(box.T))
    if isinstance(source, SymbolicField):
        dim, cuts = len(box), int(_CELLS ** (1 / len(box)))
        places, side = np.indices([cuts] * dim).reshape(dim, -1), np.diff(box) / cuts
        low = box[:, :1] + places * side
        cells = dict(zip(source.signature.states, zip(low, low + side, strict=True), strict=True))
        sides = list(source.equations(getattr(field, "run", 0)).values())
        return float(np.linalg.norm(derivative_bounds(sides, cells, (np.eye(dim), np.eye(dim)))[0], axis=1).max())
    # What any other fitted field carries is its largest slope at the data, which bounds nothing.
    if source or not isinstance(getattr(field, "lipschitz", None), numbers.Real):
        raise InputError("A bound over a region needs the model's Lipschitz constant there. Give model_lipschitz.")
    return float(field.lipschitz)


def _source(field: Any) -> Field | None:
    """The fitted field behind a result or its module."""
    source = getattr(field, "source", None)
    return source if isinstance(source, Field) else None


def _conventions(field: Any) -> list[Call]:
    if source := _source(field):
        return [lambda t, x: source.rates(source.signature.points(x, t=t, run=getattr(field, "run", 0)))]

    def on_arrays(t: float, x: Array) -> Array:
        return np.asarray(field(t, x.copy()), dtype=float)

    def one_by_one(call: Call) -> Call:
        return lambda t, points: np.array([np.atleast_1d(call(t, x)) for x in points])

    # A field that needs torch has already imported it.
    torch = sys.modules.get("torch")
    if torch is None:
        return [one_by_one(on_arrays), on_arrays]
    is_module = isinstance(field, torch.nn.Module)
    held = [*field.parameters(), *field.buffers()] if is_module else []
    like = next((tensor for tensor in held if tensor.is_floating_point()), torch.zeros((), dtype=torch.float64))

    def on_tensors(t: float, x: Array) -> Array:
        with torch.no_grad():
            return field(like.new_tensor(t), like.new_tensor(x)).detach().cpu().double().numpy()

    with_torch = [on_tensors, one_by_one(on_tensors)]
    return with_torch if is_module else [one_by_one(on_arrays), on_arrays, *with_torch]
