"""Hydra, from a command line to each job's settings as plain data. No DictConfig goes further than this."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any
lazy from unittest.mock import patch

lazy import hydra
lazy from hydra import errors
lazy from hydra.core.config_store import ConfigStore
lazy from hydra.core.hydra_config import HydraConfig
lazy from hydra.types import RunMode
lazy from omegaconf import OmegaConf
lazy from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException
lazy from yaml import YAMLError

from eqdisc.cli.arguments import unknown
from eqdisc.errors import InputError

_PACKAGE = Path(__file__).resolve().parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

Settings = dict[str, Any]
Task = Callable[[Settings, Path], None]

_OVERRIDE = re.compile(r"\+{0,2}[\w./@-]+=.*", re.DOTALL)


def describe(parser: argparse.ArgumentParser, *, sweeps: bool) -> None:
    parser.add_argument("--out", metavar="DIR", help="the folder to write; by default a new one under outputs/")
    if sweeps:
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep over each key=a,b,c")
    group = parser.add_argument_group("Hydra")
    group.add_argument("--cfg", choices=("job", "hydra", "all"), help="print the options instead of running")
    group.add_argument("--config-dir", metavar="DIR", help="a folder of your own configs")
    group.add_argument("--config-name", metavar="NAME", help="the config to begin from")


def choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def divide(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Names, and key=value overrides. A file whose name looks like an override is a name."""
    is_override = [bool(_OVERRIDE.fullmatch(word)) and not os.path.isfile(word) for word in words]  # noqa: PTH113
    names = [word for word, override in zip(words, is_override, strict=True) if not override]
    return names, [word for word in words if word not in names]


def launch(
    config: str,
    arguments: argparse.Namespace,
    overrides: Sequence[str],
    given: Mapping[str, Any],
    task: Task,
    *,
    in_sweep: Callable[[Settings, Path, list[str]], None] | None = None,
) -> None:
    """Compose `config`, and carry out `task` with its settings and its folder.

    Args:
        given: Settings from flags. Their text reaches the task as it is.
        in_sweep: What takes the task's place for a job of a sweep. It is also given that job's overrides.
    """
    single: list[tuple[Settings, Path]] = []

    def job(composed: Any) -> None:
        # A sweep pickles this function with the global names that it uses, and a lazy import cannot be pickled.
        _take_job(composed, in_sweep, single)

    given = {**given, "out": arguments.out} if arguments.out else given
    ConfigStore.instance().store("given", OmegaConf.create(_literal(given)), group="flags", package="_global_")
    argv = [f"--config-name={arguments.config_name or config}"]
    passed = {"--cfg": arguments.cfg, "--config-dir": arguments.config_dir}
    argv += [f"{flag}={value}" for flag, value in passed.items() if value]
    argv += ["--multirun"] * bool(in_sweep and arguments.multirun)
    try:
        with _as_hydra_expects([*argv, *overrides, "+flags=given"]), _in_one_line():
            hydra.main(str(CONF), version_base="1.3")(job)()
        for composed, folder in single:
            task(_settings(composed), folder)
    finally:
        for _, folder in single * (not arguments.out):
            with suppress(OSError):  # Hydra made it, and it is empty only if nothing was run
                folder.rmdir()


def _take_job(
    composed: Any, in_sweep: Callable[[Settings, Path, list[str]], None] | None, single: list[tuple[Settings, Path]]
) -> None:
    about = HydraConfig.get()
    if about.mode == RunMode.MULTIRUN and in_sweep:
        with chdir(about.runtime.cwd):  # paths are relative to where the command was typed
            in_sweep(_settings(composed), Path(about.runtime.output_dir), list(about.overrides.task))
    else:  # carried out by the caller, where Hydra adds nothing to an error and Lightning sees the true sys.argv
        single.append((composed, Path(about.run.dir)))


def _settings(composed: Any) -> Settings:
    with _in_one_line():
        settings: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    settings.pop("out", None)
    return settings


def _literal(value: Any) -> Any:
    """`value` with its text escaped, so that OmegaConf finds no ${...} to look up."""
    if isinstance(value, Mapping):
        return {key: _literal(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_literal(entry) for entry in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


@contextmanager
def _as_hydra_expects(argv: list[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and prints tracebacks unless it is told to raise."""
    with patch.dict(os.environ, HYDRA_FULL_ERROR="1"), patch.object(sys, "argv", [sys.argv[0], *argv]):
        yield


@contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors.OverrideParseException as error:
        raise InputError(
            f"{error.override!r} cannot be read as key=value. Put text in inner quotes, as in \"key='a (b)'\", "
            "or use a flag from --help."
        ) from error
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} has no value. Add {error.full_key}=... to the command.") from error
    except errors.MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if error.options:
            raise unknown(group, name, error.options) from error
        if "submitit" in name:
            raise InputError("This launcher needs submitit. Run: pip install hydra-submitit-launcher") from error
        raise InputError(f"There is no config {error.missing_cfg_file}. Check the name, and --config-dir.") from error
    except (errors.HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        cause, first = error.__cause__, str(error).splitlines()[0].rstrip(".")
        if isinstance(cause, ConfigAttributeError) and cause.full_key:
            if not cause.parent_node:
                raise InputError(
                    f"{cause.full_key} is a new entry. Write it with a plus: +{cause.full_key}="
                ) from error
            raise _no_option(cause.full_key, cause.key, OmegaConf.to_container(cause.parent_node)) from error
        if first.startswith("Config group override"):
            remedy = "Name a choice, as in noise=gaussian, or set an option within it, as in noise.level=0.1."
            raise InputError(f"A group such as noise or starts was given a value. {remedy}") from error
        if first.startswith("Ambiguous value"):
            raise InputError(f"{first}. Add -m to sweep over the values, or write a list as [a,b].") from error
        raise InputError(f"{first}. See --help, and --cfg job for the options.") from error


def _no_option(typed: str, key: str, siblings: Any) -> InputError:
    """Hydra's own advice is to add the key with a plus, after which nothing would read it."""
    path = typed.removesuffix(key)
    # Messages and docs name options as Python does: `order=2`, `time=`.
    nested = [
        f"--{key.replace('_', '-')}" if group == "data" and key != "files" else f"{path}{group}.{key}"
        for group, options in siblings.items()
        if isinstance(options, dict) and key in options and group != "hydra"
    ]
    if nested:
        return InputError(f"There is no option {typed}. Did you mean {' or '.join(nested)}?")
    return unknown("option", typed, [f"{path}{name}" for name in siblings if name not in ("_target_", "hydra", "kind")])
