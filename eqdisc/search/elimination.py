"""Backward elimination: dropping the weights of a regression one by one, without fitting again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqdisc.data.inputs import Array


class Drop(NamedTuple):
    """The weight at a `place` is set to 0, which adds `loss` to χ² and leaves these `values` and this `covariance`."""

    place: int
    loss: float
    values: Array
    covariance: Array


def drops(values: Array, covariance: Array, costs: Array, first: int | None = None) -> Iterator[Drop]:
    """Drop the leading weights, which have these `costs`. Each time it is the one that pays least for its cost.

    Args:
        first: The one to begin with instead.
    """
    count, gone = len(costs), list[int]()
    while len(gone) < count:
        losses = values[:count] ** 2 / np.maximum(covariance.diagonal()[:count], 1e-300)
        losses[gone] = np.inf
        gone.append(j := int((losses - costs).argmin()) if gone or first is None else first)
        along = covariance[j] / covariance[j, j]
        values, covariance = values - along * values[j], covariance - np.outer(along, covariance[j])
        yield Drop(j, float(losses[j]), values, covariance)
