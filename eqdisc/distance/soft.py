"""A differentiable Hausdorff distance, built from power means."""

import math

import numpy as np
import torch
from torch import Tensor

from eqdisc.distance.exact import as_array
from eqdisc.distance.search import CurveSet, Indices, Search, check_shapes, match
from eqdisc.errors import InputError

PARTNER_POWER = 50.0  # the usual q: near enough to a true minimum that only the nearest curve pulls
_CPU_CHUNK = 1 << 17  # numbers in one temporary, so that it stays in cache


def partners(model: Tensor, data: Tensor, k: int, *, order: int = 1) -> tuple[Tensor, Tensor]:
    """Up to k distinct candidate partners for every curve, in near-linear time.

    They are the curves that begin and end nearest to it. One of them is always within the exact Hausdorff distance,
    so the largest distance to a nearest candidate is that distance.

    Args:
        model: Finite curves, (n, time, dim).
        data: Curves, (m, time, dim), each with at least one value that is not NaN.

    Returns:
        Indices into `data`, (n, min(k, m)), and indices into `model`, (m, min(k, n)), on the device of `model`.
    """
    check_shapes(tuple(model.shape), tuple(data.shape), order)
    if k < 1:
        raise InputError(f"k={k} leaves a curve without partners. Use at least 1.")
    n, m, device = len(model), len(data), model.device
    if max(n, m) <= k:
        return torch.arange(m, device=device).expand(n, m), torch.arange(n, device=device).expand(m, n)
    a, b = CurveSet(as_array(model), order), CurveSet(as_array(data), order)
    searches = Search(a, b), Search(b, a)
    proposals = [search.propose(np.arange(len(search.sources)), k) for search in searches]
    for search, columns in zip(searches, proposals, strict=True):
        search.compare(np.arange(len(columns)), columns[:, 0])
    match(*searches)

    def with_best(columns: Indices, best: Indices) -> Tensor:
        absent = (columns != best[:, None]).all(axis=1)
        columns[absent, -1] = best[absent]
        return torch.as_tensor(columns, device=device)

    return with_best(proposals[0], a.partner), with_best(proposals[1], b.partner)


def soft_hausdorff(
    model: Tensor, data: Tensor, *, p: float = 2.0, q: float = PARTNER_POWER, order: int = 1, k: int = 4
) -> Tensor:
    """The Hausdorff distance with each maximum a power mean of exponent p, and each minimum (Σ d^-q)^(-1/q).

    It is 0 at a perfect fit and tends to the exact distance as p and q grow. At p = 2 and order 1, where each curve is
    much nearer to one partner than to the rest, it is the rms over observed samples of the residual's norm.

    Args:
        model: Curves, (n, time, dim). If any value is not finite, neither is the result.
        data: Curves, (m, time, dim), in any number and order. NaN is a missing value.
        order: With m, `dim` is laid out as (x, x', ...), and the m parts' means over time are added.
        k: How many candidate partners enter each soft minimum.
    """
    check_shapes(tuple(model.shape), tuple(data.shape), order)
    if not (1 <= p < math.inf and 0 < q < math.inf):
        raise InputError(f"p={p} and q={q} cannot be used. Give finite exponents with p >= 1 and q > 0.")
    if not torch.isfinite(model).all():
        return model.abs().sum()
    counts = (~data.isnan()).any(dim=2).sum(dim=1)
    samples = int(counts.sum())
    if samples == 0:
        raise InputError("The data hold only NaN. Give at least one value.")
    if not counts.all():
        data = data[counts > 0]

    to_data, to_model = partners(model, data, k, order=order)
    forward, backward = (
        _log_distances(curves, others, index, p, q, order)
        for curves, others, index in ((model, data, to_data), (data, model, to_model))
    )
    # Each direction weighs one half, and each observed sample the same within it.
    powers = torch.cat([p * forward + math.log(len(data) / len(model)), p * backward])
    log_loss = (powers.logsumexp(dim=0) - math.log(2 * samples)) / p
    # What is left at a perfect fit is the clamp of `_log_distances`, not a distance.
    clamp = math.log(torch.finfo(log_loss.dtype).tiny) / 2 + math.log(2 * order * data.shape[1])
    return log_loss.exp() * (log_loss > clamp)


def _log_distances(curves: Tensor, others: Tensor, index: Tensor, p: float, q: float, order: int) -> Tensor:
    """Log of the soft distance from each of `curves` to its partners among `others`, which are `index` (curve, k).

    Logarithms keep exponents in the thousands from overflowing.
    """
    gathered = others.index_select(0, index.flatten()).unflatten(0, index.shape)
    size = max(1, _CPU_CHUNK // gathered[0].numel()) if curves.is_cpu else len(curves)
    found = []
    for own, theirs in zip(curves.split(size), gathered.split(size), strict=True):
        gaps = own[:, None] - theirs
        squares = torch.where(gaps.isnan(), 0, gaps).square().unflatten(-1, (order, -1)).sum(dim=-1)
        over_time = (p / 2 * squares.clamp_min(torch.finfo(gaps.dtype).tiny).log()).logsumexp(dim=2) / p
        pairs = over_time.logsumexp(dim=2) if order > 1 else over_time[..., 0]
        found.append((-q * pairs).logsumexp(dim=1) / -q)
    return torch.cat(found)
