"""`eqdisc paper`."""

import argparse
import inspect
import json
from pathlib import Path

from eqdisc.cli import app
from eqdisc.cli.arguments import unknown
from eqdisc.errors import InputError
from eqdisc.folders import SUMMARY, claimed, write_whole
lazy from eqdisc.cli.build import call, check_known
lazy from eqdisc.experiments import EXPERIMENTS
lazy from eqdisc.fitted.storage import plain
lazy from eqdisc.options import check_list, check_mapping, check_whole


def describe(parser: argparse.ArgumentParser) -> None:
    parser.usage = "eqdisc paper [EXPERIMENT...] [--out DIR] [key=value ...]"
    parser.add_argument(
        "words", nargs="*", metavar="EXPERIMENT", help="such as figure_2 or example_4_1; by default all"
    )
    app.describe(parser, sweeps=False)
    parser.epilog = "key=value:\n  seed=1  figure_2.bases=10  (--cfg job lists all)"


def run(arguments: argparse.Namespace) -> None:
    names, overrides = app.divide(arguments.words)
    app.launch("paper", arguments, overrides, {"experiments": names} if names else {}, _redo)


def _redo(settings: app.Settings, folder: Path) -> None:
    check_known("", settings, ("experiments", "seed", *EXPERIMENTS))
    check_whole("seed", settings["seed"], 0, 2**63 - 1)
    check_list("experiments", names := settings["experiments"] or list(EXPERIMENTS), "[figure_2]")
    for name in names:
        if name not in EXPERIMENTS:
            raise unknown("experiment", name, EXPERIMENTS)
        check_mapping(name, settings.get(name, {}), f"{name}.<option>=...")
        for option, value in settings.get(name, {}).items():
            default = getattr(inspect.signature(EXPERIMENTS[name]).parameters.get(option), "default", value)
            if type(value) is not type(default) and (type(value), type(default)) != (int, float):
                raise InputError(f"{name}.{option}={value!r} cannot be used. Give a value like {default!r}.")
    found = {}
    with claimed(folder):
        for name in names:
            found[name] = call(EXPERIMENTS[name], name, settings.get(name, {}), out=folder, seed=settings["seed"])
            print(f"{name}:", ", ".join(f"{key} {value:.6g}" for key, value in found[name].items()), flush=True)
        write_whole(folder, {SUMMARY: json.dumps(plain(found), indent=1).encode()})
    print(f"The figures, and these numbers in {SUMMARY}, are in {folder}")
