"""A field that is a neural network with one hidden layer and a linear bypass, added to what is already known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import torch
lazy from torch import Tensor
lazy from torch.nn import functional

from eqdisc import thresholds
from eqdisc.compiled import kernel
from eqdisc.data.trajectories import LARGEST, Array
from eqdisc.fields.activations import ACTIVATIONS, BrokenLines, as_relus
from eqdisc.fields.field import GaussianPrior
from eqdisc.fields.network_bounds import largest_slope
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import SymbolicField

_CHUNK = 1 << 15  # numbers in one temporary, so that it stays in cache
_RIDGE = 1e-8
_QUICK, _THOROUGH = 3e7, 4e9  # operations spent on a Lipschitz bound: to report it, and to hold the field to it


@dataclass(frozen=True)
class Frame:
    """What makes a network's inputs and outputs of order one.

    Attributes:
        columns: The entries of a point that the network reads, which are the first, (reads,).
        centre, spread: Of each of them, (reads,).
        box: The least and the greatest of each in the data, with a margin, (2, reads).
        gain: The usual size of each output, (outputs,).
        limits: A wider box, whose nearest point the network reads, so that it is bounded, (2, reads).
        bend: The most curvature that one unit is expected to add. Large units that cancel make poor broken lines.
    """

    columns: Array
    centre: Array
    spread: Array
    box: Array
    gain: Array
    limits: Array
    bend: float = thresholds.USUAL_BEND


class NetworkField(NeuralField):
    """known(z) + gain · outer @ (σ(ξ @ inner), ξ), where ξ is the standardised point followed by a 1.

    The parameters are `inner` (reads + 1, width), then `outer` (outputs, width + reads + 1).

    Args:
        bound: A proved Lipschitz constant of the network everywhere. A network that has one reads the nearest
            point of its frame's box.
    """

    kind = "network"
    thread_safe = True

    def __init__(
        self,
        known: SymbolicField,
        frame: Frame,
        activation: str,
        inner: Array,
        outer: Array,
        bound: float | None = None,
    ):
        self.signature, self.frame, self.activation, self.bound = known.signature, frame, activation, bound
        self.known, self.inner, self.outer, self.width = known, inner, outer, inner.shape[1]
        self.parameters = np.concatenate([inner.ravel(), outer.ravel()])
        self.gain, self.kinked = frame.gain, activation == "relu"
        self.limits = frame.limits if bound is None else frame.box
        self._copies: dict[Any, list[Tensor]] = {}

    def split(self, parameters: Any) -> tuple[Any, Any]:
        """The two layers."""
        size = self.inner.size
        return parameters[:size].reshape(self.inner.shape), parameters[size:].reshape(self.outer.shape)

    def with_parameters(self, parameters: Array) -> Self:
        return self.with_layers(*self.split(parameters))

    def with_layers(self, inner: Array, outer: Array, activation: str | None = None) -> Self:
        return type(self)(self.known, self.frame, activation or self.activation, inner, outer)

    def moved(self, step: Array, z: Array | None = None) -> Self:
        """The field after a step, with the output layer corrected so that its change at the points `z` is linear.

        Good networks lie along curved valleys in their weights, which this lets long steps follow.
        """
        moved = self.with_parameters(self.parameters + step)
        if z is None:
            return moved
        xi, unit = self.standardised(z), ACTIVATIONS[self.activation]
        (old, slope), new = unit(xi @ self.inner, True), unit(xi @ moved.inner, False)[0]
        promised = (slope * (xi @ (moved.inner - self.inner))) @ self.outer[:, : self.width].T
        features, bend = np.c_[new, xi], (new - old) @ moved.outer[:, : self.width].T - promised
        gram = features.T @ features
        ridge = _RIDGE * len(z) + 1e-12 * gram.diagonal()
        return moved.with_layers(moved.inner, moved.outer - np.linalg.solve(gram + np.diag(ridge), features.T @ bend).T)

    def prior(self) -> GaussianPrior:
        """The groups are the weights from each variable, the biases, and each output's units and bypass."""
        reads, outputs = len(self.inner) - 1, np.arange(len(self.outer))[:, None]
        inner = np.repeat(np.arange(reads + 1), self.width)
        outer = 1 + reads + 2 * outputs + (np.arange(self.outer.shape[1]) >= self.width)
        precision = np.r_[np.full(reads, reads / 2), thresholds.BIAS_PRECISION, np.ones(2 * len(self.outer))]
        least, most = np.zeros_like(precision), np.full_like(precision, np.inf)
        least[reads + 1 :: 2] = (np.minimum((self.inner[:-1] ** 2).sum(axis=0), 1).mean() / self.frame.bend) ** 2
        least[reads] = most[reads] = thresholds.BIAS_PRECISION
        return GaussianPrior(np.r_[inner, outer.ravel()], precision, least, most)

    def softened(self, z: Array, share: float) -> Self:
        return type(self)(
            self.known.softened(z, share), self.frame, self.activation, self.inner, self.outer, self.bound
        )

    def standardised(self, z: Array) -> Array:
        """ξ (..., reads + 1) at the points `z`."""
        read = z[..., self.frame.columns]
        xi = np.ones((*read.shape[:-1], read.shape[-1] + 1))
        xi[..., :-1] = (
            np.minimum(np.maximum(read, self.limits[0]), self.limits[1]) - self.frame.centre
        ) / self.frame.spread
        return xi

    @cached_property
    def _lines(self) -> BrokenLines | None:
        """The quicker form of a ReLU network whose units share few directions."""
        firsts = BrokenLines.directions(self.inner) if self.activation == "relu" else self.inner[-1]
        return BrokenLines(self.inner, self._output[:, : self.width], firsts) if 4 * len(firsts) < self.width else None

    @cached_property
    def _output(self) -> Array:
        return self.outer * self.frame.gain[:, None]

    def _evaluate(self, z: Array, slopes: bool) -> tuple[Array, Array]:
        n, dim, width, xi, outer = len(z), self.signature.dim, self.width, self.standardised(z), self._output
        values, jacobian = xi @ outer[:, width:].T, np.zeros((n * slopes, len(outer), dim))
        if self._lines:
            self._lines.add(xi, values, jacobian)
        else:
            size = max(_CHUNK // width, 16)
            if slopes:
                by_unit = (outer.T[:width, :, None] * self.inner.T[:, None, :dim]).reshape(width, -1)
            for rows in (slice(start, start + size) for start in range(0, n, size)):
                hidden, slope = ACTIVATIONS[self.activation](xi[rows] @ self.inner, slopes)
                values[rows] += hidden @ outer[:, :width].T
                if slopes:
                    jacobian[rows] = (slope @ by_unit).reshape(-1, len(outer), dim)
        return values, (jacobian + outer[:, width : width + dim]) / self.frame.spread[:dim] if slopes else jacobian

    def rates(self, z: Array) -> Array:
        rates = self.known.rates(z) if self.known.parts else np.zeros((len(z), self.signature.dim))
        rates[:, self.driven] += self._evaluate(z, slopes=False)[0]
        return rates

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        own = self._evaluate(z, slopes=True)
        x, (low, high) = z[:, None, : self.signature.dim], self.limits[:, : self.signature.dim]
        own = own[0], own[1] * ((low <= x) & (x <= high))
        if not self.known.parts:
            return own
        rates, jacobian = self.known.jacobian(z)
        rates[:, self.driven] += own[0]
        jacobian[:, self.driven] += own[1]
        return rates, jacobian

    def sensitivity(self, z: Array, transfer: Array) -> Array:
        xi = self.standardised(z)
        hidden, slope = ACTIVATIONS[self.activation](xi.reshape(-1, xi.shape[2]) @ self.inner, True)
        out = np.empty((len(z), transfer.shape[2], len(self.parameters)))
        features = np.concatenate([hidden.reshape(*xi.shape[:2], -1), xi], axis=2)
        weights = np.ascontiguousarray(transfer[..., self.driven] * self.frame.gain)
        _back_propagate(features, slope.reshape(*xi.shape[:2], -1), weights, np.ascontiguousarray(self.outer), out)
        return out

    def _tensors(self, like: Tensor) -> list[Tensor]:
        """The fixed arrays, which are copied to each device once."""
        key, frame = (like.device, like.dtype), self.frame
        if key not in self._copies:
            arrays = self.limits, frame.centre, frame.spread, frame.gain
            with torch.inference_mode(False):  # or no later gradient could pass through them
                self._copies[key] = [torch.tensor(a, device=like.device) for a in (frame.columns, *arrays)]
                self._copies[key][1:] = [tensor.to(like.dtype) for tensor in self._copies[key][1:]]
        return self._copies[key]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [self.inner.shape, self.outer.shape]

    def tensor_rates(self, z: Tensor, parameters: Tensor) -> Tensor:
        return self.layered_rates(z, self.split(parameters))

    def layered_rates(self, z: Tensor, layers: Sequence[Tensor]) -> Tensor:
        (columns, box, centre, spread, gain), (inner, outer) = self._tensors(z), layers
        read = z[..., : len(columns)]
        xi = functional.pad((read.clamp(*box) - centre) / spread, (0, 1), value=1.0)
        hidden = getattr(functional, self.activation)(xi @ inner)
        return self.beside_known((hidden @ outer[:, : self.width].T + xi @ outer[:, self.width :].T) * gain, z)

    def reinitialised(self, z: Array, rng: np.random.Generator) -> Self:
        return self.emptied(self.frame.bend).widened(self.width, z, rng)

    def reads(self, name: str) -> bool:
        return self.signature.variables.index(name) in self.frame.columns or self.known.reads(name)

    @property
    def usual_width(self) -> int:
        """Enough units for a product of two variables in each equation, and a few more."""
        return 6 + 2 * len(self.frame.columns)

    def emptied(self, bend: float) -> Self:
        """The network without units or output, under a prior that expects this `bend`."""
        reads = len(self.inner)
        layers = np.zeros((reads, 0)), np.zeros((len(self.outer), reads))
        return type(self)(self.known, replace(self.frame, bend=bend), self.activation, *layers)

    def widened(self, width: int, z: Array, rng: np.random.Generator) -> Self:
        """The same function with more units, each bending at one of the points `z`."""
        reads, more = len(self.inner) - 1, width - self.width
        directions = rng.standard_normal((reads, more)) * 1.5 / np.sqrt(reads)
        through = self.standardised(z[rng.integers(len(z), size=more)])[:, :-1]
        inner = np.c_[self.inner, np.vstack([directions, -(directions * through.T).sum(axis=0)])]
        return self.with_layers(inner, np.insert(self.outer, [self.width] * more, 0.0, axis=1))

    def rectified(self, tolerance: Array, most: int) -> Self:
        """A ReLU network of about `most` units at most, within `tolerance` (outputs,) rms of this softplus one."""
        box = (self.frame.box - self.frame.centre) / self.frame.spread
        return self.with_layers(*as_relus(self.inner, self.outer, box, tolerance / self.frame.gain, most), "relu")

    def _slope_bound(self, box: Array, effort: float, goal: float = 0.0) -> float:
        frame, dim = self.frame, self.signature.dim
        inner = self.inner[:-1] / frame.spread[:, None]
        outer = self._output
        bias, bypass = self.inner[-1] - frame.centre @ inner, outer[:, self.width :][:, :dim] / frame.spread[:dim]
        return largest_slope(
            inner, bias, outer[:, : self.width], bypass, self.activation, box, effort=effort, goal=goal
        )

    def lipschitz_bound(self, z: Array) -> float:
        """A proved bound on the box that holds the points `z`. With a formula beside the network, an estimate."""
        if not self.stands_alone:
            return self.lipschitz(z)
        read = z[:, self.frame.columns]
        return self.bound or self._slope_bound(
            np.array([read.min(axis=0), read.max(axis=0)]).clip(*self.limits), _QUICK
        )

    def scaled(self, share: float) -> Self:
        """The network with its slopes multiplied by `share`, and its value at the centre kept."""
        outer, centre = share * self.outer, np.zeros((1, self.signature.width))
        centre[0, self.frame.columns] = self.frame.centre
        outer[:, -1] += (1 - share) * self._evaluate(centre, slopes=False)[0][0] / self.frame.gain
        return self.with_layers(self.inner, outer)

    def within(self, lipschitz: float | None, offset: float | None) -> Self:
        """The network scaled until it is provably in the class, then shifted."""
        if not self.stands_alone:
            return self
        field, z = self, np.zeros((1, self.signature.width))
        if lipschitz is not None and (self.bound is None or self.bound > lipschitz):
            bound = self._slope_bound(self.frame.box, _THOROUGH, lipschitz)
            outer = self.scaled(lipschitz / bound if bound > lipschitz else 1.0).outer
            field = type(self)(self.known, self.frame, self.activation, self.inner, outer, min(bound, lipschitz))
        z[0, self.frame.columns[self.signature.dim :]] = self.frame.centre[self.signature.dim :]
        at_origin, outer = field.rates(z)[0, self.driven], field.outer.copy()
        if offset is not None and (size := np.linalg.norm(at_origin)) > offset:
            outer[:, -1] -= (1 - offset / size * (1 - 1e-9)) * at_origin / self.frame.gain
        return type(self)(self.known, self.frame, self.activation, self.inner, outer, field.bound)

    def describe(self) -> dict[str, Any]:
        return {
            "known": self.known.describe(),
            "constants": self.known.parameters.tolist(),
            "frame": {name: array.tolist() for name, array in vars(self.frame).items() if name != "bend"},
            "bend": self.frame.bend,
            "activation": self.activation,
            "width": self.width,
            "bound": self.bound,
        }

    @classmethod
    def restore(cls, signature: Signature, description: Mapping[str, Any], parameters: Array) -> Self:
        arrays = {name: np.array(values) for name, values in description["frame"].items()}
        arrays.setdefault("limits", np.ones_like(arrays["box"]) * [[-LARGEST], [LARGEST]])  # as in format 1
        frame = Frame(**arrays, bend=description.get("bend", thresholds.USUAL_BEND))
        reads, width, outputs = len(frame.columns) + 1, description["width"], len(frame.gain)
        known, (inner, outer) = np.array(description["constants"], dtype=float), np.split(parameters, [reads * width])
        if description["activation"] not in ACTIVATIONS:
            raise KeyError(description["activation"])
        return cls(
            SymbolicField.restore(signature, description["known"], known), frame, description["activation"],
            inner.reshape(reads, width), outer.reshape(outputs, width + reads), description["bound"],
        )  # fmt: skip


@kernel
def _back_propagate(features: Array, slope: Array, transfer: Array, outer: Array, out: Array) -> None:
    """Fill `out` (n, rows, parameters). `features` are the hidden units' values, then ξ."""
    n, stages, width = slope.shape
    length = features.shape[2]
    second, pull = (length - width) * width, np.empty(width)
    for i in range(n):
        for r in range(out.shape[1]):
            row = out[i, r]
            row[:] = 0.0
            for s in range(stages):
                pull[:] = 0.0
                values = features[i, s]
                for c in range(len(outer)):
                    weight, target, weights = transfer[i, s, r, c], row[second + c * length :], outer[c]
                    for j in range(length):
                        target[j] += weight * values[j]
                    for j in range(width):
                        pull[j] += weight * weights[j]
                for j in range(width):
                    pull[j] *= slope[i, s, j]
                for k in range(length - width):
                    weight, target = values[width + k], row[k * width :]
                    for j in range(width):
                        target[j] += weight * pull[j]
