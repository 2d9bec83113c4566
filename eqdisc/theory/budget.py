"""The error budget of a fit: Lemmas 5.4 and 5.5 on the data at hand, with where each assumption came from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from eqdisc.data.trajectories import Array
from eqdisc.errors import InputError
from eqdisc.theory.hypotheses import as_points, grown, nonnegative
from eqdisc.theory.linear import frame_bound, kappa
from eqdisc.theory.lipschitz import lifted_lipschitz, lipschitz_bounds
from eqdisc.theory.sampling import Terms, interpolation_error

ASSUMPTIONS = {
    "lipschitz": "the Lipschitz constant",
    "offset": "the field at the origin",
    "noise_bound": "the noise bound",
}


@dataclass(frozen=True)
class Assumption:
    """A number that a bound rests on, either "stated" by the user or "estimated" from the fit."""

    value: float
    source: str

    def __post_init__(self) -> None:
        if self.source not in ("stated", "estimated"):
            raise InputError(f"source={self.source!r} is not known. Use 'stated' or 'estimated'.")
        object.__setattr__(self, "value", float(self.value))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Assumption:
        return cls(**saved)


@dataclass(frozen=True)
class Budget:
    """The terms of Lemma 5.3, in units of the state, and what follows for the field.

    Attributes:
        E_total: E_sampling + E_num + E_train. E_meas is a part of E_num.
        bound: The largest that ‖f − f̃‖ can be on the region. Unless `proved`, call it an estimate.
        assumptions: "lipschitz", "offset" and "noise_bound".
        proved: Every assumption was stated and the model is in the class. The integrator's error is taken as given.
        vacuous: `bound` is no smaller than the field itself, so it says nothing.
        statement: All of this in one sentence.
    """

    E_sampling: float
    E_num: float
    E_meas: float
    E_train: float
    E_total: float
    bound: float
    assumptions: dict[str, Assumption]
    proved: bool
    vacuous: bool
    statement: str

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Budget:
        """The inverse of `dataclasses.asdict`."""
        # float() also reads "inf", which is how strict JSON has to hold an infinite term.
        fields: dict[str, Any] = {key: float(v) if key.startswith(("E_", "bound")) else v for key, v in saved.items()}
        fields["assumptions"] = {name: Assumption.from_dict(entry) for name, entry in saved["assumptions"].items()}
        return cls(**fields)


class _Design(NamedTuple):
    """What the lemmas need to know of the curves that begin with a complete sample and have a second one."""

    starts: Array
    shortest: float
    longest: float
    step: float
    common_times: bool


def error_budget(
    t: Array,
    y: Array,
    *,
    distance: float,
    solver_error: float,
    lipschitz: Assumption,
    offset: Assumption,
    noise_bound: Assumption,
    model_lipschitz: float,
    model_offset: float,
    field_size: float,
    region: Array,
    exact_starts: bool = False,
    linear: bool = False,
    order: int = 1,
) -> Budget:
    """The budget of Lemma 5.4 as corrected, or of Lemma 5.5 for a linear equation whose starts span.

    The terms are those of the shortest curve's horizon. `bound` is the least over all shorter horizons of the
    finite-starts form, which is never above the lemma's own φ(E_total), and of Lemma 5.5 where that applies.

    Args:
        t: Elapsed times, (curve, time). Rows may differ, and may repeat their last value as padding.
        y: The data, (curve, time, dim), laid out (x, x', ...) for a higher order. Samples with NaN are not used.
        distance: H, the Hausdorff distance between `y` and the model's computed curves.
        solver_error: The error of those curves.
        lipschitz, offset, noise_bound: L and K >= ‖f(0)‖ of the true f, and the largest norm of a sample's error.
        model_lipschitz, model_offset: L and K of the model.
        field_size: The largest norm of the model on the region.
        region: Points (point, dim) at which the bound is to hold.
        exact_starts: Whether `y[:, 0]` is free of noise.
        linear: Whether the true f and the model are linear, with no constant term.
    """
    t, y = np.asarray(t, dtype=float), np.asarray(y, dtype=float)
    if y.ndim != 3 or t.shape != y.shape[:2]:
        raise InputError(f"t and y have shapes {t.shape} and {y.shape}. Give (curve, time) and (curve, time, dim).")
    region = as_points("The points of the region", region, y.shape[2])
    assumptions = {"lipschitz": lipschitz, "offset": offset, "noise_bound": noise_bound}
    nonnegative("Lemma 5.4", **{name: entry.value for name, entry in assumptions.items() if entry.source == "stated"})
    eta = noise_bound.value

    def says_nothing(reason: str) -> Budget:
        inf, statement = math.inf, f"The error budget says nothing here, because {reason}."
        return Budget(inf, inf, eta, inf, inf, inf, assumptions, False, True, statement)

    design = _design(t, y)
    if design is None:
        return says_nothing("it needs curves on which every state is measured at the start and once more")
    misfit = float(distance + solver_error)
    if not math.isfinite(misfit):
        return says_nothing("the model's curves diverge")
    if not math.isfinite(lipschitz.value + offset.value + eta + model_lipschitz + model_offset):
        return says_nothing("the field or its slope is unbounded on the region")

    # Both fields must lie in one class, and a true start may be `blur` away from its sample.
    L, K = max(lipschitz.value, model_lipschitz), max(offset.value, model_offset)
    rate, model_rate = lifted_lipschitz(L, order), lifted_lipschitz(model_lipschitz, order)
    blur = 0.0 if exact_starts else eta
    tree = KDTree(design.starts, balanced_tree=False)
    rho = float(tree.query(region)[0].max()) + blur
    D = float(np.linalg.norm(design.starts, axis=1).max()) + blur
    frame = math.sqrt(frame_bound(design.starts) / len(design.starts)) - blur if linear and model_offset == 0 else 0.0
    reach = float(np.linalg.norm(region, axis=1).max())
    spread = (lipschitz.value + model_lipschitz) * rho

    def up_to(T: float) -> Terms:
        end, h = min(T + design.step, design.longest), design.step
        chords = interpolation_error(L=rate, K=K, D=D, T=end, h=h)
        model_chords = interpolation_error(L=model_rate, K=model_offset, D=D + misfit, T=end, h=h)
        at_starts = Terms(0.0, chords, eta + chords, misfit + model_chords)
        bound = lipschitz_bounds(d=1, D=D, L=rate, K=K, T=T).phi_plus(at_starts.E_total) + spread
        if frame > 0:
            by_frame = reach * at_starts.E_total / (frame * kappa(K=rate, T=T, sharp=True))
            return at_starts._replace(bound=min(bound, by_frame))
        return Terms(grown(rho, rate, T), chords, at_starts.E_num, at_starts.E_train + grown(rho, model_rate, T), bound)

    terms = up_to(design.shortest)
    bound = min(terms.bound, *(up_to(design.shortest / 2**k).bound for k in range(1, 17)))

    doubts = [
        f"{ASSUMPTIONS[name]} was estimated" for name, entry in assumptions.items() if entry.source == "estimated"
    ]
    if (lipschitz.source == "stated" and lipschitz.value < L) or (offset.source == "stated" and offset.value < K):
        doubts.append("the model is outside the stated class")
    # Curves on different times can be compared only with their own model curve, which a small distance forces.
    if not (doubts or design.common_times or tree.query(design.starts, k=2)[0][:, 1].min() > 2 * (misfit + blur)):
        doubts.append("curves sampled at different times may have been compared")

    vacuous = not bound < field_size
    if not vacuous:
        statement = _claim(bound, field_size, solver_error, doubts)
    else:
        causes = {
            "the starts cover the region too thinly": 0.0 if frame > 0 else spread,
            "the samples are too noisy": eta * (rate + 2 / design.shortest),
            "the model's curves are too far from the data": misfit * (rate + 2 / design.shortest),
            "the time step is too long": up_to(min(design.step, design.shortest)).E_interp * (rate + 2 / design.step),
        }
        constant = "a stated" if lipschitz == Assumption(L, "stated") else "an estimated"
        statement = (
            f"The error budget says nothing here: it allows an error as large as the field itself ({field_size:.3g}), "
            f"mainly because {max(causes, key=causes.__getitem__)} for {constant} Lipschitz constant of {L:.3g}."
        )
    return Budget(
        terms.E_sampling, terms.E_num, eta, terms.E_train, terms.E_total, float(bound),
        assumptions, not doubts, vacuous, statement,
    )  # fmt: skip


def _design(t: Array, y: Array) -> _Design | None:
    complete = np.isfinite(y @ np.ones(y.shape[2]))
    times = np.maximum.accumulate(np.where(complete, t - t[:, :1], 0.0), axis=1)
    usable = complete[:, 0] & (times[:, -1] > 0)
    if not usable.any():
        return None
    times, elapsed = times[usable], t - t[:, :1]
    common = bool(np.ptp(elapsed, axis=0).max() <= 1e-12 * elapsed.max())
    ends = times[:, -1]
    return _Design(y[usable, 0], float(ends.min()), float(ends.max()), float(np.diff(times).max()), common)


def _claim(bound: float, field_size: float, solver_error: float, doubts: list[str]) -> str:
    size = f"{bound:.3g} on the region, where the field reaches {field_size:.3g}"
    if doubts:
        return f"The field error is estimated to be at most {size}; this is no proof, since {' and '.join(doubts)}."
    return (
        f"Under the stated assumptions the field error is at most {size}, "
        f"provided that the integrator's error is within its estimate of {solver_error:.2g}."
    )
