"""The first fit after installing compiles the largest kernels in a second process, while Lightning is imported.

They reach the fit through numba's cache. One that is not there in time is compiled by the fit itself.
"""

import gc
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numba import types
from numba.extending import is_jitted

from eqdisc.estimate.kalman import _smooth
from eqdisc.expressions.program import _run
from eqdisc.search.beam import _expand

# Each argument's kind (float, integer, boolean or None) and number of axes. A fit needs the kernels in this order.
KERNELS: dict[Any, str] = {
    _run: "i2 f1 i1 i0 f2 f1 f2 f2 f2 f3 f3",
    _smooth: "f3 b1 b2 f3 f2 f1 f3 f2 f1 f2 f2 f1 f1 n0",
    _expand: "i1 f2 f1 f1 f0 i1 f1 f1 f1 f0 f0 i1 i3 f2 i2 b2",
}
_KINDS = {"f": types.float64, "i": types.int64, "b": types.boolean, "n": types.none}


def signature(kernel: Any) -> tuple[Any, ...]:
    arguments = [(_KINDS[word[0]], int(word[1])) for word in KERNELS[kernel].split()]
    return tuple(types.Array(kind, axes, "C") if axes else kind for kind, axes in arguments)


@contextmanager
def compiling_ahead() -> Iterator[None]:
    if not any(map(_is_wanted, KERNELS)):
        yield
        return
    root = Path(__file__).parents[2]  # from which eqdisc can be imported, even if it is not installed
    with subprocess.Popen([sys.executable, "-m", __name__], cwd=root, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()


def _is_wanted(kernel: Any) -> bool:
    """Whether there is a cache, and nothing of `kernel` in it that is as new as the source."""
    if not is_jitted(kernel) or kernel.stats.cache_path is None:
        return False
    source = Path(kernel.py_func.__code__.co_filename)
    indices = Path(kernel.stats.cache_path).glob(f"{source.stem}.{kernel.py_func.__name__}-*.nbi")
    return all(index.stat().st_mtime < source.stat().st_mtime for index in indices)


if __name__ == "__main__":
    gc.disable()  # a short life, with many objects
    for kernel in KERNELS:
        kernel.compile(signature(kernel))
