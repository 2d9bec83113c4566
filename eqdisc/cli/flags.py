"""Flags for what Hydra's key=value cannot carry as it is typed: columns, and formulas."""

import argparse
import re
from collections.abc import Mapping
from typing import Any

from eqdisc.cli.arguments import names, number, numbers, pair, pairs, ranges, values
from eqdisc.errors import InputError

_LAYOUT = ("time", "step", "time_format", "timezone", "separator", "decimal", "sheet", "day_first")
_DERIVATIVE = re.compile(r"d(.+)/d\w+|(.+)['′]")


def describe_layout(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("reading (each is inferred unless given)")
    group.add_argument("--time", metavar="COLUMN", help="the column of times")
    group.add_argument("--step", type=number, metavar="DT", help="the time between rows, if no column holds times")
    group.add_argument("--time-format", metavar="FORM", help="hh:mm, mm:ss, hh:mm:ss, yyyymm or number")
    group.add_argument("--timezone", metavar="ZONE", help="of dates without one, such as Europe/Zurich or UTC")
    group.add_argument("--separator", metavar="CHAR", help="what divides the cells: one character, or 'tab'")
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark, '.' or ','")
    group.add_argument("--sheet", type=_sheet, help="a workbook's sheet, by name or by position from 0")
    group.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="01/02/2024 is in February")
    return group


def layout(arguments: argparse.Namespace) -> dict[str, Any]:
    return given({name: getattr(arguments, name) for name in _LAYOUT})


def describe_reading(parser: argparse.ArgumentParser) -> None:
    group = describe_layout(parser)
    several: dict[str, Any] = {"type": names, "action": "extend", "metavar": "A,B"}
    group.add_argument("--states", **several, help="columns to model; name=column renames one")
    group.add_argument("--inputs", **several, help="columns that drive the system; name=column renames one")
    group.add_argument("--doses", **several, help="columns of amounts that are given at once")
    group.add_argument("--counts", **several, help="states that are Poisson counts")
    group.add_argument("--lognormal", **several, help="states whose noise is log-normal")
    group.add_argument("--window", type=_window, metavar="FIRST:LAST", help="the times to keep; either may be empty")
    group.add_argument(
        "--between",
        type=_between,
        metavar="RULE",
        help="inputs between samples: hold, linear, cubic, or u=hold,w=cubic",
    )
    group.add_argument(
        "--run", **several, help="columns that label the runs; '' for none; well or group for runs side by side"
    )
    group.add_argument("--ignore", **several, help="columns to leave out")
    group.add_argument(
        "--time-unit", metavar="UNIT", help="for dates and clock times: ms, s, min, h, day, week, month, year"
    )


def describe_warmup(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--warmup", type=int, metavar="N", help="samples of each run to read before forecasting (a tenth, up to 50)"
    )


def reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """Options of `read`."""
    plain = {
        name: getattr(arguments, name)
        for name in ("between", "run", "ignore", "time_unit", "counts", "lognormal", "window")
    }
    renamed = {name: _renamed(getattr(arguments, name)) for name in ("states", "inputs", "doses")}
    return layout(arguments) | given(plain | renamed)


def describe_model(parser: argparse.ArgumentParser) -> None:
    each: dict[str, Any] = {"type": _statement, "action": "append"}
    group = parser.add_argument_group("what you know, for discovery (each may be repeated)")
    group.add_argument("--term", action="append", metavar="TEXT", help="a further candidate: 'x*exp(-k*y)'")
    group.add_argument("--known", **each, metavar="STATE=TEXT", help="terms that an equation holds: 'x=-0.3*x'")
    group.add_argument("--conserved", action="append", metavar="SUM", help="a constant sum: 'free + bound'")
    group.add_argument("--positive", **each, metavar="STATE=TERM", help="a coefficient that cannot be negative")
    group.add_argument("--negative", **each, metavar="STATE=TERM", help="a coefficient that cannot be positive")
    group.add_argument("--forbid", action="append", metavar="[STATE=]TERM", help="a term to leave out")

    group = parser.add_argument_group("your own equations, with constants to fit (each may be repeated)")
    group.add_argument("--equation", **each, metavar="STATE=TEXT", help="a right-hand side: 'S=-beta*S*I'")
    group.add_argument("--measured", type=pair, action="append", metavar="COLUMN=TEXT", help="'total=live + dead'")
    group.add_argument(
        "--start", type=_starts, action="extend", metavar="STATE=X", help="a number, a column or a formula"
    )
    group.add_argument("--begins", type=number, metavar="T", help="when the starts hold, if before the first sample")
    group.add_argument("--jump", type=pair, action="append", metavar="STATE=TEXT", help="what a dose adds: 'x=dose/v'")
    group.add_argument("--guess", type=numbers, action="extend", metavar="K=X", help="a constant's starting value")
    group.add_argument("--bound", type=ranges, action="extend", metavar="K=LOW:HIGH", help="either end may be empty")
    group.add_argument("--by-run", type=names, action="extend", metavar="K,L", help="constants that differ by run")
    group.add_argument("--varies", type=names, action="extend", metavar="K,L", help="log-normal between runs")
    group.add_argument("--remainder", choices=("sindy", "relu_mlp"), help="a model of what the equations leave out")
    group = parser.add_argument_group("for either")
    group.add_argument("--process-noise", action="store_true", default=None, help="there is noise in the dynamics")
    group.add_argument("--discrete", action="store_true", default=None, help="a map: the next row's values, not rates")


def model(arguments: argparse.Namespace) -> tuple[list[str], dict[str, Any]]:
    """The overrides that choose the model which these flags imply, and its options."""
    signs: dict[str, dict[str, str]] = {}
    for sign, entries in (("+", arguments.positive), ("-", arguments.negative)):
        for state, term in entries or ():
            signs.setdefault(state, {})[term] = sign
    discovery = given(
        {
            "terms": arguments.term,
            "known": by_name("--known", arguments.known),
            "conserved": arguments.conserved,
            "signs": signs or None,
            "forbidden": arguments.forbid and _forbidden(arguments.forbid),
        }
    )
    formula = given(
        {
            "equations": by_name("--equation", arguments.equation),
            "start": by_name("--start", arguments.start),
            "guesses": by_name("--guess", arguments.guess),
            "bounds": by_name("--bound", arguments.bound),
            "by_run": arguments.by_run,
            "measured": by_name("--measured", arguments.measured),
            "begins": arguments.begins,
            "jumps": by_name("--jump", arguments.jump),
            "varies": arguments.varies,
        }
    )
    either = given({"process_noise": arguments.process_noise, "discrete": arguments.discrete})
    if arguments.remainder:
        choices = ["model=formula", f"+model@model.remainder={arguments.remainder}"]
        return choices, formula | either | {"remainder": discovery}
    if formula and discovery:
        raise InputError("The flags for discovery do not apply to your own equations. Add --remainder sindy.")
    return ["model=formula"] if formula else [
        "model=sindy"
    ] if discovery or either else [], formula | discovery | either


def by_name(flag: str, entries: list[tuple[str, Any]] | None) -> dict[str, Any] | None:
    if entries is None:
        return None
    keys = [name for name, _ in entries]
    if twice := [name for name in keys if keys.count(name) > 1]:
        raise InputError(f"{flag} names {twice[0]!r} twice. Give it once.")
    return dict(entries)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _sheet(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _window(text: str) -> list[float | None]:
    return list(ranges(f"window={text}")[0][1])


def _starts(text: str) -> list[tuple[str, Any]]:
    """A formula may hold commas of its own."""
    return [pair(text)] if text.count("=") == 1 and "(" in text else values(text)


def _between(text: str) -> str | dict[str, str]:
    return dict(pairs(text)) if "=" in text else text


def _statement(text: str) -> tuple[str, str]:
    """x=..., which may also be written x'=... or dx/dt=..."""
    state, side = pair(text)
    if state.endswith(("''", "′′", "″")):
        x = state.rstrip("'′″")
        raise argparse.ArgumentTypeError(f"write {state} as two equations, {x}={x}_dot and {x}_dot=...")
    match = _DERIVATIVE.fullmatch(state)
    return (match[1] or match[2] if match else state).strip("`"), side


def _renamed(columns: list[str] | None) -> dict[str, str] | None:
    if columns is None:
        return None
    parts = (column.partition("=") for column in columns)
    return by_name("A list of columns", [(name.strip(), column.strip() or name) for name, _, column in parts])


def _forbidden(entries: list[str]) -> list[str] | dict[str, list[str]]:
    if not any("=" in entry for entry in entries):
        return entries
    terms: dict[str, list[str]] = {}
    for state, _, term in (entry.partition("=") for entry in entries):
        if not term:
            raise InputError(f"--forbid {state} names no state, but another --forbid does. Write each as STATE=TERM.")
        terms.setdefault(state.strip(), []).append(term)
    return terms
