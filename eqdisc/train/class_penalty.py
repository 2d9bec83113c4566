"""A penalty that steers a network into the stated class, so that the final projection has little to change."""

from typing import Any

import numpy as np

from eqdisc.data.starts import sobol
from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.fields.network import NetworkField
from eqdisc.train.task import Stated

_POINTS = 512
_STIFFNESS = 300.0  # an excess of one part in this many, at one point, costs as much as one residual
_NUDGE = 1e-4


class ClassPenalty:
    """Charges for slopes above L at points spread over the network's box, and for ‖f(0)‖ above K."""

    def __init__(self, field: NetworkField, stated: Stated):
        frame, self.stated = field.frame, stated
        # Stretched and clipped, so that faces and corners, where slopes are least known, get their share.
        unit = np.clip(sobol(len(frame.columns), _POINTS, half_width=0.65, centre=0.5), 0, 1)
        self.z = np.zeros((_POINTS + 1, field.signature.width))
        self.z[:, frame.columns] = np.vstack([frame.box[0] + unit * np.ptp(frame.box, axis=0), frame.centre])
        self.z[-1, : field.signature.dim] = 0.0

    def _excess(self, field: Any) -> tuple[Array, Array, Array]:
        """The weighted excesses, each as Σ_s transfer[s] @ f(points[s]) less its limit."""
        dim, lipschitz, offset = field.signature.dim, self.stated.lipschitz, self.stated.offset
        rates, jacobian = field.jacobian(self.z)
        left, slopes, right = np.linalg.svd(np.nan_to_num(jacobian[:-1, field.driven]), full_matrices=False)
        i, k = np.nonzero(slopes > (np.inf if lipschitz is None else lipschitz))
        weight = _STIFFNESS / (lipschitz or slopes.max() or 1)
        nudge = _NUDGE * field.frame.spread[:dim].min()
        points, transfer = np.repeat(self.z[i, None], 2, axis=1), np.zeros((len(i), 2, 1, dim))
        points[..., :dim] += nudge * right[i, k][:, None] * [[1], [-1]]
        transfer[:, :, 0, field.driven] = weight / (2 * nudge) * left[i, :, k][:, None] * [[1], [-1]]
        excess, size = weight * (slopes[i, k] - (lipschitz or 0)), np.linalg.norm(rates[-1, field.driven])
        if offset is None or (size <= offset and offset > 0):
            return excess, points, transfer
        # One row for each output, since the norm has a corner at 0.
        weight = 10 * _STIFFNESS / np.linalg.norm(field.frame.gain)
        rows = np.tile(weight / 2 * np.eye(dim)[field.driven, None, None], (1, 2, 1, 1))
        beyond = weight * rates[-1, field.driven] * (1 - offset / (size or 1))
        return np.r_[excess, beyond], np.r_[points, np.tile(self.z[-1], (len(rows), 2, 1))], np.r_[transfer, rows]

    def nearly_within(self, field: NetworkField) -> NetworkField:
        """The network in the class at these points, which is much quicker to reach than a proof."""
        steepest, limit = field.lipschitz(self.z[:-1]), self.stated.lipschitz
        field = field.scaled(limit / steepest) if limit is not None and steepest > limit else field
        return field.within(None, self.stated.offset)

    def cost(self, field: Field) -> float:
        return float(np.sum(self._excess(field)[0] ** 2))

    def normal_equations(self, field: Field) -> tuple[Array | float, Array | float]:
        excess, points, transfer = self._excess(field)
        if not len(excess):
            return 0.0, 0.0
        rows = field.sensitivity(points, transfer)[:, 0]
        return -rows.T @ excess, rows.T @ rows


def class_penalty(field: Field, stated: Stated) -> ClassPenalty | None:
    """None unless the field is a network by itself, and a class is stated."""
    held = stated.lipschitz is not None or stated.offset is not None
    return ClassPenalty(field, stated) if held and isinstance(field, NetworkField) and field.stands_alone else None
