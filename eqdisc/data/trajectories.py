"""`Trajectories`: the one form in which data enter eqdisc."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eqdisc.errors import InputError

Array = NDArray[np.float64]


class Trajectories:
    """Samples of one or more runs of the same system.

    Args:
        t: Increasing times, (time,), or one such array for each run.
        x: States, as (time,), (time, dim), (trajectory, time, dim) or a list of (time, dim). NaN is a missing value.
        names: One name for each state; by default x0, x1, ...
        inputs: Measured inputs by name, each (time,), or for each run an array or one number (a setting).
        between: What the inputs do between samples: "hold" or "linear".
        labels: One label for each run; by default 1, 2, ...
        time_name: What the time column is called.
        time_unit: The unit of time, where it is known.
        notes: What a reader inferred about the source, to be shown to the user.

    Attributes:
        t, x, u: One array for each run: (time,), (time, dim) and (time, inputs). Inputs have no missing values.
    """

    def __init__(
        self,
        t: Any,
        x: Any,
        names: Sequence[str] | None = None,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        between: str = "hold",
        labels: Sequence[str] | None = None,
        time_name: str = "t",
        time_unit: str = "",
        notes: Sequence[str] = (),
    ):
        if between not in ("hold", "linear"):
            raise InputError(f"between={between!r} is not known. Use 'hold' or 'linear'.")
        runs = list(x) if np.ndim(x[0]) == 2 else [x]
        self.x: tuple[Array, ...] = tuple(np.array(run, dtype=float).reshape(len(run), -1) for run in runs)
        self.t: tuple[Array, ...] = self._for_each_run(t)
        self.names = tuple(names) if names is not None else tuple(f"x{k}" for k in range(self.x[0].shape[1]))
        self.input_names = tuple(inputs or ())
        columns = [self._for_each_run(values) for values in (inputs or {}).values()]
        self.u: tuple[Array, ...] = tuple(
            np.array([column[r] for column in columns]).reshape(len(columns), len(t)).T for r, t in enumerate(self.t)
        )
        self.labels = tuple(labels) if labels is not None else tuple(str(r + 1) for r in range(len(runs)))
        self.between, self.time_name, self.time_unit, self.notes = between, time_name, time_unit, tuple(notes)

    def _for_each_run(self, values: Any) -> tuple[Array, ...]:
        parts = values if np.ndim(values[0]) else [values] * len(self.x)
        return tuple(np.array(part, dtype=float) for part in parts)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def dim(self) -> int:
        return len(self.names)
