"""One fit, from its settings."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from eqdisc.cli import build
from eqdisc.cli.app import Settings
from eqdisc.folders import CHECKPOINT, REPORT, check_unused, leads, write_whole

if TYPE_CHECKING:
    from eqdisc.result.result import Result

_CONFIG = "config.yaml"


def prepared(settings: Settings, folder: Path, *, tell: bool) -> Callable[[], "Result"]:
    """The fit, ready to be called. Its input is checked first, before the seconds that Lightning takes to import."""
    check_unused(folder, _CONFIG)
    known = build.observations(settings)
    if tell:
        print(known["data"], *known["data"].notes, sep="\n", file=sys.stderr)
    arguments = known | build.method(settings)

    from eqdisc.fitting import fit

    def work() -> "Result":
        result = fit(**arguments, out=folder, progress=tell)
        if leads():
            write_whole(folder, {_CONFIG: yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode()})
        return result

    return work


def shown(settings: Settings, folder: Path) -> None:
    """Fit, and tell the terminal."""
    from eqdisc.cli.warming import compiling_ahead
    from eqdisc.compiled import announced

    try:
        with compiling_ahead(), announced():
            result = prepared(settings, folder, tell=leads())()
    except KeyboardInterrupt as stop:
        if (folder / CHECKPOINT).exists():
            stop.add_note(f"To resume, repeat the command with --out {shlex.quote(str(folder))}")
        raise
    if leads():
        from eqdisc.report.terminal import show

        show(result, folder / REPORT)
