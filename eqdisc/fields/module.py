"""Any field as a torch module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from eqdisc.errors import InputError
from eqdisc.fields.field import Field


class VectorField(nn.Module):
    """f(t, x) in the user's units, as torchdiffeq takes it.

    Attributes:
        lipschitz: The largest slope of the field on the region that the data cover.
        inputs: For a field with inputs, set this to a function from t to their values, (..., inputs).
        run: The index of the run whose constants are used, where they differ by run.
    """

    def __init__(self, field: Field, lipschitz: float):
        super().__init__()
        self.source, self.lipschitz, self.run = field, lipschitz, 0
        self.inputs: Callable[[Tensor], Tensor] | None = None
        with torch.inference_mode(False):  # the module outlives the block in which it is first asked for
            self.weights = nn.Parameter(torch.tensor(field.parameters))

    def forward(self, t: Tensor | float, x: Tensor) -> Tensor:
        """Map states `x` (..., dim) to velocities (..., dim), in the precision of `x`."""
        names, like = self.source.signature.inputs, self.weights
        if names and self.inputs is None:
            raise InputError(f"The field reads the inputs {', '.join(names)}. Set field.inputs to a function of t.")
        t = torch.as_tensor(t, dtype=like.dtype, device=like.device)
        u = torch.as_tensor(self.inputs(t) if self.inputs else [], dtype=like.dtype, device=like.device)
        batch = x.shape[:-1]
        context = [u.expand(*batch, len(names)), t.expand(batch)[..., None], like.new_full((*batch, 1), self.run)]
        return self.source.tensor_rates(torch.cat([x.to(like), *context], dim=-1), like).to(x.dtype)
