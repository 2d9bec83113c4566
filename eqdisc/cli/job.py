"""One fit, from its settings."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from eqdisc.cli import build
from eqdisc.cli.app import Settings
from eqdisc.cli.arguments import number_or_name, shell_word
from eqdisc.folders import CHECKPOINT, CONFIG, REPORT, check_unused, leads
lazy from eqdisc.cli.warming import compiling_ahead
lazy from eqdisc.compiled import announced
lazy from eqdisc.fitted.forecast import Forecast
lazy from eqdisc.fitting import fit
lazy from eqdisc.report.page import flattened
lazy from eqdisc.report.terminal import show
lazy from eqdisc.result import Result


def prepared(
    settings: Settings, folder: Path, *, tell: bool, overrides: Sequence[str] = ()
) -> Callable[[], tuple[Result, Forecast | None]]:
    """The fit, ready to be called. Its input is checked first, before the seconds that Lightning takes to import."""
    check_unused(folder, CONFIG)
    known = build.observations(settings)
    if tell:
        print(known["data"], *known["data"].notes, sep="\n", file=sys.stderr)
    arguments = known | build.method(settings) | {name: known[name] for name in known.keys() & {"model"}}

    config = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    # A choice such as model=sindy leaves no trace of its name in the settings.
    chosen = {key.lstrip("+"): number_or_name(value) for key, _, value in (entry.partition("=") for entry in overrides)}
    simulated = (
        {} if settings["data"]["files"] else {group: settings.get(group) for group in ("system", "starts", "noise")}
    )
    columns = dict(flattened(simulated))
    other = build.validation(settings, known["data"])

    def work() -> tuple[Result, Forecast | None]:
        forecast = None

        def validate(result: Result) -> Forecast | None:
            nonlocal forecast
            forecast = None if other is None else result.forecast(other, warmup=settings["warmup"])
            return forecast

        result = fit(
            **arguments, out=folder, attachments={CONFIG: config}, hyperparameters=columns | chosen, progress=tell,
            validation=validate,
        )  # fmt: skip
        return result, forecast

    return work


def shown(settings: Settings, folder: Path) -> None:
    """Fit, and tell the terminal."""
    tell = not isinstance(settings.get("trainer"), dict) or leads(settings["trainer"])
    try:
        with compiling_ahead(), announced():
            result, forecast = prepared(settings, folder, tell=tell)()
    except KeyboardInterrupt as stop:
        if (folder / CHECKPOINT).exists():
            stop.add_note(f"To resume, repeat the command with --out {shell_word(folder)}")
        raise
    if tell:
        show(result, folder / REPORT)
        print(f"\n{forecast}\n" if forecast else "", end="")
