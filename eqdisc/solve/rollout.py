"""Rollouts by torchdiffeq: many curves at once, each on its own times, each ending with a status."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torchdiffeq import odeint, odeint_adjoint

from eqdisc.fields.field import Field

FIXED = ("euler", "midpoint", "rk4")
ADAPTIVE = ("dopri5", "dopri8", "bosh3", "adaptive_heun")
_MOST_STEPS = 200  # of an adaptive method, between two nodes


class Rollout(NamedTuple):
    x: Tensor  # (trajectory, steps + 1, dim); always finite
    diverged: Tensor  # (trajectory,)


def compiled_rates(field: Field) -> Callable[[Tensor], Tensor]:
    """The field's fast form, for rollouts that need no gradient."""
    return lambda z: torch.from_numpy(field.rates(z.numpy()))


@dataclass(frozen=True)
class Solver:
    """One of torchdiffeq's methods. A fixed one takes one step from each node to the next."""

    method: str = "rk4"
    rtol: float = 1e-5
    atol: float = 1e-7
    adjoint: bool = False


_USUAL = Solver()


def roll_out(
    rates: Callable[[Tensor], Tensor], x0: Tensor, h: Tensor, context: Tensor, *, limit: Tensor, substeps: int = 1,
    solver: Solver = _USUAL, weights: Sequence[Tensor] = (),
) -> Rollout:  # fmt: skip
    """Integrate all the curves on one clock, which counts their steps.

    Args:
        rates: Maps points (trajectory, width) to velocities (trajectory, dim).
        x0: Starts, (trajectory, dim).
        h: Each curve's steps, (trajectory, steps); 0 pads a curve that has ended.
        context: What else the field reads at the start, middle and end of each step,
            (trajectory, steps, 3, width - dim).
        limit: The size (dim,) at which a state counts as diverged. It stays there, so the other curves' gradient
            stays finite.
        weights: What `rates` is to be differentiated by, for the adjoint method.
    """
    steps = h.shape[1]
    lengths, (start, middle, end) = h.T[:, :, None].unbind(), context.unbind(2)
    bend = 2 * (start + end) - 4 * middle
    begins, slopes, bends = (part.unbind(1) for part in (start, end - start - bend, bend))

    def by_step_number(s: Tensor, x: Tensor) -> Tensor:
        i = min(max(int(now := s.item()), 0), steps - 1)
        rest = begins[i].add(slopes[i], alpha=now - i).add_(bends[i], alpha=(now - i) ** 2)
        return lengths[i] * rates(torch.cat([x.clamp(-limit, limit), rest], dim=1))

    clock = torch.arange(steps * substeps + 1, dtype=torch.float64, device=x0.device) / substeps
    # Either way, each step's last reading stays inside that step.
    options = {"perturb": True} if solver.method in FIXED else {"jump_t": clock, "max_num_steps": _MOST_STEPS}
    solve = partial(odeint_adjoint, adjoint_params=tuple(weights)) if solver.adjoint else odeint
    x = solve(by_step_number, x0, clock, method=solver.method, rtol=solver.rtol, atol=solver.atol, options=options)
    x = x[::substeps].transpose(0, 1)
    return Rollout(x.nan_to_num(nan=torch.inf).clamp(-limit, limit), ~(x.abs() < limit).flatten(1).all(dim=1))
