"""The one place that says how kernels are compiled."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, cast

import numba
from numba.core import event

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "nogil": True, "_nrt": True}


def kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile on first use and keep the machine code on disk. Division by zero gives inf or NaN, as in NumPy."""
    options = _OPTIONS | options
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable
        return cast(F, numba.njit(**options)(function))


def inner_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that makes no arrays, and so need not count references to them, which would be most of a short call."""
    return kernel(function, _nrt=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """An inner kernel so short that passing it its arrays would cost more than its work."""
    return kernel(function, _nrt=False, forceinline=True)


def announced() -> AbstractContextManager[Any]:
    """Within this, the first compilation is announced on a terminal, since the wait would be a puzzle otherwise."""
    return event.install_listener("numba:compile", _Announcer())


class _Announcer(event.Listener):
    told = False

    def on_start(self, _: event.Event) -> None:
        if not self.told and sys.stderr.isatty():
            print("Compiling for this machine. Later runs will start sooner.", file=sys.stderr)
        self.told = True

    def on_end(self, _: event.Event) -> None:
        pass
