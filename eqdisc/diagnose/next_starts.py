"""Where to start the next runs: those whose information most shrinks the field's variance over a region."""

from typing import Any

import numpy as np

from eqdisc.data.samples import TIME
from eqdisc.data.starts import sobol
from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.fields.field import Field
from eqdisc.fields.torch_field import TorchField
from eqdisc.fitted.constants import standard_errors
from eqdisc.fitted.model import FittedModel
from eqdisc.options import check_whole
from eqdisc.solve import collocation
from eqdisc.solve.runge_kutta import held, runs_from
from eqdisc.solve.sensitivity import accumulated
from eqdisc.theory.hypotheses import as_box

_CANDIDATES, _PAST, _MOST = 256, 64, 100
_STEPS, _SUBSTEPS = 48, 16  # in one trial run
_DIRECTIONS = 120  # of more parameters than this, random combinations are kept
_RIVAL = 10.0  # the score up to which another model's terms count as open


def next_starts(result: FittedModel, count: int, region: Any) -> Array:
    """Greedy I-optimal design, on the model linearised in its parameters and those of its close rivals."""
    check_whole("count", count, 1, _MOST)
    dim = len(result.states)
    box = _range_of_data(result) if region is None else as_box(region, dim)
    if not np.ptp(box, axis=1).any():
        raise InputError("The region is a single point. Give region= with one (low, high) for each state.")
    unit = sobol(dim, _CANDIDATES)
    # The most telling starts tend to lie on the boundary, which a Sobol sequence alone never reaches.
    starts = np.unique(box.mean(axis=1) + np.diff(box).T / 2 * np.clip(1.2 * unit, -1, 1), axis=0)
    if count > len(starts):
        raise InputError(f"The region holds only {len(starts)} distinct candidates. Ask for fewer starts.")
    if isinstance(result.source, TorchField) and not result.source.has_sensitivities:
        raise InputError("torch.func cannot differentiate this module by its weights, so no starts can be suggested.")
    if result.source.signature.outputs or not result.transition.is_flow:
        raise InputError("Starts can be suggested only for a plain differential equation whose states are read.")
    trials = _Trials(result, box)
    wanted = trials.weight(box.mean(axis=1) + np.diff(box).T / 2 * unit)
    offered, known = trials.information(trials.placed(starts)), trials.known()

    chosen: list[int] = []
    for _ in range(count):
        variances = np.einsum("cii->c", np.linalg.solve(known + offered, wanted[None]))
        variances[chosen] = np.inf
        chosen.append(int(np.nan_to_num(variances, nan=np.inf).argmin()))
        known = known + offered[chosen[-1]]
    return starts[chosen]


def _range_of_data(result: FittedModel) -> Array:
    """The fitted curves' range (dim, 2). An amount that was never measured below zero is not started there."""
    box, lowest = np.c_[result.coverage.low, result.coverage.high], np.fmin.reduce(np.vstack(result.data.x))
    for name, low in zip(result.data.names, lowest, strict=True):
        if name in result.states and low >= 0:
            box[result.states.index(name)] = box[result.states.index(name)].clip(0)
    return box[: len(result.states)]


class _Trials:
    """Simulated runs like the data's in length, sampling and noise. Parameters are in units of their prior spread."""

    def __init__(self, result: FittedModel, box: Array):
        self.result, self.field, self.dim = result, result.flow, len(box)
        self.span = np.where(np.ptp(box, axis=1) > 0, np.ptp(box, axis=1), np.abs(box[:, 0]) + 1e-300)
        self.low, self.high = (
            np.minimum(box[:, 0], result.coverage.low[: self.dim]) - self.span / 2,
            np.maximum(box[:, 1], result.coverage.high[: self.dim]) + self.span / 2,
        )
        self.fields: list[Field] = [self.field, *(o.source for o in result.options if 0 != o.score < _RIVAL)]
        if len(result.covariance) == len(self.field.parameters):
            prior = np.abs(np.concatenate([field.parameters for field in self.fields]))
            prior[: len(result.covariance)] += standard_errors(result.covariance)
        else:  # a network's weights are standardised
            prior = np.full(len(self.field.parameters), 0.3)
        mixing = np.random.default_rng(0).standard_normal((len(prior), _DIRECTIONS)) / np.sqrt(_DIRECTIONS)
        self.root = prior[:, None] * (np.eye(len(prior)) if len(prior) <= _DIRECTIONS else mixing)

        times = [t for t in result.data.t if len(t) > 1]
        self.interval = float(np.median(np.concatenate([np.diff(t) for t in times])))
        slopes = np.nan_to_num(result.source.jacobian(self.placed(result.coverage.states[:200]))[1], posinf=0, neginf=0)
        rates = np.linalg.eigvals(slopes)
        fastest = np.abs(rates).max()
        # A long run is stood in for by its beginning: the steps must follow the turning, and be stable.
        turning = np.abs(rates.imag).mean(axis=0).max() + 1e-300
        whole = float(np.median([t[-1] - t[0] for t in times]))
        self.step = min(whole / _STEPS, 0.3 / turning, _SUBSTEPS / (fastest + 1e-300))
        self.substeps, self.repeats = int(2 * self.step * fastest) + 1, whole / (self.step * _STEPS)

    def placed(self, states: Array) -> Array:
        """Points with these states, the data's mean inputs and its first time."""
        points = self.result.points
        return self.field.signature.points(states, points[:, self.dim : TIME].mean(axis=0), points[0, TIME])

    def _columns(self, points: Array, transfer: Array) -> Array:
        return np.concatenate([field.sensitivity(points, transfer) for field in self.fields], axis=2) @ self.root

    def weight(self, states: Array) -> Array:
        """The matrix W for which δ·W·δ is the summed square of the field's change at `states`."""
        transfer = np.tile(np.diag(1 / self.span), (len(states), 1, 1, 1))
        columns = np.concatenate(self._columns(self.placed(states)[:, None], transfer))
        columns = np.nan_to_num(columns, posinf=0, neginf=0)
        return columns.T @ columns

    def known(self) -> Array:
        """The information in the prior and in the data, taken as trial runs from some of the fitted points."""
        lengths = np.array([len(t) for t in self.result.data.t])
        elapsed = np.concatenate([t - t[0] for t in self.result.data.t])
        stretch = np.repeat(np.arange(len(lengths)), lengths) + 1j * (elapsed // (1.001 * self.step * _STEPS))
        first = np.unique(stretch, return_index=True)[1]
        some = np.random.default_rng(0).permutation(first)[:_PAST]
        usual = self.information(self.result.points[some]).mean(axis=0)
        return np.eye(len(usual)) + usual * lengths.sum() * self.interval / (self.step * _STEPS * self.repeats)

    def information(self, starts: Array) -> Array:
        """Fisher's matrix of a run from each of the points `starts`, whose true start is unknown, (n, size, size)."""
        dim, size, h = self.dim, self.root.shape[1], np.full(_STEPS, self.step)
        context, curves = (
            held(starts, self.step, _STEPS),
            runs_from(self.field, starts, self.step, _STEPS, self.substeps),
        )
        measured = ~np.isnan(self.result.noise)
        noise = np.maximum(self.result.noise, 1e-6 * self.span)[measured, None]
        found = np.zeros((len(starts), size, size))
        for x, points, matrix in zip(curves, context, found, strict=True):
            # What happens far from the region is the model's guess, and earns nothing.
            n = int(np.r_[~((x >= self.low) & (x <= self.high)).all(axis=1), True].argmax()) - 1
            if n < 1:
                continue
            step = collocation.linearise(self.field, x[: n + 1], h[:n], points[:n])
            pushes = np.pad(self._columns(step.points, step.transfer), ((0, 0), (0, 0), (dim, 0)))
            rows = np.concatenate(accumulated(step.jacobian, pushes, np.eye(dim, dim + size))[:, measured] / noise)
            if np.isfinite(rows).all():
                left = np.linalg.qr(rows).R[dim:, dim:]
                matrix[:] = left.T @ left * self.repeats * self.step / self.interval
        return found
