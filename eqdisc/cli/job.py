"""One fit, from its settings."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from eqdisc.cli import build
from eqdisc.cli.app import Settings
from eqdisc.cli.arguments import number_or_name, shell_word
from eqdisc.folders import CHECKPOINT, CONFIG, METRICS, REPORT, check_unused, leads, write_whole
lazy from eqdisc.cli.warming import compiling_ahead
lazy from eqdisc.compiled import announced
lazy from eqdisc.fitted.forecast import Forecast
lazy from eqdisc.fitted.storage import plain
lazy from eqdisc.fitting import fit
lazy from eqdisc.report.page import flattened, page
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
        result = fit(
            **arguments, out=folder, attachments={CONFIG: config}, hyperparameters=columns | chosen, progress=tell
        )
        if other is None or not leads(settings["trainer"]):
            return result, None
        forecast = result.forecast(other, warmup=settings["warmup"])
        metrics = json.loads((folder / METRICS).read_bytes())
        metrics |= plain({f"validation/{name}": error for name, error in forecast.error.items()})
        texts = {REPORT: page(result, forecast), METRICS: json.dumps(metrics, indent=1)}
        write_whole(folder, {name: text.encode(errors="replace") for name, text in texts.items()})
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
