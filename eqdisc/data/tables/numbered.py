"""Clocks and calendars that were written as plain numbers, such as 0955 and 202012, and so jump at each carry."""

import re
from datetime import date

import numpy as np

from eqdisc.data.trajectories import Array

_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:([0-2]\d)([0-5]\d)([0-5]\d)?)?")
_IMPROBABLE = 15  # distinct last pairs of digits: so many are all under 60 by chance once in two thousand times


def compact_dates(values: Array) -> list[str]:
    """Numbers such as 20240131 as ISO dates, if all are so."""
    cells = []
    for value in values if values.min() > 1e7 else ():
        if not (match := _COMPACT.fullmatch(f"{value:.15g}")):
            return []
        cells.append("{}-{}-{} {}:{}:{}".format(*match.groups("00")))
    return cells


def digits(values: Array) -> Array | None:
    """Whole numbers as they are, and those like 9.55 or 2020.12 without their point. None for any others."""
    for scaled in (values, 100 * values.clip(-1e9, 1e9)):
        if 0 <= scaled.min() <= scaled.max() < 1e9 and np.abs(scaled - np.round(scaled)).max() < 1e-6:
            return np.round(scaled).astype(np.int64)
    return None


def months(numbers: Array) -> Array | None:
    """The months since year 0, if all the `numbers` can be read as YYYYMM."""
    year, month = np.divmod(numbers, 100)
    valid = (year >= 1600) & (year < 2200) & (month >= 1) & (month <= 12)
    return 12 * year + month - 1 if valid.all() else None


def short_dates(numbers: Array) -> list[str]:
    """The `numbers` as ISO dates, if all can be read as YYMMDD."""
    try:
        return [str(date(2000 + n // 10_000, n // 100 % 100, n % 100)) for n in numbers.tolist() if numbers.max() < 1e6]
    except ValueError:
        return []


def clocks(numbers: Array, fields: int) -> tuple[Array, list[str]] | None:
    """The `numbers` in units of their last field, and as clock times, if all can be read as HHMM or as HHMMSS."""
    parts = [numbers // 100 ** (fields - 1), *(numbers // 100**k % 100 for k in reversed(range(fields - 1)))]
    if max(part.max() for part in parts[1:]) >= 60:
        return None
    cells = [":".join(f"{field:02}" for field in row) for row in zip(*(part.tolist() for part in parts), strict=True)]
    return 60 ** np.arange(fields)[::-1] @ np.array(parts), cells


def carries(numbers: Array, base: int = 100) -> Array:
    """Whether each step raises the digits before the last `base` values."""
    return np.diff(numbers // base) > 0


def is_evener(decoded: Array, numbers: Array) -> bool:
    """Whether the carries are steps of the usual length when `decoded`, and as plain `numbers` are not."""
    carry = carries(numbers)
    within = (np.diff(numbers) > 0) & ~carry
    if within.sum() < 2 or not carry.any():
        return False
    usual, plain = np.median(np.diff(decoded)[within]), np.median(np.diff(numbers)[within])
    steady = np.mean(np.abs(np.diff(decoded)[within | carry] - usual) <= 0.25 * usual) > 0.8
    return bool(
        steady and np.mean(np.diff(decoded)[carry] < 2 * usual) > 0.5 > np.mean(np.diff(numbers)[carry] < 1.25 * plain)
    )


def shuns_sixty(numbers: Array) -> bool:
    """Whether too many of the `numbers` end under 60 for that to be chance."""
    return len(np.unique(numbers % 100)) >= _IMPROBABLE and carries(numbers).sum() >= 2


def first_false_gap(numbers: Array) -> int | None:
    """The row after a gap that only a carry opens, as in weeks written 202052, 202101, if all other steps are equal."""
    steps = np.diff(numbers)
    for base in (10, 100, 1000):
        carry = carries(numbers, base)
        within = np.unique(steps[(steps > 0) & ~carry])
        if not (carry.any() and len(within) == 1 and 1900 <= numbers.min() // base <= numbers.max() // base < 2200):
            continue
        if (steps[carry] > within[0]).all() and (numbers[1:][carry] % base <= within[0]).all():
            return int(carry.argmax()) + 1
    return None
