"""Rollouts by torchdiffeq: many curves at once, each on its own times, each ending with a status."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torchdiffeq import odeint

from eqdisc.fields.field import Field


class Rollout(NamedTuple):
    x: Tensor  # (trajectory, steps + 1, dim); always finite
    diverged: Tensor  # (trajectory,)


def compiled_rates(field: Field) -> Callable[[Tensor], Tensor]:
    """The field's fast form, for rollouts that need no gradient."""
    return lambda z: torch.from_numpy(field.rates(z.numpy()))


def roll_out(
    rates: Callable[[Tensor], Tensor], x0: Tensor, h: Tensor, context: Tensor, *, limit: Tensor, substeps: int = 1
) -> Rollout:
    """Integrate by fourth-order Runge-Kutta steps.

    Args:
        rates: Maps points (trajectory, width) to velocities (trajectory, dim).
        x0: Starts, (trajectory, dim).
        h: Each curve's steps, (trajectory, steps); 0 pads a curve that has ended.
        context: What else the field reads at the start, middle and end of each step,
            (trajectory, steps, 3, width - dim).
        limit: The size (dim,) at which a state counts as diverged. It stays there, so the other curves' gradient
            stays finite.
    """
    steps = h.shape[1]
    lengths, (start, middle, end) = h.T[:, :, None].unbind(), context.unbind(2)
    bend = 2 * (start + end) - 4 * middle
    begins, slopes, bends = (part.unbind(1) for part in (start, end - start - bend, bend))

    def by_step_number(s: Tensor, x: Tensor) -> Tensor:
        i, fraction = divmod(s.item(), 1)
        rest = begins[int(i)].add(slopes[int(i)], alpha=fraction).add_(bends[int(i)], alpha=fraction**2)
        return lengths[int(i)] * rates(torch.cat([x.clamp(-limit, limit), rest], dim=1))

    # `perturb` keeps each step's last reading inside that step.
    clock = torch.arange(steps * substeps + 1, dtype=torch.float64, device=x0.device) / substeps
    x = odeint(by_step_number, x0, clock, method="rk4", options={"perturb": True})[::substeps].transpose(0, 1)
    return Rollout(x.nan_to_num(nan=torch.inf).clamp(-limit, limit), ~(x.abs() < limit).flatten(1).all(dim=1))
