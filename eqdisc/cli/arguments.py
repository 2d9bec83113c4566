"""The parser, and the small notations that several commands share."""

import argparse
import csv
import math
import shlex
import subprocess
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import NoReturn

from eqdisc.errors import InputError


class Parser(argparse.ArgumentParser):
    """Refuses in one line."""

    def __init__(self, prog: str, description: str):
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, formatter_class=layout, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def names(text: str) -> list[str]:
    """a,b as a list. A name that holds a comma goes in double quotes, as in CSV."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), []) if name.strip()]


def pair(text: str) -> tuple[str, str]:
    """name=value."""
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=value")
    return name, value


def pairs(text: str) -> list[tuple[str, str]]:
    """a=1,b=2."""
    return [pair(entry) for entry in names(text)]


def number(text: str) -> float:
    value = number_or_name(text)
    if isinstance(value, str):
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")
    return value


def number_or_name(text: str) -> float | str:
    try:
        return float(text) if math.isfinite(float(text)) else text
    except ValueError:
        return text


def numbers(text: str) -> list[tuple[str, float]]:
    return [(name, number(value)) for name, value in pairs(text)]


def values(text: str) -> list[tuple[str, float | str]]:
    """a=1,b=column."""
    return [(name, number_or_name(value)) for name, value in pairs(text)]


def ranges(text: str) -> list[tuple[str, list[float | None]]]:
    """a=0:1,b=2: with None for an end that is left out."""
    found = [(name, value.split(":")) for name, value in pairs(text)]
    if any(len(ends) != 2 for _, ends in found):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=low:high")
    return [(name, [number(end) if end.strip() else None for end in ends]) for name, ends in found]


def check_new(path: Path | None) -> None:
    if path and path.exists():
        raise InputError(f"{path} exists already. Choose another name, or remove it.")


def shell_word(path: Path) -> str:
    """A path as it must be typed in this platform's shell."""
    return subprocess.list2cmdline([str(path)]) if sys.platform == "win32" else shlex.quote(str(path))


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The refusal of a mistyped `name`."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1, cutoff=0.75)
    remedy = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
    return InputError(f"There is no {kind} {name}. {remedy}")
