"""Any field as a torch module."""

import math
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn

from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fields.torch_field import TorchField, fill, flattened


class VectorField(nn.Module):
    """f(t, x) in the user's units, as torchdiffeq takes it. Its parameters are the field's.

    Args:
        module: For a field that is a module, the one to fill with its weights; by default a copy.

    Attributes:
        lipschitz: The largest slope of the field on the region that the data cover.
        inputs: For a field with inputs, set this to a function from t to their values, (..., inputs).
        run: The index of the run whose constants are used, where they differ by run.
    """

    def __init__(self, field: Field, lipschitz: float = math.nan, module: nn.Module | None = None):
        super().__init__()
        self.source, self.lipschitz, self.run = field, lipschitz, 0
        self.inputs: Callable[[Tensor], Tensor] | None = None
        with torch.inference_mode(False):  # the module outlives the block in which it is first asked for
            if isinstance(field, TorchField):
                self.module = deepcopy(field.module) if module is None else module
            else:
                self.layers = nn.ParameterList(torch.zeros(shape, dtype=torch.float64) for shape in field.shapes)
            fill(self, field.parameters)

    def current(self) -> Field:
        """The field with the weights that this module now has."""
        return self.source.with_parameters(flattened(self))

    def at(self, z: Tensor) -> Tensor:
        """Map points (..., width) to velocities (..., dim)."""
        if isinstance(self.source, TorchField):
            return self.source.rates_by(self.module, z)
        return self.source.layered_rates(z, tuple(self.layers))

    def forward(self, t: Tensor | float, x: Tensor) -> Tensor:
        """Map states `x` (..., dim) to velocities (..., dim), in the precision of `x`."""
        names, like = self.source.signature.inputs, next(self.parameters())
        if names and self.inputs is None:
            raise InputError(f"The field reads the inputs {', '.join(names)}. Set field.inputs to a function of t.")
        t = torch.as_tensor(t, dtype=like.dtype, device=like.device)
        u = torch.as_tensor(self.inputs(t) if self.inputs else [], dtype=like.dtype, device=like.device)
        batch = x.shape[:-1]
        context = [u.expand(*batch, len(names)), t.expand(batch)[..., None], like.new_full((*batch, 1), self.run)]
        return self.at(torch.cat([x.to(like), *context], dim=-1)).to(x.dtype)
