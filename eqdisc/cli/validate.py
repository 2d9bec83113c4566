"""`eqdisc validate`."""

import argparse
from pathlib import Path
from typing import Any

lazy import yaml

from eqdisc.cli import flags
from eqdisc.cli.arguments import check_new
from eqdisc.folders import CONFIG, VALIDATION, write_whole
lazy from eqdisc.cli import build
lazy from eqdisc.data.reading import read
lazy from eqdisc.report.page import page
lazy from eqdisc.result import Result, load


def describe(parser: argparse.ArgumentParser) -> None:
    parser.usage = "eqdisc validate RUN FILE... [--warmup N] [--out FILE] [options]"
    parser.add_argument("folder", type=Path, metavar="RUN", help="the folder of a finished run")
    parser.add_argument("files", nargs="+", metavar="FILE", help="other records with the same columns")
    flags.describe_warmup(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"a new file for the report (RUN/{VALIDATION})")
    flags.describe_reading(parser)


def run(arguments: argparse.Namespace) -> None:
    check_new(arguments.out)
    result = load(arguments.folder)
    options = _as_fitted(arguments.folder, result) | flags.reading(arguments)
    forecast = result.forecast(build.call(read, "data", options, source=arguments.files), warmup=arguments.warmup)
    print(forecast)
    report = arguments.out or arguments.folder / VALIDATION
    write_whole(report.parent, {report.name: page(result, forecast).encode(errors="replace")})
    print(f"Report: {report}")


def _as_fitted(folder: Path, result: Result) -> dict[str, Any]:
    """The options of `read` that give the columns the names and roles that they had in the fit."""
    data = result.data
    inputs = [name for name in data.input_names if name not in data.doses and result.reads(name)]
    options = {"inputs": inputs, "doses": list(data.doses), "time_unit": data.time_unit or None}
    if (folder / CONFIG).exists():
        stated = yaml.safe_load((folder / CONFIG).read_bytes())["data"]
        options |= {
            name: value for name, value in stated.items() if value is not None and name not in ("files", "window")
        }
    return options
