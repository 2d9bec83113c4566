"""Beam search over the subsets of a regression's columns, by adding, dropping and swapping one at a time."""

import math
from functools import lru_cache

import numpy as np

from eqdisc.compiled import inner_kernel, kernel
from eqdisc.data.trajectories import Array
from eqdisc.estimate.normal_equations import gram_matrix

Support = tuple[int, ...]
_LOOKAHEAD = 4  # sizes tried beyond the best one: some terms pay only together


def best_subsets(
    a: Array,
    b: Array,
    *,
    terms: Array,
    column_cost: Array,
    term_cost: Array,
    size_cost: Array,
    weight: float,
    floor: float,
    seed: Support,
    width: int,
    least: int = 0,
) -> list[tuple[float, Support]]:
    """The `width` best supports of each size with their scores, best first.

    The score is weight · log(rss + floor) plus the costs. The rss includes the sum of the squared weights, so scale
    each column of `a` (rows, columns) to the largest weight that is plausible.

    Args:
        terms: Each column's term. A column that costs nothing only adjusts its term, and needs another column of it.
        term_cost: Paid once for each term that is used, in however many columns.
        size_cost: Paid for each size of support, up to the largest allowed.
        seed: A support to search from, besides the empty one.
        least: A size up to which to search in any case.
    """
    count, most = a.shape[1], len(size_cost) - 1
    rows = a.T
    # Few rows of a large Gram matrix are ever needed.
    known = np.full(count, whole := count <= 200 or len(b) > 8 * count)
    gram = gram_matrix(a) if whole else np.empty((count, count))
    diagonal = np.einsum("ij,ij->j", a, a) * (1 + 1e-13) + 1
    marks = _marks(count)
    supports = np.zeros((most + 1, width, most + 1), dtype=np.int64)
    scores, keys = np.full((most + 1, width), np.inf), np.zeros((most + 1, width), dtype=np.int64)
    waiting = np.zeros((most + 1, width), dtype=np.bool_)
    pull, total = rows @ b, float(b @ b)

    def expand(support: Array) -> None:
        if not whole and len(missing := support[~known[support]]):
            gram[missing], known[missing] = rows[missing] @ a, True
        _expand(
            support, gram, diagonal, pull, total, terms, column_cost, term_cost, size_cost, weight,
            floor + 1e-13 * total, marks, supports, scores, keys, waiting,
        )  # fmt: skip

    for first in {(), seed}:
        if len(first) <= most:
            expand(np.array(first, dtype=np.int64))
    for _ in range(40 * width):
        reach = int(scores.min(axis=1).argmin()) + _LOOKAHEAD
        sizes = np.flatnonzero(waiting[: max(reach, len(seed), least) + 1].any(axis=1)).tolist()
        if not sizes:
            break
        for size in sizes:
            if (slot := _taken(scores, waiting, size)) >= 0:
                expand(supports[size, slot, :size].copy())
    found = scores < np.inf
    entries = zip(scores[found].tolist(), supports[found].tolist(), found.nonzero()[0].tolist(), strict=True)
    return sorted((score, tuple(sorted(members[:size]))) for score, members, size in entries)


@inner_kernel
def _taken(scores: Array, waiting: Array, size: int) -> int:
    """The slot of the best support of this size that is waiting, and now no longer is; −1 if there is none."""
    best = -1
    for slot in range(scores.shape[1]):
        if waiting[size, slot] and (best < 0 or scores[size, slot] < scores[size, best]):
            best = slot
    if best >= 0:
        waiting[size, best] = False
    return best


@lru_cache(16)
def _marks(count: int) -> Array:
    """A random word for each column, of which a support's hash is made."""
    return np.random.default_rng(0).integers(1, 2**62, size=(count,))


@inner_kernel
def _offer(
    score: float,
    support: Array,
    out: int,
    new: int,
    marks: Array,
    supports: Array,
    scores: Array,
    keys: Array,
    waiting: Array,
) -> float:
    """Put `support`, less its member `out` and with the column `new`, into the beam. Returns the score to beat next."""
    size, key = 0, 1
    for i in range(len(support) + 1):
        j = new if i == len(support) else -1 if i == out else support[i]
        if j >= 0:
            size, key = size + 1, key ^ marks[j]
    worst, fresh = 0, True
    for slot in range(scores.shape[1]):
        fresh = fresh and keys[size, slot] != key
        if scores[size, slot] > scores[size, worst]:
            worst = slot
    if fresh and score < scores[size, worst]:
        scores[size, worst], keys[size, worst], waiting[size, worst] = score, key, True
        at = 0
        for i in range(len(support)):
            if i != out:
                supports[size, worst, at] = support[i]
                at += 1
        supports[size, worst, at] = new
    bar = -np.inf
    for slot in range(scores.shape[1]):
        bar = max(bar, scores[size, slot])
    return bar


@kernel
def _expand(
    support: Array,
    gram: Array,
    diagonal: Array,
    pull: Array,
    total: float,
    terms: Array,
    column_cost: Array,
    term_cost: Array,
    size_cost: Array,
    weight: float,
    floor: float,
    marks: Array,
    supports: Array,
    scores: Array,
    keys: Array,
    waiting: Array,
) -> None:
    """Offer every support that is one move away from this one."""
    k, count = len(support), len(pull)
    # Gram-Schmidt on the Gram matrix: z holds every column's coordinates in the support's basis, c the target's,
    # and `inverse` is that of the Cholesky factor.
    z, c, inverse = np.empty((k, count)), np.empty(k), np.zeros((k, k))
    size, along, rss, fixed = diagonal.copy(), pull.copy(), total, 0.0
    uses, adjusted = np.zeros(len(term_cost)), np.zeros(len(term_cost))
    for i in range(k):
        s = support[i]
        norm = math.sqrt(max(size[s], 1e-13 * diagonal[s], 1.0))
        c[i], inverse[i, i] = along[s] / norm, 1 / norm
        for j in range(count):
            z[i, j] = gram[s, j] / norm
        for p in range(i):
            share = z[p, s] / norm
            for j in range(count):
                z[i, j] -= share * z[p, j]
            for j in range(p + 1):
                inverse[i, j] -= share * inverse[p, j]
        for j in range(count):
            size[j] -= z[i, j] ** 2
            along[j] -= z[i, j] * c[i]
        rss -= c[i] ** 2
        fixed += column_cost[s]
        if column_cost[s] > 0:
            fixed += term_cost[terms[s]] if uses[terms[s]] == 0 else 0.0
            uses[terms[s]] += 1
        else:
            adjusted[terms[s]] += 1
    for i in range(k):
        size[support[i]] = np.inf

    lost = np.empty(count)
    for out in range(-1, k):
        for j in range(count):
            lost[j] = 0.0
        left, base, lost_target, real, term = rss, fixed, 0.0, 0.0, 0
        if out >= 0:
            real, term = 1.0 * (column_cost[support[out]] > 0), terms[support[out]]
            if uses[term] == real and adjusted[term] > 0:
                continue
            length = 0.0
            for p in range(out, k):
                length += inverse[p, out] ** 2
            for p in range(out, k):
                share = inverse[p, out] / math.sqrt(length)
                lost_target += share * c[p]
                for j in range(count):
                    lost[j] += share * z[p, j]
            left += lost_target**2
            base -= column_cost[support[out]] + (term_cost[term] if uses[term] == real else 0.0)
        kept = k - (out >= 0)
        score = weight * math.log(max(left, 0.0) + floor) + base + size_cost[kept]
        _offer(score, support, out, -1, marks, supports, scores, keys, waiting)
        if kept + 1 == len(size_cost):
            continue
        uses[term] -= real
        base, bar, ceiling = base + size_cost[kept + 1], np.inf, np.inf
        for j in range(count):
            room = max(size[j] + lost[j] ** 2, 1.0)
            after = max(left - (along[j] + lost[j] * lost_target) ** 2 / room, 0.0) + floor
            if after < ceiling and room < np.inf and (column_cost[j] > 0 or uses[terms[j]] > 0):
                score = weight * math.log(after) + base + column_cost[j]
                score += term_cost[terms[j]] if uses[terms[j]] == 0 else 0.0
                if score < bar:
                    bar = _offer(score, support, out, j, marks, supports, scores, keys, waiting)
                    ceiling = math.exp((bar - base) / weight)
        uses[term] += real
