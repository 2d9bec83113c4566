"""A torch module as a field: a user's own, or the built-in deep network."""

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
lazy import torch
lazy from torch import Tensor, nn
lazy from torch.func import functional_call

from eqdisc import thresholds
from eqdisc.data.samples import TIME
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fields.field import differentiated
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import SymbolicField
lazy from eqdisc.fields.perceptron import Perceptron

# How a module takes the time: not at all, as one number that it ignores, or for each point as (n, 1) or as (n,).
Clock = Literal["none", "ignored", "column", "row"]
_NUDGE = 1e-7  # of a state's size
_BATCH = 2048  # points at once, so that the layers stay in cache


class WrongModuleError(InputError):
    """Saved weights were given no module, or one that they do not fit."""


def trained(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weights for name, weights in module.named_parameters() if weights.requires_grad}


def flattened(module: nn.Module) -> Array:
    """The weights that are trained, end to end."""
    return np.concatenate([weights.detach().cpu().double().numpy().ravel() for weights in trained(module).values()])


def fill(module: nn.Module, parameters: Array) -> None:
    """The inverse of `flattened`, in place."""
    start = 0
    for weights in trained(module).values():
        weights.data.copy_(weights.new_tensor(parameters[start : (start := start + weights.numel())]).view_as(weights))


class TorchField(NeuralField):
    """A module that maps the states, followed by the inputs, to the rates of the last block of states.

    Attributes:
        module: A copy of it, in double precision on the CPU. Its weights are not the field's `parameters`.
        decay: The precision of the prior under which gradient steps train it.
    """

    kind = "module"
    decay = 0.0
    device = "cpu"

    def __init__(self, known: SymbolicField, module: nn.Module, clock: Clock, gain: Array):
        with torch.inference_mode(False):
            self.module = deepcopy(module).cpu().double().eval()
        self.signature, self.known, self.clock, self.gain = known.signature, known, clock, gain
        self.parameters = flattened(self.module)
        self.kinked = any("ReLU" in type(part).__name__ for part in module.modules())

    def with_parameters(self, parameters: Array) -> Self:
        other = super().with_parameters(parameters)
        vars(other).pop("filled", None)
        return other

    def on(self, device: str) -> Self:
        if device == self.device:
            return self
        other = self.with_parameters(self.parameters)
        other.device = device
        return other

    def called(self, module: Callable[..., Tensor], z: Tensor) -> Tensor:
        """What a `module` of this shape gives at the points `z` (n, width)."""
        x, t = z[:, :TIME].contiguous(), z[:, TIME]
        if self.clock == "none":
            return module(x)
        return module(t[0] if self.clock == "ignored" else t[:, None] if self.clock == "column" else t, x)

    def rates_by(self, module: Callable[..., Tensor], z: Tensor) -> Tensor:
        """`tensor_rates`, with the weights that a `module` of this shape holds."""
        own = self.called(module, z.reshape(-1, z.shape[-1]))[:, -len(self.gain) :]
        return self.beside_known(own.reshape(*z.shape[:-1], -1), z)

    def tensor_rates(self, z: Tensor, parameters: Tensor) -> Tensor:
        like = trained(self.module)
        parts = parameters.split([weights.numel() for weights in like.values()])
        weights = {name: part.view(like[name].shape) for name, part in zip(like, parts, strict=True)}
        return self.rates_by(lambda *arguments: functional_call(self.module, weights, arguments), z)

    @cached_property
    def filled(self) -> Any:
        """The module with the field's weights."""
        module = deepcopy(self.module)
        fill(module, self.parameters)
        return module.requires_grad_(False).to(self.device)

    def rates(self, z: Array) -> Array:
        with torch.inference_mode(False), torch.enable_grad():  # a Hamiltonian network differentiates itself
            parts = map(partial(self.rates_by, self.filled), self._batches(z))
            return torch.cat([part.detach() for part in parts]).cpu().numpy() if len(z) else z[:, : self.signature.dim]

    def _batches(self, z: Array) -> tuple[Tensor, ...]:
        return torch.tensor(z, device=self.device).split(_BATCH if self.device == "cpu" else 32 * _BATCH)

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        """By differences, since a module may detach its argument."""
        rates, nudges = self.rates(z), np.diag(_NUDGE * (np.abs(z).max(axis=0) + _NUDGE))[: self.signature.dim]
        return rates, np.stack([(self.rates(z + nudge) - rates) / nudge.sum() for nudge in nudges], axis=2)

    @property
    def has_sensitivities(self) -> bool:
        """Whether torch.func can differentiate the module point by point, as Gauss-Newton needs."""
        dim = self.signature.dim
        try:
            self.sensitivity(
                np.ones((1, 3, self.signature.width)) * (np.arange(self.signature.width) < dim),
                np.ones((1, 3, dim, dim)),
            )
        except RuntimeError:
            return False
        return True

    def reinitialised(self, z: Array, rng: np.random.Generator) -> Self:
        module = deepcopy(self.module)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**62)))
            module.apply(lambda part: getattr(part, "reset_parameters", lambda: None)())
        return self.with_parameters(flattened(module))

    def softened(self, z: Array, share: float) -> Self:
        other = copy(self)
        other.known = self.known.softened(z, share)
        return other

    def reads(self, name: str) -> bool:
        return name != self.signature.time or self.clock in ("column", "row") or self.known.reads(name)

    def describe(self) -> dict[str, Any]:
        weights = trained(self.module)
        others = [*self.module.named_parameters(), *self.module.named_buffers()]
        return {
            "known": self.known.describe(),
            "constants": self.known.parameters.tolist(),
            "clock": self.clock,
            "gain": self.gain.tolist(),
            "class": type(self.module).__name__,
            "shapes": {name: list(tensor.shape) for name, tensor in weights.items()},
            "fixed": {name: tensor.tolist() for name, tensor in others if name not in weights},
        }

    @classmethod
    def restore(
        cls, signature: Signature, description: Mapping[str, Any], parameters: Array, module: nn.Module | None = None
    ) -> Self:
        name = description["class"]
        if not isinstance(module, torch.nn.Module):
            raise WrongModuleError(
                f"This run holds the weights of a {name!r}. Open it with eqdisc.load(folder, module=...)."
            )
        module, fixed = deepcopy(module).cpu().double(), description["fixed"]
        held = dict([*module.named_parameters(), *module.named_buffers()])
        shapes = {key: list(np.shape(values)) for key, values in fixed.items()} | description["shapes"]
        if wrong := [key for key in (*shapes, *held) if key not in held or list(held[key].shape) != shapes.get(key)]:
            raise WrongModuleError(
                f"The module differs from the saved {name!r} in {wrong[0]!r}. Build it as for the fit."
            )
        for key, tensor in held.items():
            tensor.requires_grad_(key not in fixed)
            if key in fixed:
                tensor.copy_(torch.from_numpy(np.array(fixed[key], dtype=float)))
        known = SymbolicField.restore(signature, description["known"], np.array(description["constants"], dtype=float))
        return cls(known, module, description["clock"], np.array(description["gain"])).with_parameters(parameters)


class DeepField(TorchField):
    """A `Perceptron`, which is restored without the user's help."""

    kind = "deep"
    decay = thresholds.DEEP_PRECISION
    module: Any

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        with torch.inference_mode(False):
            parts = [differentiated(partial(self.rates_by, self.filled), part) for part in self._batches(z)]
        rates, slopes = map(np.concatenate, zip(*parts, strict=True))
        return rates, slopes

    def reads(self, name: str) -> bool:
        return name != self.signature.time or self.module.timed or self.known.reads(name)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "design": {key: getattr(self.module, key) for key in ("sizes", "activation", "timed")}
        }

    @classmethod
    def restore(
        cls, signature: Signature, description: Mapping[str, Any], parameters: Array, module: Any = None
    ) -> Self:
        return super().restore(signature, description, parameters, cls.perceptron(**description["design"]))

    @staticmethod
    def perceptron(sizes: list[int], activation: str, timed: bool) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            return Perceptron(sizes, activation, timed)
