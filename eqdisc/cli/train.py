"""`eqdisc train`."""

import argparse
from collections.abc import Sequence
from typing import Any

from eqdisc.cli import app, flags
from eqdisc.errors import InputError
lazy from eqdisc.cli import job, sweep

_RECIPE = [f"training/{part}" for part in ("optimizer", "scheduler", "solver", "gradient", "window")]


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="key=value", help="options, such as model=sindy seed=1")
    describe_fitting(parser, ["model", "training", "system", "starts", "noise"])


def run(arguments: argparse.Namespace) -> None:
    names, overrides = app.divide(arguments.words)
    if names:
        raise InputError(f"{names[0]!r} is not of the form key=value. To fit a file, use `eqdisc fit`.")
    launch("train", arguments, overrides, {})


def describe_fitting(parser: argparse.ArgumentParser, groups: Sequence[str]) -> None:
    app.describe(parser, sweeps=True)
    flags.describe_model(parser)
    lines = [f"  {group}={'|'.join(app.choices(group))}" for group in (*groups, *_RECIPE, "hydra/launcher")]
    lines += ["  model.order=2  model.degree=3  seed=1  weighted=false  lipschitz=2  (--cfg job lists all)"]
    parser.epilog = "\n".join(["key=value:", *lines])


def launch(config: str, arguments: argparse.Namespace, overrides: Sequence[str], given: dict[str, Any]) -> None:
    implied, model = flags.model(arguments)
    chosen = {override.partition("=")[0] for override in overrides}
    implied = [override for override in implied if override.partition("=")[0] not in chosen]
    with sweep.summarised():
        app.launch(config, arguments, [*implied, *overrides], given | {"model": model}, job.shown, in_sweep=sweep.job)
