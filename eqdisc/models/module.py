"""`Network`: the user's own torch module as the right-hand side."""

import inspect
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
lazy import torch
lazy from torch import nn

from eqdisc import options
from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.torch_field import Clock, TorchField, trained
from eqdisc.models.network import NeuralModel


@dataclass(frozen=True)
class Network(NeuralModel):
    """Train a torch module, from the weights that it has. A bare module stands for `Network(module)`.

    Attributes:
        module: Its forward(x) or forward(t, x) maps the states, followed by any inputs, (n, reads), to the rates
            (n, dim). All are in the data's units.
        order: The order m. Above 1, it reads (x, x_dot, ...) and need only give the highest derivative.
    """

    module: Any  # a dataclass reads its annotations, and nn.Module there would import torch
    _: KW_ONLY
    order: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module):
            raise InputError(f"module is of type {type(self.module).__name__}. Give an instance of torch.nn.Module.")
        if not trained(self.module):
            raise InputError(f"The {type(self.module).__name__} has no weights to train. Give it some parameters.")
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            raise InputError(f"The {type(self.module).__name__} has lazy layers. Call it once, to give them a size.")
        options.check_whole("order", self.order, 1, 4)

    def beside(self, known: SymbolicField, z: Array, rates: Array, rng: np.random.Generator) -> TorchField:
        signature, arguments = known.signature, inspect.signature(self.module.forward).parameters.values()
        needed = sum(a.default is a.empty and a.kind is not a.VAR_KEYWORD for a in arguments)
        field = TorchField(known, self.module, "ignored" if needed > 1 else "none", rates[-signature.block :])
        # More points than entries, so that no axis can pass for another.
        probe = z[np.linspace(0, len(z) - 1, z.shape[1] + 2).astype(int)]
        together, alone = (
            _output(field, probe),
            np.vstack([_output(field, point[None].repeat(2, 0))[:1] for point in probe]),
        )
        if np.allclose(together, alone, rtol=1e-9, atol=0):
            return field
        clocks: tuple[Clock, ...] = ("column", "row") if needed > 1 else ()
        for field.clock in clocks:
            with suppress(InputError):
                if np.allclose(_output(field, probe), alone):
                    return field
        raise InputError(
            f"The {type(self.module).__name__} gives other rates for a batch than for each of its rows. "
            "Make it treat each row by itself; a time that it reads comes as one row each, too."
        )


def _output(field: TorchField, z: Array) -> Array:
    signature, name = field.signature, type(field.module).__name__
    shapes = dict.fromkeys([(len(z), signature.dim), (len(z), signature.block)])
    reads = ", ".join(signature.variables[:-1][:8])
    wanted = f"It must map (n, {z.shape[1] + TIME}) for {reads} to (n, {signature.block})."
    try:
        with torch.enable_grad():
            rates = field.called(field.module, torch.tensor(z))
    except Exception as error:  # whatever the user's code raises
        raise InputError(
            f"The {name} fails on the data: {str(error).partition(chr(10))[0].rstrip('.')}. {wanted}"
        ) from error
    if not isinstance(rates, torch.Tensor) or tuple(rates.shape) not in shapes:
        found = f"shape {tuple(rates.shape)}" if isinstance(rates, torch.Tensor) else f"a {type(rates).__name__}"
        raise InputError(f"The {name} returns {found} for {len(z)} points. {wanted}")
    if not rates.isfinite().all():
        raise InputError(f"The {name} is not finite on the data. Check its domain and its starting weights.")
    return rates.detach().numpy()
