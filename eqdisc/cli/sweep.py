"""Sweeps. A job that fails leaves a record, not an exception, so the others go on and all are compared at the end."""

import gc
import json
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from omegaconf import OmegaConf
from threadpoolctl import threadpool_limits

from eqdisc.cli.app import Settings
from eqdisc.cli.arguments import shell_word
from eqdisc.errors import EqdiscError, FitError, InputError
from eqdisc.folders import RECORD, is_finished, write_whole
lazy from eqdisc.cli.comparison import compare
lazy from eqdisc.cli.job import prepared

_begun: list[Path] = []  # Hydra tells a sweep's folder to its callbacks alone


class Sweep(Callback):
    """Notes the sweep's folder. One that was used before must have been used by the same command."""

    def on_multirun_start(self, config: Any, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        earlier = folder / "multirun.yaml"
        if earlier.exists() and _asked(yaml.safe_load(earlier.read_bytes())) != _asked(OmegaConf.to_container(config)):
            # Hydra turns any lesser exception of a callback into a warning.
            raise _Refusal(f"{folder} holds another sweep. Repeat its command to finish it, or choose another folder.")
        _begun.append(folder)


class _Refusal(BaseException):
    pass


def _asked(config: Any) -> tuple[Any, ...]:
    options = {name: value for name, value in config.items() if name not in ("hydra", "out")}
    return options, _varying(config["hydra"]["overrides"]["task"])


def _varying(overrides: list[str]) -> list[str]:
    return [override for override in overrides if not override.startswith(("out=", "+flags="))]


def job(settings: Settings, folder: Path, overrides: list[str]) -> None:
    """Fit, unless an earlier attempt at the sweep has, and keep a record of how that went."""

    def record(**outcome: Any) -> None:
        write_whole(folder, {RECORD: json.dumps({"overrides": _varying(overrides), **outcome}, indent=1).encode()})

    if is_finished(folder):
        print(f"{folder.name}: kept from the earlier attempt", file=sys.stderr)
        return
    record(error="It was stopped before its end.")
    try:
        if (settings["trainer"]["devices"], settings["trainer"]["num_nodes"]) != (1, 1):
            raise InputError("A sweep gives each job one device. Leave out trainer.devices, or run the fit alone.")
        work = prepared(settings, folder, tell=False, overrides=_varying(overrides))
        began = time.perf_counter()
        with threadpool_limits(1):  # the other cores have other jobs
            outcome = work()[0].verdict
        record(seconds=time.perf_counter() - began)
    except EqdiscError as error:
        record(error=(outcome := str(error)))
    except Exception as error:
        record(error=(outcome := f"{type(error).__name__}: {error}"), traceback=traceback.format_exc())
    print(f"{folder.name}: {outcome}", file=sys.stderr)
    gc.collect()  # Lightning's trainer holds the fit's arrays in a cycle, and this process may take many more jobs


@contextmanager
def summarised() -> Iterator[None]:
    """If a sweep runs within, end it with its table and its plot."""
    _begun.clear()
    trouble = ""
    try:
        yield
    except _Refusal as refusal:
        raise InputError(str(refusal)) from None
    except KeyboardInterrupt as stop:
        for folder in _begun:
            stop.add_note(_again(folder))
        raise
    except RuntimeError as error:  # how joblib and submitit say that a job's process died
        if not _begun:
            raise
        trouble = f"The launcher stopped: {str(error).strip().splitlines()[0].rstrip('.')}."
    for folder in _begun:
        if failed := compare(folder):
            name, reason = next(iter(failed.items()))
            trouble += f" {len(failed)} job(s) have no result. The first is {name}: {reason}"
        if trouble:
            raise FitError(f"{trouble.strip()} {_again(folder)}")


def _again(folder: Path) -> str:
    return f"To take up what is unfinished, repeat the command with --out {shell_word(folder)}"
