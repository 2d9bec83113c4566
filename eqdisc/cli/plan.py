"""`eqdisc plan`."""

import argparse
import sys
from pathlib import Path

from eqdisc.cli import flags
from eqdisc.cli.arguments import check_new, number, ranges
from eqdisc.errors import InputError
lazy from eqdisc.data.tables.writing import write_csv
lazy from eqdisc.result import load
lazy from eqdisc.theory.classes import LinearClass, LipschitzClass
lazy from eqdisc.theory.planning import plan

_NEXT = 5
_OF_A_CLASS = ("lipschitz", "offset", "linear", "order", "accuracy", "curvature", "horizon")


def describe(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "eqdisc plan RUN [--starts N] [--region X=LOW:HIGH,...] [--out FILE]\n"
        "       eqdisc plan (--lipschitz L --offset K | --linear K) --region X=LOW:HIGH,... --accuracy E [options]"
    )
    parser.add_argument(
        "--region", type=ranges, action="extend", metavar="X=LOW:HIGH", help="where the field is wanted: every state"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file for the starts, as CSV")
    group = parser.add_argument_group("after a run: the starts that would teach the most")
    group.add_argument("folder", nargs="?", metavar="RUN", help="the folder of a finished run")
    group.add_argument("--starts", type=int, metavar="N", help=f"how many ({_NEXT})")
    group = parser.add_argument_group("before measuring: the starts, step and noise that suffice")
    kind = group.add_mutually_exclusive_group()
    kind.add_argument("--lipschitz", type=number, metavar="L", help="the field has at most this slope")
    kind.add_argument("--linear", type=number, metavar="K", help="the equation is linear, with matrices of norm ≤ K")
    group.add_argument("--offset", type=number, metavar="K", help="with --lipschitz: ‖f(0)‖ ≤ K")
    group.add_argument("--accuracy", type=number, metavar="E", help="the largest error of the field on the region")
    group.add_argument("--order", type=int, metavar="M", help="the region then lists x, then x', and so on (1)")
    group.add_argument("--curvature", type=number, metavar="M", help="a Lipschitz constant of the Jacobian")
    group.add_argument("--horizon", type=number, metavar="T", help="the length of a run, for the paper's lemmas")


def run(arguments: argparse.Namespace) -> None:
    check_new(arguments.out)
    region = flags.by_name("--region", arguments.region) or {}
    if any(None in ends for ends in region.values()):
        raise InputError("--region has an open end. Give each state as name=low:high.")
    (_after_a_run if arguments.folder else _for_a_class)(arguments, region)


def _after_a_run(arguments: argparse.Namespace, region: dict[str, list[float]]) -> None:
    if stray := [name for name in _OF_A_CLASS if getattr(arguments, name) is not None]:
        raise InputError(f"--{stray[0]} describes a class, not a run. Leave out either it or {arguments.folder}.")

    result = load(arguments.folder)
    if region and set(region) != set(result.states):
        raise InputError(f"--region names {', '.join(region)}. Give a range for each of: {', '.join(result.states)}.")
    box = [region[state] for state in result.states] if region else None
    starts = result.next_starts(_NEXT if arguments.starts is None else arguments.starts, region=box)
    write_csv(arguments.out or sys.stdout, result.states, starts.tolist())


def _for_a_class(arguments: argparse.Namespace, region: dict[str, list[float]]) -> None:
    for name in ("region", "accuracy", *(("lipschitz", "offset") if arguments.linear is None else ())):
        if getattr(arguments, name) is None:
            raise InputError(f"--{name} is missing. Give it, or the folder of a run. See `eqdisc plan --help`.")
    if arguments.starts is not None:
        raise InputError("--starts is for a finished run. Leave it out: a plan says how many are needed.")
    order = 1 if arguments.order is None else arguments.order
    if order < 1 or len(region) % order:
        raise InputError(f"--region has {len(region)} state(s), which does not suit --order {order}. List x, then x'.")

    shape = len(region) // order, order
    equations = (
        LipschitzClass(arguments.lipschitz, arguments.offset, *shape)
        if arguments.linear is None
        else LinearClass(arguments.linear, *shape)
    )
    found = plan(
        equations, list(region.values()), arguments.accuracy, curvature=arguments.curvature, horizon=arguments.horizon
    )
    print(found)
    if arguments.out:
        write_csv(arguments.out, list(region), found.best.points().tolist())
        print(f"The starts of the first are in {arguments.out}")
