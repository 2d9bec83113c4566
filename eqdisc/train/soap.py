"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

_WIDEST = 512  # a longer side is not rotated
_REFRESH = 20  # steps between two eigendecompositions


class Soap(Optimizer):
    """On the smooth regressions that fields pose, it needs several times fewer steps than Adam."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.015,
        betas: tuple[float, float] = (0.95, 0.99),
        weight_decay: float = 0.0,
    ):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        loss = closure and torch.enable_grad()(closure)()
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                self._move(weight, self.state[weight], group["lr"], group["betas"], group["weight_decay"])
        return loss

    @staticmethod
    def _move(weight: Any, state: dict[str, Any], lr: float, betas: Any, decay: float) -> None:
        slow, slower = betas
        gradient = weight.grad.flatten(1) if weight.ndim > 1 else weight.grad
        rotated = weight.ndim > 1 and max(gradient.shape) <= _WIDEST
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
            for side, size in zip(("left", "right"), gradient.shape, strict=True) if rotated else ():
                state[side], state[side + " basis"] = gradient.new_zeros(size, size), gradient.new_zeros(size, size)
        state["step"] = step = int(state["step"]) + 1
        mean = state["mean"].lerp_(gradient, 1 - slow)
        if rotated:
            state["left"].addmm_(gradient, gradient.T, beta=slower, alpha=1 - slower)
            state["right"].addmm_(gradient.T, gradient, beta=slower, alpha=1 - slower)
            if step % _REFRESH == 1 or step in (3, 9):
                _refresh(state, first=step == 1)
            left, right = state["left basis"], state["right basis"]
            gradient, mean = left.T @ gradient @ right, left.T @ mean @ right
        update = mean / state["square"].lerp_(gradient * gradient, 1 - slower).sqrt().add_(1e-12)
        update = left @ update @ right.T if rotated else update
        if decay and weight.ndim > 1:
            weight.mul_(1 - lr * decay)
        weight.add_(update.view_as(weight), alpha=-lr * (1 - slower**step) ** 0.5 / (1 - slow**step))


def _refresh(state: dict[str, Tensor], *, first: bool) -> None:
    """New bases, with the second moments carried over as if they were independent in the old ones."""
    turns = []
    for side in ("left", "right"):
        covariance = state[side].double().nan_to_num()
        basis = torch.linalg.eigh(covariance / (covariance.trace() + 1e-300))[1].to(state[side].dtype)
        turns.append((basis.T @ state[side + " basis"]) ** 2)
        state[side + " basis"] = basis
    if not first:
        state["square"] = turns[0] @ state["square"] @ turns[1].T
