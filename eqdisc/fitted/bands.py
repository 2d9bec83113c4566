"""How far a simulation may be from the truth: to first order in the constants, or by sample paths."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fields.transition import Solution
from eqdisc.fitted.constants import covariance_root, multiplier
from eqdisc.fitted.model import FittedModel
from eqdisc.solve.maps import whole_steps
from eqdisc.solve.sensitivity import responses

_NUDGE = 1e-4  # of a constant, in a finite difference
_TURN = 0.2  # the fastest rate times the time between two kicks of noise
_PATHS, _FEWEST_PATHS, _STEPS = 1000, 100, 2_000_000  # for a band, and in all of those together


def follow(
    result: FittedModel,
    x0: Array,
    course: Samples,
    effort: float = math.inf,
    field: Field | None = None,
    kicks: Array | None = None,
) -> Solution:
    """Solve the result's equations, or those of another `field`, from arguments that are known to be sound."""
    size = np.maximum(-result.coverage.low, result.coverage.high)[: len(x0)]
    with np.errstate(all="ignore"):
        return result.transition.solve(field or result.flow, x0, course, size, effort, kicks)


def channels(result: FittedModel, field: Field, x0: Array, course: Samples, *, dosed: bool = True) -> Array:
    """Every channel of a simulation, (time, channels). Unless `x0` is `dosed`, any first dose is added to it."""
    x = follow(result, x0 if dosed else result.transition.dosed(field, x0, course), course, field=field).x
    with np.errstate(all="ignore"):
        return result.observation.readings(field, course.points(x))


def half_band(
    result: FittedModel, course: Samples, solution: Solution, field: Field | None = None, undosed: Array | None = None
) -> Array:
    """Half the width of the 95% band around each channel of a solution, (time, channels).

    Args:
        undosed: The start before its first dose, whose size may be uncertain too.
    """
    half, field = np.full((len(course), len(result.channels)), np.nan), field or result.flow
    if len(result.covariance) != len(field.parameters):
        return half
    root, reached = covariance_root(result.covariance), course[: int(np.isfinite(solution.x[:, 0]).sum())]
    with np.errstate(all="ignore"):
        if result.process_noise:
            return multiplier(np.inf) * np.nanstd(
                paths(result, field, solution.x[0], course, _FEWEST_PATHS, 0, dosed=True), axis=0
            )
        if result.transition.is_flow and not field.signature.outputs:
            parts = responses(result.transition, field, solution.nodes, Mesh.through(course, solution.position), root)
            half[: len(reached)] = np.concatenate([np.linalg.norm(part, axis=2) for part in parts])
        else:
            run = partial(
                channels,
                result,
                x0=solution.x[0] if undosed is None else undosed,
                course=reached,
                dosed=undosed is None,
            )
            half[: len(reached)] = np.sqrt(first_order_variance(run, field, result.covariance))
    return multiplier(result.freedom) * half


def first_order_variance(run: Callable[[Field], Array], field: Field, covariance: Array) -> Array:
    """The variance of what a `run` of the field gives, from that of its parameters, by finite differences."""
    middle, sizes = run(field), np.where(field.parameters != 0, np.abs(field.parameters), 1.0)
    variance = 0 * middle
    for axis in covariance_root(covariance).T:
        nudge = min(_NUDGE / (np.max(np.abs(axis) / sizes) + 1e-300), 1.0)
        variance += ((run(field.with_parameters(field.parameters + nudge * axis)) - middle) / nudge) ** 2
    return variance


def path_count(course: Samples) -> int:
    """How many paths a band is drawn from."""
    return int(np.clip(_STEPS / len(course), _FEWEST_PATHS, _PATHS))


def paths(
    result: FittedModel,
    field: Any,
    x0: Array,
    course: Samples,
    count: int,
    seed: int,
    *,
    dosed: bool = False,
    spread: Array | None = None,
) -> Array:
    """Simulations (count, time, channels), each with its own draw of the constants and of the noise in the dynamics.

    Args:
        spread: The deviation of the logarithm of each constant that varies, around the field's own value.
    """
    rng, dim = np.random.default_rng(seed), len(x0)
    noise = np.array([result.process_noise.get(state, 0.0) for state in result.states])
    root = covariance_root(result.covariance) if len(result.covariance) else np.zeros((len(field.parameters), 0))
    root = root[
        :, (np.abs(root) <= 1e3 * np.abs(field.parameters)[:, None]).all(axis=0)
    ]  # the rest change nothing seen
    mesh = _between_kicks(result, course) if noise.any() else Mesh(course, np.ones(len(course) - 1, dtype=int))
    fine = mesh.as_course() if noise.any() else course
    shares = np.outer(mesh.h > 0, [0, 1]) if field.signature.interval else np.outer(mesh.h, [0.5, 0.5])
    found = np.empty((count, len(course), len(result.channels)))
    for path in found:
        drawn = field.with_parameters(field.parameters + root @ rng.standard_normal(root.shape[1]))
        if spread is not None:
            drawn = drawn.with_effects(field.effects + spread * rng.standard_normal(len(spread)))
        kicks = np.sqrt(shares)[..., None] * noise * rng.standard_normal((*shares.shape, dim)) if noise.any() else None
        x = follow(
            result,
            x0 if dosed else result.transition.dosed(drawn, x0, course),
            fine,
            2e3 + 20 * len(fine),
            drawn,
            kicks,
        ).x
        with np.errstate(all="ignore"):
            path[:] = result.observation.readings(drawn, course.points(x[mesh.at_samples]))
    return found


def _between_kicks(result: FittedModel, course: Samples) -> Mesh:
    """Steps short enough for noise to be added at their ends alone."""
    if interval := result.source.signature.interval:
        return Mesh(course, np.diff(whole_steps(course.t, interval)).clip(1))
    slopes = np.nan_to_num(
        result.source.jacobian(result.points[:: len(result.points) // 200 + 1])[1], posinf=0, neginf=0
    )
    wanted = np.ceil(course.h * np.abs(np.linalg.eigvals(slopes)).max() / _TURN).clip(1)
    if wanted.sum() > _STEPS + len(course):
        raise InputError("This time span is too long for sample paths. Simulate a shorter one.")
    return Mesh(course, wanted.astype(int))
