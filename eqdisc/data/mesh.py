"""The nodes at which the true state is unknown: every sample, and as many more as accuracy needs."""

from functools import cached_property

import numpy as np

from eqdisc.data.inputs import Inputs
from eqdisc.data.samples import TIME, Samples
from eqdisc.data.trajectories import Array


class Mesh:
    """The samples, with the interval after each cut into `pieces` (samples - 1,) steps.

    Args:
        position: Each node's sample index plus the fraction of the way to the next, (nodes,); by default even.

    Attributes:
        at_samples: The node of each sample, (samples,).
        interval: The sample that each step follows, (nodes - 1,).
        shares, h: Each step's length, as a share of its interval and in time, (nodes - 1,).
    """

    def __init__(self, samples: Samples, pieces: Array, position: Array | None = None):
        self.samples, self.pieces = samples, pieces
        self.at_samples = np.r_[0, np.cumsum(pieces)]
        self.interval = np.repeat(np.arange(len(pieces)), pieces)
        if position is None:
            self.position = np.interp(np.arange(self.at_samples[-1] + 1), self.at_samples, np.arange(len(samples)))
            self.shares = 1 / pieces[self.interval]
        else:
            self.position, self.shares = position, np.diff(position)
        self.h = samples.h[self.interval] * self.shares

    @classmethod
    def even(cls, samples: Samples, pieces: int = 1) -> Mesh:
        """Steps of about the usual length over `pieces`, long gaps included; with 0, one step for each interval."""
        return cls(samples, cls.even_pieces(samples, pieces))

    @staticmethod
    def even_pieces(samples: Samples, pieces: int = 1) -> Array:
        return np.clip(np.round(samples.h / samples.pace * pieces), 1, 100).astype(int)

    @classmethod
    def through(cls, samples: Samples, position: Array) -> Mesh:
        """The mesh with these nodes, which include every sample up to the last of them. The rest are left out."""
        last = int(position[-1])
        return cls(samples[: last + 1], np.bincount(position[:-1].astype(int), minlength=last), position)

    def __len__(self) -> int:
        return len(self.position)

    @cached_property
    def first(self) -> Array:
        return self.scatter(self.samples.first, False)

    @cached_property
    def spans(self) -> Array:
        """Each step's length in usual steps."""
        return self.h / self.samples.pace[self.interval]

    @cached_property
    def context(self) -> Array:
        """The points at the start, middle and end of each step, (nodes - 1, 3, width), without their states."""
        fractions = (self.position[:-1] - self.interval)[:, None] + self.shares[:, None] * [0, 0.5, 1]
        return self.samples.points_between(self.interval, fractions)

    def as_course(self) -> Samples:
        """The nodes of one run as the samples of a course to simulate."""
        samples = self.samples
        z = np.vstack([self.context[:, 0], np.zeros(self.context.shape[2])])
        z[self.at_samples] = samples.points(np.zeros((len(samples), samples.dim)))
        t = z[:, TIME].copy()
        return Samples.course(
            t, Inputs.of(t, z[:, samples.dim : TIME], samples.inputs.rules), samples.dim, samples.run[0]
        )

    def gather(self, values: Array) -> Array:
        """Values at the nodes as values at the samples, which may share their memory."""
        return values if len(self) == len(self.samples) else values[self.at_samples]

    def scatter(self, values: Array, fill: float) -> Array:
        """Values at the samples as values at the nodes, which may share their memory."""
        if len(self) == len(self.samples):
            return np.ascontiguousarray(values)
        out = np.full((len(self), *values.shape[1:]), fill, dtype=values.dtype)
        out[self.at_samples] = values
        return out
