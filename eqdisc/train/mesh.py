"""The nodes at which the true state is unknown: every sample, and as many more as accuracy needs."""

from functools import cached_property

import numpy as np

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.solve.collocation import Step, on_parabola


class Mesh:
    """The samples, with the interval after each cut into `pieces` (samples - 1,) equal steps.

    Attributes:
        at_samples: The node of each sample, (samples,).
        interval: The sample that each step follows, (nodes - 1,).
        position: Each node's sample index plus the fraction of the way to the next, (nodes,).
        h, spans: Each step's length, in time and in usual steps, (nodes - 1,).
    """

    def __init__(self, samples: Samples, pieces: Array):
        self.samples, self.pieces = samples, pieces
        self.at_samples = np.r_[0, np.cumsum(pieces)]
        self.interval = np.repeat(np.arange(len(pieces)), pieces)
        self.position = np.interp(np.arange(self.at_samples[-1] + 1), self.at_samples, np.arange(len(samples)))
        self.h = (samples.h / pieces)[self.interval]
        self.spans = self.h / samples.pace[self.interval]
        self.first = self.scatter(samples.first, False)
        self.y = self.scatter(samples.y, np.nan)

    @classmethod
    def even(cls, samples: Samples, pieces: int = 1) -> "Mesh":
        """Steps of about the usual length over `pieces`, long gaps included."""
        return cls(samples, np.clip(np.round(samples.h / samples.pace * pieces), 1, 100).astype(int))

    def __len__(self) -> int:
        return len(self.position)

    def scatter(self, values: Array, fill: float) -> Array:
        """Values at the samples as values at the nodes."""
        out = np.full((len(self), *values.shape[1:]), fill, dtype=values.dtype)
        out[self.at_samples] = values
        return out

    @cached_property
    def fractions(self) -> Array:
        """How far the start, middle and end of each step are between two samples, (nodes - 1, 3)."""
        return (self.position[:-1] - self.interval)[:, None] + [0, 0.5, 1] / self.pieces[self.interval, None]

    @cached_property
    def context(self) -> Array:
        """The points at the start, middle and end of each step, (nodes - 1, 3, width), without their states."""
        s, i, dim = self.samples, self.interval, self.y.shape[1]
        z = np.zeros((len(i), 3, dim + s.u.shape[1] + 2))
        if s.u.size:
            z[:, :, dim:-2] = s.inputs.at(i, s.h[i], self.fractions)
        z[:, :, -2] = s.t[i, None] + self.fractions * s.h[i, None]
        z[:, :, -1] = s.run[i, None]
        return z

    def interpolate(self, step: Step, position: Array) -> Array:
        """The states (positions, dim) on the parabolas through each step's three points."""
        node = np.interp(position, self.position, np.arange(len(self)))
        i = np.minimum(node.astype(int), len(self) - 2)
        return on_parabola(step.points[i, :, : self.y.shape[1]], (node - i)[:, None])
