"""Sharing work between cores. The work is cut in the same places on any machine, so the result is the same too.

Threads gain only where most of the time is spent in kernels or on large arrays, and callers say where that is.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from importlib import import_module
from itertools import islice
from threading import Event, Semaphore
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

_BLOCK = 250_000  # numbers, which about fill a core's cache
_MOST_CORES = 8


class _Team(NamedTuple):
    """A thread holds one of the `cores` while it computes. Its work is not wanted once any of the `stops` is set."""

    cores: int
    idle: Semaphore
    stops: tuple[Event, ...] = ()


_team = ContextVar("team", default=_Team(1, Semaphore(0)))  # noqa: B039  A lone thread never uses the semaphore.


@cache
def _blas() -> ThreadpoolController:
    import_module("scipy.linalg")  # which brings a BLAS of its own, beside NumPy's
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Within this, eqdisc has the cores that BLAS was allowed. BLAS has one, since its idle threads hold a core."""
    allowed = [library.num_threads for library in _blas().lib_controllers]
    count = min(*allowed, os.process_cpu_count() or 1, _MOST_CORES)
    with _team.set(_Team(count, Semaphore(count - 1)) if count > 1 else _team.get()), _blas().limit(limits=1):
        yield


def cores() -> int:
    return _team.get().cores


def stop_if_unwanted() -> None:
    """For a long loop to call. It raises if the loop is work in advance that was given up, as after Ctrl-C."""
    if any(stop.is_set() for stop in _team.get().stops):
        raise CancelledError


def mapped[T, R](function: Callable[[T], R], items: Iterable[T], *, threads: bool = True) -> list[R]:
    items = list(items)
    return list(in_advance(function, items) if threads and len(items) > 1 else map(function, items))


def in_advance[T, R](function: Callable[[T], R], items: Iterable[T], *, threads: bool = True) -> Generator[R]:
    """Like `map`, while idle cores work on the next items. Close it if you may not take every result."""
    team, items = _team.get(), iter(items)
    while not (threads and team.cores > 1 and team.idle.acquire(blocking=False)):
        if not (one := list(islice(items, 1))):
            return
        yield function(*one)
    team.idle.release()
    stop, pending = Event(), deque[Future[R]]()

    def work(item: T) -> R:
        with team.idle, _team.set(team._replace(stops=(*team.stops, stop))):
            stop_if_unwanted()
            return function(item)

    with ThreadPoolExecutor(team.cores) as pool:
        try:
            while True:
                room = 2 * team.cores - len(pending)
                pending.extend(pool.submit(copy_context().run, work, item) for item in islice(items, room))
                if not pending:
                    return
                _wait_for(team, [pending[0]])
                yield pending.popleft().result()
        finally:
            stop.set()
            _wait_for(team, pending)


def _wait_for(team: _Team, futures: Iterable[Future]) -> None:
    """Meanwhile another thread may have this one's core."""
    if unfinished := [future for future in futures if not future.done()]:
        team.idle.release()
        wait(unfinished)
        team.idle.acquire()


def blocks(count: int, numbers: int, least: int = 1) -> list[slice]:
    """Even parts of `count` items that hold so many `numbers` each, with at `least` so many items to a part."""
    if count * numbers < 2 * _BLOCK:
        return [slice(0, count)]
    parts = max(min(count * numbers // _BLOCK, count // least), 1)
    parts = min(parts + (parts > 1 and parts % 2), max(count, 1))
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]
