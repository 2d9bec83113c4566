"""A deep network on standardised variables, as a plain torch module."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_ACTIVATIONS = {"relu": nn.ReLU, "softplus": nn.Softplus, "tanh": nn.Tanh}


class Perceptron(nn.Module):
    """gain · (layers(ξ) + bypass(ξ)), where ξ is the standardised nearest point of a box. So it is bounded.

    Args:
        sizes: Of the input, of each hidden layer, and of the output.
        timed: Whether the last input is the time.
    """

    centre: Tensor
    spread: Tensor
    box: Tensor
    gain: Tensor

    def __init__(self, sizes: list[int], activation: str, timed: bool):
        super().__init__()
        self.sizes, self.activation, self.timed = sizes, activation, timed
        hidden = [part for pair in pairwise(sizes[:-1]) for part in (nn.Linear(*pair), _ACTIVATIONS[activation]())]
        self.hidden, self.last = nn.Sequential(*hidden), nn.Linear(sizes[-2], sizes[-1])
        self.bypass = nn.Linear(sizes[0], sizes[-1], bias=False)
        for name, shape in {"centre": sizes[:1], "spread": sizes[:1], "box": (2, sizes[0]), "gain": sizes[-1:]}.items():
            self.register_buffer(name, torch.ones(shape))
        self.double()

    def reset_parameters(self) -> None:
        """It begins as zero."""
        for weights in (*self.last.parameters(), self.bypass.weight):
            nn.init.zeros_(weights)

    def forward(self, t: Tensor, x: Tensor) -> Tensor:
        """Map times (n, 1), and states with any inputs (n, reads), to rates (n, outputs)."""
        xi = ((torch.cat([x, t], dim=-1) if self.timed else x).clamp(*self.box) - self.centre) / self.spread
        return self.gain * (self.last(self.hidden(xi)) + self.bypass(xi))
