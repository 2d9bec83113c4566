"""Products and inverses for kernels that take one step at a time. BLAS pays only on the larger matrices."""

from eqdisc.compiled import inlined, kernel
from eqdisc.data.inputs import Array

_SMALL = 16  # rows


def by_blas(dim: int) -> bool | None:
    """The last argument of these kernels. With None, the calls of BLAS are not even compiled."""
    return dim > _SMALL or None


@inlined
def add_product(out: Array, factor: float, a: Array, b: Array, blas: bool | None) -> None:
    """out += factor · a @ b."""
    if blas is not None:
        _add_large_product(out, factor, a, b)
        return
    for r in range(len(a)):
        for k in range(len(b)):
            weight = factor * a[r, k]
            for c in range(out.shape[1]):
                out[r, c] += weight * b[k, c]


@kernel
def _add_large_product(out: Array, factor: float, a: Array, b: Array) -> None:
    product = a @ b
    for r in range(len(out)):
        for c in range(out.shape[1]):
            out[r, c] += factor * product[r, c]


@inlined
def invert(a: Array) -> None:
    """In place, by Gauss-Jordan elimination without pivoting, since pivots would depend on the units.

    That suits a matrix which is near the identity, or dominated by its diagonal.
    """
    for p in range(len(a)):
        inverse, a[p, p] = 1 / a[p, p], 1.0
        for c in range(len(a)):
            a[p, c] *= inverse
        for r in range(len(a)):
            factor = a[r, p]
            if r != p and factor != 0:
                a[r, p] = 0.0
                for c in range(len(a)):
                    a[r, c] -= factor * a[p, c]


@kernel
def _large_sandwich(a: Array, inner: Array) -> None:
    product = a @ inner @ a.T
    for r in range(len(inner)):
        for c in range(r + 1):
            inner[r, c] = inner[c, r] = product[r, c]


@inlined
def sandwich(a: Array, inner: Array, work: Array, blas: bool | None) -> None:
    """inner = a @ inner @ a.T, for a symmetric `inner`."""
    if blas is not None:
        _large_sandwich(a, inner)
        return
    dim = len(inner)
    for r in range(dim):
        for c in range(dim):
            total = 0.0
            for k in range(dim):
                total += a[r, k] * inner[c, k]
            work[r, c] = total
    for r in range(dim):
        for c in range(r + 1):
            total = 0.0
            for k in range(dim):
                total += work[r, k] * a[c, k]
            inner[r, c] = inner[c, r] = total
