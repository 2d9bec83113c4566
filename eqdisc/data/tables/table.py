"""`Table`: named columns as a source holds them, before any is known to be time, label or state."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from eqdisc.data.trajectories import MAX_VALUES
from eqdisc.errors import InputError

MAX_BYTES = 500_000_000
# Twice the limit on values, since a table also holds times, labels and columns that are left out.
MAX_CELLS = 2 * MAX_VALUES
MAX_COLUMNS = 5_000
TEXT = np.dtypes.StringDType()

Row = tuple[int, list[str]]  # a line number, and the cells of that line


@dataclass(frozen=True)
class Options:
    """What the user has said about how a source is written. None leaves it to be inferred."""

    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    day_first: bool | None = None
    time_format: str | None = None
    timezone: ZoneInfo | None = None
    stepped: bool = False
    time: str | None = None


@dataclass(frozen=True)
class Roles:
    """The roles that the user has given. `states` maps names to columns; None leaves a role to be inferred."""

    time: str | None
    step: float | None
    run: Sequence[str] | None
    states: Mapping[str, str] | None
    inputs: Mapping[str, str]
    ignore: Sequence[str]
    counts: Sequence[str] = ()

    @property
    def named(self) -> list[str]:
        """The columns that have been given a part in the model."""
        time = [] if self.time is None else [self.time]
        return [str(name) for name in (*time, *(self.run or ()), *(self.states or {}).values(), *self.inputs.values())]

    def names_any(self, columns: Iterable[str]) -> bool:
        return not set(map(folded, self.named)).isdisjoint(map(folded, columns))

    def asks_for(self, layout: str, table: Table) -> bool:
        """Whether `run` is the word for a layout of runs side by side, and no column."""
        return list(self.run or ()) == [layout] and layout not in map(folded, table.columns)


class Sampling(NamedTuple):
    """The first time and the step, as a line of the settings states them."""

    start: float
    step: float
    unit: str
    line: int


@dataclass
class Table:
    """Columns of equal length, each an array of numbers or of text.

    Attributes:
        source: What messages call the table.
        lines: Where each row is in the source, counted in `row_word`s.
        units: The entries of a row of units, by column.
        unnamed: Columns whose cell in the header was empty.
        separator: What divided the cells, in a text file.
        notes: What has been inferred so far. Later steps add to it.
        title: The lone cell above the header.
        blocks: Further blocks of samples in the same source.
        headings: In a header of two rows, the upper cell of each column, which may be empty, and the lower.
        own_lines: `lines` for the columns whose cells came from other rows.
        labels, doses: Columns that the layout shows to label runs, and to hold doses.
        aside: Columns that are no states unless they are asked for, each with the reason.
        unordered: Whether rows were put together in an order that says nothing about time.
    """

    source: str
    columns: dict[str, NDArray[Any]]
    lines: NDArray[Any]
    row_word: str = "line"
    units: dict[str, str] = field(default_factory=dict)
    unnamed: Sequence[str] = ()
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    title: str = ""
    sampling: Sampling | None = None
    blocks: Sequence[Table] = ()
    headings: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    own_lines: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    labels: Sequence[str] = ()
    doses: Sequence[str] = ()
    aside: dict[str, str] = field(default_factory=dict)
    unordered: bool = False

    def place(self, row: int, name: str) -> str:
        line, across = self.own_lines.get(name, self.lines)[row], "row" if self.row_word == "column" else "column"
        return f"{self.source}, {self.row_word} {line}, {across} {quoted(name)}"

    def cell(self, row: int, name: str) -> str:
        return quoted(str(self.columns[name][row]))

    def find(self, name: str, option: str) -> str:
        """The column that the user means by `name`: an exact match, or the only one that differs in case alone."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if folded(column) == folded(str(name))]
        if len(alike) == 1:
            return alike[0]
        close = difflib.get_close_matches(str(name), list(self.columns), n=1)
        remedy = f"Did you mean {quoted(close[0])}?" if close else f"Choose from {listed(self.columns)}."
        raise InputError(f"{self.source}: {option} names {name!r}, but there is no such column. {remedy}")


def check_names(place: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{place}: {count} columns are called {quoted(name)}. "
                "Rename them; if they are runs side by side, write each run's name in a row above."
            )


def check_size(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source}: it has over {MAX_COLUMNS:,} columns. Put time down the rows, and keep fewer states."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source}: it has over {MAX_CELLS:,} cells, the limit. Keep fewer rows or columns.")


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def tidy(text: str) -> str:
    """A name or label without the differences that nobody can see: spacing, control codes, how accents are stored."""
    visible = re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]", "", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def quoted(text: str) -> str:
    """Text from a file, safe to show in a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown if len(shown) <= 12 else [*shown[:11], f"and {len(shown) - 11} more"])
