"""The exact and the soft Hausdorff distance against dense `torch.cdist`, in CPU seconds on one thread."""

import resource
import time
from collections.abc import Callable

import numpy as np
import torch

from eqdisc.data.trajectories import Array
from eqdisc.distance.exact import hausdorff
from eqdisc.distance.soft import soft_hausdorff


def spirals(starts: Array, rate: float) -> Array:
    """Curves (start, 21, 2) that turn faster the farther out they begin."""
    z = starts @ [1, 1j]
    path = z[:, None] * np.exp((-0.1 + 1j * rate * (1 + 0.1 * abs(z)[:, None])) * np.linspace(0, 1, 21))
    return np.stack([path.real, path.imag], axis=-1)


def cases(n: int) -> dict[str, tuple[Array, Array]]:
    rng = np.random.default_rng(0)
    starts, others = rng.uniform(-2, 2, size=(2, n, 2))
    data, model = spirals(starts, 1.0) + 1e-3 * rng.normal(size=(n, 21, 2)), spirals(starts, 1.01)
    return {
        "same starts": (model, data),
        "shuffled": (rng.permutation(model), data),
        "other starts": (spirals(others, 1.01), data),
        "poor model": (spirals(others, 1.5), data),
        "equal starts": (rng.permutation(model - model[:, :1]), data - data[:, :1]),
    }


def dense(a: Array, b: Array) -> float:
    """Every pair, one time after another so that it fits in memory."""
    table = torch.zeros(len(a), len(b), dtype=torch.float64)
    for u, v in zip(torch.tensor(a).unbind(1), torch.tensor(b).unbind(1), strict=True):
        torch.maximum(table, torch.cdist(u, v, compute_mode="donot_use_mm_for_euclid_dist"), out=table)
    return max(table.amin(dim=0).max().item(), table.amin(dim=1).max().item())


def soft(a: Array, b: Array) -> float:
    loss = soft_hausdorff(torch.tensor(a, requires_grad=True), torch.tensor(b), p=8, q=8)
    loss.backward()
    return loss.item()


def timed(
    distance: Callable[[Array, Array], float], sets: tuple[Array, Array], repeats: int = 1
) -> tuple[float, float]:
    """The value, and the median time."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        value = distance(*sets)
        seconds.append(time.process_time() - start)
    return value, float(np.median(seconds))


def main() -> None:
    torch.set_num_threads(1)
    for name, sets in cases(100_000).items():
        print(f"100,000 curves, {name}: {timed(hausdorff, sets)[1]:.2f} s")
    print(f"peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    for name, sets in cases(4000).items():
        (value, fast), (expected, slow) = timed(hausdorff, sets, 9), timed(dense, sets)
        print(
            f"4,000 curves, {name}: {1e3 * fast:.1f} ms against {slow:.2f} s, {slow / fast:.0f} times; "
            f"values differ by {abs(value - expected):.1g}"
        )
    for n in (3, 289, 4000, 40_000):
        print(f"soft distance and gradient, {n:,} curves: {1e3 * timed(soft, cases(n)['shuffled'], 3)[1]:.1f} ms")


if __name__ == "__main__":
    main()
