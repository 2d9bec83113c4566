"""A network too large for normal equations: L-BFGS on the weak form, which needs only gradients."""

import numpy as np
import torch
from torch import Tensor

from eqdisc.fields.network import NetworkField
from eqdisc.train.weak_form import WINDOWS, Moments

_STEPS, _HISTORY = 30, 10
_CPU_CHUNK, _DEVICE_CHUNK = 1 << 18, 1 << 26  # points times units at once
_HELD_OUT = 5  # one window in this many


def improved(moments: Moments, field: NetworkField, device: str) -> tuple[NetworkField, float]:
    """The network after some steps, and the share by which they lowered the error on windows that they did not see."""
    windows, per_window = moments.points.shape[:2]
    size = (_CPU_CHUNK if device == "cpu" else _DEVICE_CHUNK) // (per_window * field.width) + 1
    deviation, known = np.sqrt(moments.noise), field.known.rates(moments.z)[:, field.driven]
    arrays = (
        moments.points,
        moments.weights,
        known.reshape(windows, per_window, -1),
        moments.target.reshape(windows, -1, len(deviation)) / deviation,
    )
    some = np.arange(0, windows, -(-windows // WINDOWS))
    held = some[_HELD_OUT - 1 :: _HELD_OUT]
    seen, unseen = (
        list(zip(*(torch.tensor(array[chosen], device=device).split(size) for array in arrays), strict=True))
        for chosen in (np.setdiff1d(some, held), held)
    )
    unit = torch.tensor(field.frame.gain * deviation, device=device)
    weights = torch.tensor(field.parameters, device=device, requires_grad=True)

    def squares(z: Tensor, rows: Tensor, known: Tensor, target: Tensor) -> Tensor:
        own = field.tensor_rates(z, weights)[..., field.driven] - known
        return (rows @ own / unit - target).square().sum()

    def loss() -> Tensor:
        weights.grad, total = None, unit.new_zeros(())
        for chunk in seen:
            part = squares(*chunk)
            part.backward()
            total += part.detach()
        return total

    @torch.no_grad()
    def held_out() -> float:
        return float(sum(squares(*chunk) for chunk in unseen)) + 1e-300

    before = held_out()
    torch.optim.LBFGS([weights], max_iter=_STEPS, history_size=_HISTORY, line_search_fn="strong_wolfe").step(loss)
    gain = 1 - held_out() / before
    return (field.with_parameters(weights.detach().cpu().numpy()), gain) if gain > 0 else (field, 0)
