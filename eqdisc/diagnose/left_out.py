"""The values that a fit did not take as ordinary readings, and what each kind says about the model."""

from collections.abc import Iterator

import numpy as np

from eqdisc.data.artefacts import Flag
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.estimate.fit import Fit
from eqdisc.expressions.digits import rounded
from eqdisc.fitted.model import Finding
from eqdisc.measurement.noise import Family
from eqdisc.measurement.smoothing import Curve

_LISTED = 3
_CHANCE = 10.0  # Gaussian noise passes 2·log(values) plus this, in squared deviations, in one record of a thousand
_COMMON = 5  # confirmed outliers for each doubtful one, from which the doubtful ones are taken to be of their kind


def flagged(fit: Fit, given: Array) -> Array:
    """The `Flag` of each of the `given` values, (samples, dim).

    A value that the fit gave no weight is an outlier only if its neighbours on both sides side with the model. At the
    end of a run, or where the state moves too fast for them to tell, it may be the model that is wrong.
    """
    problem, samples = fit.problem, fit.problem.samples
    flags, wild = samples.flags.copy(), (problem.noise.excess > 0) | (samples.flags == Flag.OUTLIER)
    if not wild.any():
        return flags
    x, deviation, piece = fit.predicted, np.sqrt(problem.noise.variance), np.cumsum(samples.first)
    kept = samples.without(wild)
    curve = Curve(kept, kept.y)
    for k in np.flatnonzero(wild.any(axis=0)):
        rows, others = np.flatnonzero(wild[:, k]), np.flatnonzero(kept.seen[:, k])
        owners, after = np.r_[-1, piece[others], -1], others.searchsorted(rows)
        inside = (owners[after] == piece[rows]) & (owners[after + 1] == piece[rows])
        gaps = np.abs(given[rows, k] - x[rows, k])
        confirmed = inside & (np.abs(curve(rows)[:, k] - x[rows, k]) < gaps / 2 + 2 * deviation[rows, k])
        if confirmed.any() and confirmed.sum() >= _COMMON * (~confirmed).sum():
            confirmed |= gaps < 2 * gaps[confirmed].max()
        by_chance = (gaps / deviation[rows, k]) ** 2 < 2 * np.log(problem.rows) + _CHANCE
        flags[rows, k] = np.where(confirmed | by_chance, Flag.OUTLIER, Flag.UNEXPLAINED)
    return flags


def unexplained(evidence: Evidence) -> list[Finding]:
    """The values that count against the model although they had no weight in its constants."""
    result = evidence.result
    missed = result.flags == Flag.UNEXPLAINED
    if not missed.any():
        return []
    sizes = np.where(missed, np.abs(result.samples.y - result.predicted), 0) / np.sqrt(
        evidence.fit.problem.noise.variance
    )
    k = int(np.nanmax(np.where(missed, sizes, 0), axis=0).argmax())
    claim = (
        f"The model misses {result.channels[k]} at {_places(evidence, missed[:, k])}, by up to "
        f"{rounded(sizes[:, k].max(), digits=2)} times the noise. At the end of a run, or where the state moves this "
        "fast, that may be a fast phase which the model lacks. The constants describe the other values."
    )
    remedy = "Sample there more densely, or add a faster state. If the reading is known to be faulty, empty its cell."
    return [Finding("unexplained", claim, remedy)]


def notes(evidence: Evidence) -> Iterator[Finding]:
    """What was left out of each column, or taken as a limit."""
    result, task = evidence.result, evidence.task
    for k, name in enumerate(result.channels):
        for flag in map(Flag, np.unique(result.flags[:, k])):
            rows = result.flags[:, k] == flag
            if flag in (Flag.USED, Flag.UNEXPLAINED):
                continue
            values = f"{rows.sum():,} of the {result.samples.seen[:, k].sum():,} values of {name}"
            written = ", ".join(f"{value:.12g}" for value in np.unique(result.samples.y[rows, k])[:_LISTED])
            if flag in (Flag.OUTLIER, Flag.CODE):
                cause = f" They hold {written}, a code for no reading." * (flag == Flag.CODE)
                yield Finding("outliers", f"Left out as outliers: {values}, at {_places(evidence, rows)}.{cause}")
            elif flag == Flag.REPEAT:
                yield Finding("repeats", f"Left out as copies of the reading before them: {values}.")
            else:
                end, side = ("floor", "most") if flag == Flag.FLOOR else ("ceiling", "least")
                limit = evidence.samples.limits[rows, k][0]
                if result.samples.censored[:, k].any():
                    yield Finding("censored", f"{values} are known only to be at {side} {written}, and count as that.")
                    continue
                yield Finding(
                    "censored", f"{values} lie on a {end} at {written}. Each was taken as at {side} {limit:.4g}."
                )
    yield from _noise_notes(evidence)
    for name in task.signature.inputs:
        before, after = (np.concatenate(data.column(name)) for data in (task.given, task.data))
        if (rows := np.isnan(after) & ~np.isnan(before)).any():
            claim = f"Filled in as a code for no reading ({before[rows][0]:.12g}): {rows.sum():,} value(s) of {name}"
            yield Finding("outliers", f"{claim}, at {_places(evidence, rows)}.")


def _noise_notes(evidence: Evidence) -> Iterator[Finding]:
    """Noise that is not Gaussian, or is wider than was stated."""
    noise, samples = evidence.fit.problem.noise, evidence.samples
    for k, name in enumerate(evidence.result.channels):
        if noise.family[k] == Family.LOGNORMAL:
            size = rounded(np.sqrt(noise.dispersion[k]), digits=2)
            yield Finding("noise", f"The noise of {name} is log-normal, with a deviation of {size} in its logarithm.")
        elif samples.counted[k] or np.isfinite(samples.errors[:, k]).any():
            ratio = (
                noise.dispersion[k]
                if samples.counted[k]
                else np.nanmedian(noise.variance[:, k] / samples.errors[:, k] ** 2)
            )
            stated = "Poisson counts do" if samples.counted[k] else "its error bars say"
            if ratio > 1.01:
                yield Finding(
                    "noise",
                    f"{name} scatters {rounded(ratio**0.5, digits=2)} times as much as {stated}. "
                    "The intervals allow for that.",
                )


def _places(evidence: Evidence, rows: Array) -> str:
    found = np.flatnonzero(rows)
    more = f" and {len(found) - _LISTED:,} more" * (len(found) > _LISTED)
    return ", ".join(map(evidence.place, found[:_LISTED])) + more
