"""Headers of two rows, one of which names the runs and the other the quantities."""

from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from eqdisc.data.tables import names
from eqdisc.data.tables.table import Row, tidy


class Tiers(NamedTuple):
    """The rows that a header takes up, a title for each column, and the cell above each title."""

    rows: list[Row]
    titles: list[str]
    upper: list[str]
    units: Row | None


def two_rows(above: list[Row], width: int) -> Tiers | None:
    """The header, if the last rows `above` the data pair the names of one row with those of the other."""
    rows, full = above[-3:], width
    while width > 1 and not any(cell.strip() for _, row in rows[-2:] for cell in row[width - 1 : width]):
        width -= 1  # separators at the ends of the lines
    cells = [[*map(tidy, row), *[""] * width][:width] for _, row in rows]
    if len(rows) < 2 or width < 3:
        return None
    # pandas writes the name of its index on a line of its own.
    index = cells[-1][0] if not any(cells[-1][1:]) else ""
    units = next((k for k in (-1, -2) if names.is_time_unit(cells[k][0]) and all(map(names.is_unit, cells[k]))), None)
    if index or units:
        del cells[-1 if index else units or 0]
    if len(cells) < 2:
        return None
    (first, *upper), (second, *lower) = cells[-2:]
    merged = list(accumulate(upper, _spanned))
    if not (all(merged) and all(lower) and is_grid(list(zip(merged, lower, strict=True)))):
        return None
    if index and (names.time_rank(first) or names.time_rank(second) or not names.may_name_time(index)):
        return None  # a remark under the header
    corner = index or second or first
    if not corner or not (index or not first or (not second and len(set(merged)) < len(merged))):
        return None
    # One cell above distinct names may as well be a title.
    if second and not index and not any(upper[1:]) and not names.are_run_labels(lower):
        return None
    if len(set(merged)) == 1 and (names.is_unit(merged[0]) or names.run_mark(merged[0])):
        return None
    used = rows if index or units else rows[-2:]
    titles, upper = with_error_bars([corner, *lower], ["", *merged])
    return Tiers(used, titles + [""] * (full - width), upper, rows[units] if units else None)


def is_grid(pairs: list[tuple[str, str]]) -> bool:
    """Whether the pairs of a run and a quantity are distinct, and are most of those that their names can form."""
    runs, quantities = ({pair[k] for pair in pairs} for k in (0, 1))
    return len(set(pairs)) == len(pairs) and 3 * len(pairs) > 2 * len(runs) * len(quantities)


def _spanned(left: str, cell: str) -> str:
    """A merged cell is saved as its text and then empty cells."""
    return cell or left


def with_error_bars(titles: list[str], upper: list[str]) -> tuple[list[str], list[str]]:
    """The two rows; or one, if each name stands above its mean and its error bar."""
    kinds = set(titles[1:])
    if len(kinds) != 2 or sum(map(names.is_error_name, kinds)) != 1:
        return titles, upper
    pairs = zip(upper[1:], titles[1:], strict=True)
    return [titles[0], *(f"{name} {kind}" if names.is_error_name(kind) else name for name, kind in pairs)], []


def _leading(cells: list[str], titles: list[str]) -> list[str]:
    """The cells, with a name that is centred above its set of repeated titles moved to the first of them."""
    counts = Counter(titles)
    sets: list[dict[str, int]] = []
    for k, title in enumerate(titles):
        if counts[title] > 1:
            if not sets or title in sets[-1]:
                sets.append({})
            sets[-1][title] = k
    moved = list(cells)
    for places in (list(own.values()) for own in sets):
        if len(named := [k for k in places if cells[k]]) != 1:
            return cells
        moved[named[0]], moved[places[0]] = "", cells[named[0]]
    return moved


def headings(titles: list[str], above: list[str]) -> dict[str, tuple[str, str]]:
    """A name for each column that sets apart those of one title, with the cell above the title, and the title."""
    cells = [tidy(cell) for cell in above[: len(titles)]] + [""] * (len(titles) - len(above))
    if sum(map(bool, cells)) < 2:
        cells = [""] * len(titles)
    found, group, counts, seen = {}, "", Counter(titles), Counter[str]()
    for cell, title in zip(_leading(cells, titles), titles, strict=True):
        group, seen[title] = cell or group, seen[title] + 1
        name = f"{group}: {title}" if group and f"{group}: {title}" not in found else f"{title} #{seen[title]}"
        found[name if counts[title] > 1 else title] = cell, title
    return found
