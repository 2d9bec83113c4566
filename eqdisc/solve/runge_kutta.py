"""Many short curves at once, where no gradient is wanted. A step here costs a fifth of one through torchdiffeq."""

import numpy as np

from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.solve.collocation import on_parabola


def integrate(field: Field, x0: Array, h: Array, context: Array, substeps: int = 1) -> Array:
    """Curves (trajectory, steps + 1, dim) by the classical Runge-Kutta method. One that diverges is not finite.

    Args:
        x0, h, context: As for `roll_out`.
    """
    (n, dim), x = x0.shape, x0
    curves, z = np.empty((n, h.shape[1] + 1, dim)), np.empty((n, field.signature.width))
    curves[:, 0], states, rest = x0, z[:, :dim], z[:, dim:]
    shares = on_parabola(np.eye(3)[None], np.linspace(0, 1, 2 * substeps + 1)[:, None])
    for i, half in enumerate(h.T[:, :, None] / (2 * substeps)):
        contexts = (shares @ context[:, i]).swapaxes(0, 1)
        for j in range(0, 2 * substeps, 2):
            states[:], rest[:] = x, contexts[j]
            a = half * field.rates(z)
            states[:], rest[:] = x + a, contexts[j + 1]
            b = half * field.rates(z)
            states[:] = x + b
            c = 2 * half * field.rates(z)
            states[:], rest[:] = x + c, contexts[j + 2]
            x = x + (a + b + b + c + half * field.rates(z)) / 3
        curves[:, i + 1] = x
    return curves


def runs_from(field: Field, z: Array, step: float, steps: int, substeps: int = 1) -> Array:
    """Curves (n, steps + 1, dim) on even times from the points `z` (n, width), with the inputs held."""
    dim = field.signature.dim
    return integrate(field, z[:, :dim], np.full((len(z), steps), step), held(z, step, steps)[..., dim:], substeps)


def held(z: Array, step: float, steps: int) -> Array:
    """The points `z` (n, width) at the start, middle and end of even steps in time, (n, steps, 3, width)."""
    context = np.tile(z[:, None, None], (1, steps, 3, 1))
    context[..., TIME] += step * (np.arange(steps)[:, None] + [0, 0.5, 1])
    return context
