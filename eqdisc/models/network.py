"""`ReluMLP`: a neural network as the right-hand side."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqdisc import options
from eqdisc.data.trajectories import Array
from eqdisc.fields.activations import ACTIVATIONS
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.network import Frame, NetworkField
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.torch_field import DeepField
from eqdisc.models import knowledge

_MARGIN = 0.05  # of each variable's range
_REACH = 0.05  # and beyond that, to where a network stops changing
_DEEP_WIDTH = 80


class NeuralModel(Model):
    """A model whose field is a network, alone or as the remainder of a formula."""

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        known = SymbolicField(region.signature, knowledge.kinematics(region.signature), [], np.zeros(0))
        yield self.beside(known, region.points, region.rates, rng), np.full(region.signature.dim, np.nan)

    @abstractmethod
    def beside(self, known: SymbolicField, z: Array, rates: Array, rng: np.random.Generator) -> NeuralField:
        """`known` plus the untrained network, for the points `z` and the usual `rates` (dim,)."""


@dataclass(frozen=True, kw_only=True)
class ReluMLP(NeuralModel):
    """A multilayer perceptron with a linear bypass. The data choose its size and its regularisation.

    Attributes:
        depth: The number of hidden layers. With no other option set, it is 1, or 3 if held-out runs ask for that.
        width: The number of units in each.
        activation: "relu", or the smooth "softplus" or "tanh". One layer of ReLUs is trained as softplus units, each
            of which is then written as several ReLUs. By default it stays softplus if that would take very many, and
            a deep network is of tanh units.
        order: The order m. Above 1, the derivatives <name>_dot, ... are hidden states.
        time: Whether the network also reads the time.
    """

    depth: int | None = None
    width: int | None = None
    activation: str | None = None
    order: int = 1
    time: bool = False

    def __post_init__(self) -> None:
        if self.depth is not None:
            options.check_whole("depth", self.depth, 1, 32)
        if self.width is not None:
            options.check_whole("width", self.width, 1, 100_000 if (self.depth or 1) == 1 else 2048)
        options.check_among("activation", [self.activation or "relu"], ACTIVATIONS, "an activation")
        options.check_whole("order", self.order, 1, 4)
        options.check_flag("time", self.time)

    def beside(self, known: SymbolicField, z: Array, rates: Array, rng: np.random.Generator) -> NeuralField:
        signature = known.signature
        columns, outputs = np.arange(len(signature.variables) - (not self.time)), signature.block
        read = z[:, columns]
        size = np.abs(read).max(axis=0)
        spread = np.where(read.std(axis=0) > 1e-9 * size, read.std(axis=0), np.where(size > 0, size, 1.0))
        margin = _MARGIN * np.maximum(np.ptp(read, axis=0), spread)
        box = np.array([read.min(axis=0) - margin, read.max(axis=0) + margin])
        limits = box + _REACH * np.ptp(box, axis=0) * [[-1], [1]]
        frame = Frame(columns, read.mean(axis=0), spread, box, rates[-outputs:], limits)
        if (self.depth or 1) > 1:
            return self._deep(known, frame).reinitialised(z, rng)
        inner, outer = np.zeros((len(columns) + 1, 0)), np.zeros((outputs, len(columns) + 1))
        field = NetworkField(known, frame, self.activation or "relu", inner, outer)
        return field.widened(self.width or field.usual_width, z, rng)

    def _deep(self, known: SymbolicField, frame: Frame) -> DeepField:
        sizes = [len(frame.columns), *[self.width or _DEEP_WIDTH] * (self.depth or 1), len(frame.gain)]
        module: Any = DeepField.perceptron(sizes, self.activation or "tanh", self.time)
        for name, values in {
            "centre": frame.centre,
            "spread": frame.spread,
            "box": frame.limits,
            "gain": frame.gain,
        }.items():
            setattr(module, name, module.gain.new_tensor(values))
        return DeepField(known, module, "column", frame.gain)
