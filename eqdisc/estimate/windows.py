"""Records cut into windows, each a trajectory in its own right. Their starts are the initial-value set."""

from functools import cached_property

import numpy as np

from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array
from eqdisc.estimate.problem import Problem
from eqdisc.fields.field import Field

SHORT = 32  # samples in a window that is quick to roll out


class Windows:
    """Stretches of a problem's samples, padded to one length.

    Args:
        cuts: Whether a window starts at each sample, besides those that start a run.

    Attributes:
        nodes: The nodes of each window, (window, longest); the last is repeated as padding.
        rows: Its samples in the same way, (window, time), and `padding` marks the repeats.
        y: The data, (window, time, dim); NaN where missing, and in the padding.
    """

    def __init__(self, problem: Problem, cuts: Array):
        mesh, samples = problem.mesh, problem.samples
        self.problem = problem
        first = np.flatnonzero(cuts | samples.first)
        last = np.r_[first[1:], len(samples)] - 1
        self.rows, self.padding = padded(first, last)
        self.nodes, ended = padded(mesh.at_samples[first], mesh.at_samples[last])
        self.steps = np.minimum(self.nodes[:, :-1], len(mesh.h) - 1)
        self.h = mesh.h[self.steps] * ~ended[:, 1:]
        self.y = np.where(self.padding[:, :, None], np.nan, samples.y[self.rows, : problem.dim])
        self.elapsed = samples.t[self.rows] - samples.t[first, None]
        self.columns = mesh.at_samples[self.rows] - self.nodes[:, :1]

    @classmethod
    def short(cls, problem: Problem, length: int = SHORT) -> Windows:
        """Each run cut into equal windows of at most `length` samples."""
        return cls(problem, even_cuts(problem.samples, length))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def context(self) -> Array:
        return self.problem.mesh.context[:, :, self.problem.dim :][self.steps]

    @cached_property
    def limit(self) -> Array:
        """The size at which a state counts as diverged."""
        return 1e3 * (self.problem.scale + np.nan_to_num(np.abs(self.y)).max(axis=(0, 1)))

    def substeps(self, field: Field, x: Array) -> int | None:
        """How many explicit steps each step needs to be stable; None if the field is too stiff to afford them."""
        mesh, scale = self.problem.mesh, self.problem.scale
        some = slice(None, None, 1 + len(mesh.h) // 5000)
        z = mesh.context[some, 0].copy()
        z[:, : len(scale)] = x[:-1][some]
        slopes = np.abs(field.jacobian(z)[1]) * scale / scale[:, None] * mesh.h[some, None, None]
        # The root of a norm of the square is still above the spectral radius, and much nearer to it.
        needed = np.sqrt((slopes @ slopes).sum(axis=2).max()) / 2
        return max(int(np.ceil(needed)), 1) if needed < 1 or needed * self.h.shape[1] < 3000 else None

    def at_samples(self, x: Array) -> Array:
        """Values at each window's nodes, (window, longest, ...), as those at its samples, (window, time, ...)."""
        return x[np.arange(len(self))[:, None], self.columns]

    def join(self, curves: Array, x: Array) -> Array:
        """The nodes `x` with those of each window replaced by its curve."""
        joined = x.copy()
        joined[self.nodes] = curves
        return joined


def even_cuts(samples: Samples, length: int) -> Array:
    """Whether a window starts at each sample, if each run is cut into equal ones of at most `length` samples."""
    lengths = np.diff(np.flatnonzero(np.r_[samples.first, True]))
    window = samples.place * np.repeat(-(-lengths // length), lengths) // np.repeat(lengths, lengths)
    return samples.first | (np.diff(window, prepend=0) > 0)


def padded(first: Array, last: Array) -> tuple[Array, Array]:
    """The places from each `first` to its `last`, which is repeated to one length, and which of them are repeats."""
    places = first[:, None] + np.arange(max((last - first).max(), 1) + 1)
    return np.minimum(places, last[:, None]), places > last[:, None]
