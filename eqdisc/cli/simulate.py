"""`eqdisc simulate`."""

import argparse
import sys
from pathlib import Path

lazy import numpy as np

from eqdisc.cli import flags
from eqdisc.cli.arguments import check_new, number, numbers, values
from eqdisc.errors import FitError, InputError
lazy from eqdisc.data.inputs import resampled
lazy from eqdisc.data.reading import read
lazy from eqdisc.data.trajectories import Array, Trajectories
lazy from eqdisc.result import load

_SAMPLES, _MOST_SAMPLES = 201, 10_000_000


def describe(parser: argparse.ArgumentParser) -> None:
    parser.usage = "eqdisc simulate RUN --start X=1,Y=0 --until T [--inputs FILE] [--out FILE] [options]"
    parser.add_argument("folder", metavar="RUN", help="the folder of a finished run")
    parser.add_argument(
        "--start", type=numbers, action="extend", required=True, metavar="X=1,Y=0", help="each measured state"
    )
    parser.add_argument("--from", type=number, dest="first", metavar="T", help="the first time (0, or the file's)")
    parser.add_argument("--until", type=number, metavar="T", help="the last time (the file's)")
    parser.add_argument("--samples", type=int, metavar="N", help=f"evenly spaced times ({_SAMPLES}, or the file's)")
    parser.add_argument("--inputs", metavar="FILE", help="a table of the times and the inputs")
    parser.add_argument(
        "--set", type=values, action="extend", metavar="U=1", help="an input's constant value, or its column's name"
    )
    parser.add_argument("--run", metavar="LABEL", help="whose constants to use, where they differ by run")
    parser.add_argument("--band", action="store_true", help="add the ends of each state's 95%% band")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file to write, instead of the standard output")
    flags.describe_layout(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.until is None and not arguments.inputs:
        raise InputError("The last time is missing. Add --until T, or --inputs FILE.")
    if arguments.samples is not None and not 2 <= arguments.samples <= _MOST_SAMPLES:
        raise InputError(f"--samples {arguments.samples} cannot be used. Give a number from 2 to {_MOST_SAMPLES:,}.")
    check_new(arguments.out)

    result = load(arguments.folder)
    given = flags.by_name("--set", arguments.set) or {}
    constants = {name: value for name, value in given.items() if not isinstance(value, str)}
    needed = [
        name
        for name in result.source.signature.inputs
        if result.reads(name) and (arguments.inputs or name not in result.data.doses)
    ]
    columns = {name: given.get(name, name) for name in (*needed, *given) if name not in constants}
    if columns and not arguments.inputs:
        name = next(iter(columns))
        raise InputError(f"The input {name!r} has no values. Add --inputs FILE, or --set with a number for it.")
    table = _table(arguments, columns, result.data.time_unit) if arguments.inputs else None
    t = _times(arguments, table)
    inputs = constants | {
        name: _resampled(table, name, t, result.between.get(name, "hold")) for name in columns if table
    }

    simulation = result.simulate(flags.by_name("--start", arguments.start) or {}, t, inputs, run=arguments.run)
    simulation.to_csv(arguments.out or sys.stdout, band=arguments.band)
    if simulation.status != "ok":
        raise FitError(" ".join(simulation.notes))
    for note in simulation.notes:
        print(note, file=sys.stderr)


def _table(arguments: argparse.Namespace, columns: dict[str, str], unit: str) -> Trajectories:
    table = read(arguments.inputs, states=columns or None, time_unit=unit or None, **flags.layout(arguments))
    if len(table) > 1:
        raise InputError(f"{arguments.inputs} holds {len(table)} runs. Keep the one to simulate.")
    return table


def _times(arguments: argparse.Namespace, table: Trajectories | None) -> Array:
    """Even times, and every time at which the file gives the inputs."""
    knots = table.t[0] if table else np.zeros(1)
    first = knots[0] if arguments.first is None else arguments.first
    last = knots[-1] if arguments.until is None else arguments.until
    if last <= first:
        raise InputError(f"The simulation would run from time {first:g} to {last:g}. Give a later --until.")
    even = np.linspace(first, last, arguments.samples or (2 if table else _SAMPLES))
    if not table:
        return even
    if first < knots[0] or last > knots[-1]:
        raise InputError(
            f"{arguments.inputs} covers the times {knots[0]:.10g} to {knots[-1]:.10g}, not {first:.10g} to "
            f"{last:.10g}. Change --from or --until, or add rows."
        )
    nearest = knots[np.rint(np.interp(even, knots, np.arange(len(knots)))).astype(int)]
    even = np.where(np.abs(even - nearest) < 1e-9 * (last - first), nearest, even)  # the same but for rounding
    return np.union1d(even, knots[(knots > first) & (knots < last)])


def _resampled(table: Trajectories, name: str, t: Array, between: str) -> Array:
    """A column at the times `t`, by the rule that the fitted data's inputs followed."""
    return resampled(table.t[0], table.column(name)[0], between, t)
