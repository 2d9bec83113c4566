"""Changes of the clocks, in dates that state no time zone. Times are seconds since the start of day number 0."""

from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from eqdisc.data.trajectories import Array

_HOUR = 3600
_MONTHS = (2, 3, 4, 9, 10, 11)  # in which clocks are changed


def local(seconds: float) -> datetime:
    return datetime.min + timedelta(seconds=float(seconds) - 86_400)


def inferred_changes(t: Array) -> Array:
    """For each step of one run, the seconds by which the clocks were put forward during it.

    A step counts if it is an hour off all the others, and some place changed its clocks that way at that local time.
    """
    steps = np.diff(t)
    changes = np.zeros(len(steps))
    if len(steps) < 3:
        return changes
    usual = np.median(steps)
    slack = min(3 * np.quantile(np.abs(steps - usual), 0.9, method="lower") + 0.02 * usual, _HOUR / 3)
    for shift in (_HOUR, -_HOUR):
        suspects = np.flatnonzero((np.abs(steps - shift - usual) <= slack) | ((steps <= 0) & (steps > shift)))
        for i in suspects[np.unique((t[suspects] + 2 * _HOUR) // 86_400, return_index=True)[1]]:
            before, after = local(t[i]), local(t[i + 1])
            possible = after.month in _MONTHS and after.weekday() >= 4 and steps[i] < 86_400 + 2 * _HOUR
            if possible and _is_changed_somewhere(before, after, shift):
                changes[i] = shift
    return changes


def _is_changed_somewhere(before: datetime, after: datetime, shift: int) -> bool:
    # Within the repeated hour, `before` is its first passing and `after` its second. In spring, both must exist.
    return any(
        _offset(after, zone, 1) - _offset(before, zone, 0) == shift
        and (shift < 0 or all(_offset(moment, zone, 0) == _offset(moment, zone, 1) for moment in (before, after)))
        for zone in _zones()
    )


def stated_changes(t: Array, zone: ZoneInfo) -> Array:
    """As `inferred_changes`, in a known `zone`. A repeated hour is on the passing that gives the more usual step."""
    offsets, usual = [_offset(local(t[0]), zone, 0)], np.median(np.diff(t)) if len(t) > 1 else 0
    for seconds, step in zip(t[1:], np.diff(t), strict=True):
        steps = {offset: step - offset + offsets[-1] for offset in (_offset(local(seconds), zone, k) for k in (0, 1))}
        offsets.append(min(steps, key=lambda offset: abs(steps[offset] - usual) if steps[offset] > 0 else np.inf))
    return np.diff(offsets)


def _offset(moment: datetime, zone: ZoneInfo, fold: int) -> float:
    return (zone.utcoffset(moment.replace(fold=fold)) or timedelta()).total_seconds()


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
