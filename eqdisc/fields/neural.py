"""What all neural fields share: a network that drives the last block of states, beside what is already known."""

from abc import abstractmethod
from typing import Self

import numpy as np
lazy from torch import Tensor
lazy from torch.nn import functional

from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import SymbolicField


class NeuralField(Field):
    """known(z) + network(z). The constants of `known` stay fixed, since the network could undo any change in them.

    Attributes:
        gain: The usual size of each of the network's outputs, (outputs,).
    """

    known: SymbolicField
    gain: Array

    @property
    def driven(self) -> slice:
        """The states whose rates the network gives."""
        return slice(self.signature.dim - len(self.gain), None)

    @property
    def stands_alone(self) -> bool:
        """Whether the network is the whole equation, and not the remainder of a formula."""
        return not any(np.any(part.direction[self.driven]) for part in self.known.parts)

    @property
    def differs_by_run(self) -> bool:
        return self.known.differs_by_run

    @abstractmethod
    def reinitialised(self, z: Array, rng: np.random.Generator) -> Self:
        """An untrained network of this shape, for the points `z`."""

    def beside_known(self, own: Tensor, z: Tensor) -> Tensor:
        """The field's rates at the points `z`, from the network's `own`."""
        if not self.known.parts:
            return own
        constants = z.new_tensor(self.known.parameters)
        return self.known.tensor_rates(z, constants) + functional.pad(own, (self.driven.start, 0))
