"""The field of a linear equation, which can be held to a bound on its matrices."""

from typing import Self

import numpy as np

from eqdisc.fields.symbolic import SymbolicField


class LinearField(SymbolicField):
    """A symbolic field whose free weights are the matrices of a linear equation, one row after another."""

    kind = "linear"

    def within(self, lipschitz: float | None, offset: float | None) -> Self:
        """The nearest field in which no A_i has a spectral norm above the lesser bound."""
        bound = min(limit for limit in (lipschitz, offset or None, np.inf) if limit is not None)
        block = self.signature.block
        rows = self.weights.reshape(block, -1).copy()
        for i in range(self.signature.order):
            left, values, right = np.linalg.svd(rows[:, i * block : (i + 1) * block])
            if values[0] > bound:
                rows[:, i * block : (i + 1) * block] = left * np.minimum(values, bound * (1 - 1e-12)) @ right
        return self.with_parameters(rows.ravel())
