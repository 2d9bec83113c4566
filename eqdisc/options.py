"""Checks on the options of a model, made once, when it is built."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from eqdisc.errors import InputError


def check_whole(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name}={value!r} cannot be used. Give a whole number from {low} to {high}.")


def check_number(name: str, value: Any, low: float = -math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) < math.inf:
        raise InputError(
            f"{name}={value!r} cannot be used. Give a number{f' of at least {low:g}' * (low > -math.inf)}."
        )


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name}={value!r} cannot be used. Give true or false.")


def check_list(name: str, value: Any, example: str) -> None:
    if isinstance(value, str) or not isinstance(value, Sequence) or not all(isinstance(v, str) for v in value):
        raise InputError(f"{name}={value!r} cannot be used. Give a list of texts, such as {example}.")


def check_mapping(name: str, value: Any, example: str) -> None:
    if not isinstance(value, Mapping):
        raise InputError(f"{name}={value!r} cannot be used. Give a mapping, such as {example}.")


def check_among(name: str, values: Iterable[Any], allowed: Collection[str], kind: str) -> None:
    for value in values:
        if not isinstance(value, str) or value not in allowed:
            raise InputError(
                f"{name} names {value!r}, which is not {kind}. Choose from: {', '.join(allowed) or 'none'}."
            )


def check_type(name: str, value: Any, kind: type, example: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} is of type {type(value).__name__}. Give something like {example}.")
