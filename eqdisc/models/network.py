"""`ReluMLP`: a neural network as the right-hand side."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eqdisc import options
from eqdisc.data.trajectories import Array
from eqdisc.fields.activations import ACTIVATIONS
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.network import Frame, NetworkField
from eqdisc.fields.signature import Region
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.models import knowledge

_MARGIN = 0.05  # of each variable's range


@dataclass(frozen=True, kw_only=True)
class ReluMLP(Model):
    """A network with one hidden layer and a linear bypass. The data choose its size and its regularisation.

    Attributes:
        width: The number of hidden units to train. The default training fits a ReLU network as softplus units, and
            then writes each of those as several ReLUs.
        activation: "relu", or the smooth "softplus" or "tanh".
        order: The order m. Above 1, the derivatives <name>_dot, ... are hidden states.
        time: Whether the network also reads the time.
    """

    width: int | None = None
    activation: str = "relu"
    order: int = 1
    time: bool = False

    def __post_init__(self) -> None:
        if self.width is not None:
            options.check_whole("width", self.width, 1, 100_000)
        options.check_among("activation", [self.activation], ACTIVATIONS, "an activation")
        options.check_whole("order", self.order, 1, 4)
        options.check_flag("time", self.time)

    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        known = SymbolicField(region.signature, knowledge.kinematics(region.signature), [], np.zeros(0))
        yield self.beside(known, region.points, region.rates, rng), np.full(region.signature.dim, np.nan)

    def beside(self, known: SymbolicField, z: Array, rates: Array, rng: np.random.Generator) -> NetworkField:
        """`known` plus a network that is zero so far, scaled for the points `z` and the usual `rates` (dim,)."""
        signature = known.signature
        columns, outputs = np.arange(len(signature.variables) - (not self.time)), signature.block
        read = z[:, columns]
        size = np.abs(read).max(axis=0)
        spread = np.where(read.std(axis=0) > 1e-9 * size, read.std(axis=0), np.where(size > 0, size, 1.0))
        margin = _MARGIN * np.maximum(np.ptp(read, axis=0), spread)
        box = np.array([read.min(axis=0) - margin, read.max(axis=0) + margin])
        frame = Frame(columns, read.mean(axis=0), spread, box, rates[-outputs:])
        inner, outer = np.zeros((len(columns) + 1, 0)), np.zeros((outputs, len(columns) + 1))
        field = NetworkField(known, frame, self.activation, inner, outer)
        return field.widened(self.width or field.usual_width, z, rng)
