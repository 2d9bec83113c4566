"""`eqdisc fit`."""

import argparse
from pathlib import Path

from eqdisc.cli import app, flags, train
from eqdisc.errors import InputError
lazy from eqdisc.data.tables.formats import check_file


def describe(parser: argparse.ArgumentParser) -> None:
    parser.usage = "eqdisc fit FILE... [--inputs A,B] [--out DIR] [options] [key=value ...]"
    parser.add_argument(
        "words", nargs="*", metavar="FILE", help="tables, each of which adds its runs; or a PEtab problem"
    )
    parser.add_argument("--validate", action="append", metavar="FILE", help="another record, to forecast after the fit")
    flags.describe_warmup(parser)
    flags.describe_reading(parser)
    train.describe_fitting(parser, ["model", "training"])


def run(arguments: argparse.Namespace) -> None:
    files, overrides = app.divide(arguments.words)
    if not (files or arguments.cfg or arguments.config_name or any("data.files" in entry for entry in overrides)):
        raise InputError("There is no file to fit. Name at least one: eqdisc fit runs.csv")
    for file in [*files, *(arguments.validate or ())]:
        check_file(Path(file))
    data = {"files": files} if files else {}
    validation = {"validate": arguments.validate, "warmup": arguments.warmup}
    train.launch("fit", arguments, overrides, {"data": data | flags.reading(arguments), **flags.given(validation)})
