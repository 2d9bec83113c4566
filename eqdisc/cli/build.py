"""From a job's settings to the arguments of `fit`."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import yaml
lazy import torch
lazy from torch import nn
lazy from torch.optim import Optimizer, lr_scheduler

from eqdisc import options
from eqdisc.cli.app import CONF, Settings, choices
from eqdisc.cli.arguments import unknown
from eqdisc.data import starts
from eqdisc.data.reading import read
from eqdisc.data.trajectories import MAX_VALUES, Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.fields.base import Model
from eqdisc.models.module import Network
from eqdisc.solve.systems import NOISE_KINDS, observe
lazy from eqdisc.exchange.petab import read_petab
lazy from eqdisc.train.state import Recipe

_PASSED = ("seed", "lipschitz", "offset", "noise_bound", "curvature", "max_time", "trainer")
_GROUPS = ("data", "model", "training", "system", "starts", "noise")
# Each initial-value set, and how much finer a copy of it has to be to stand for the region that it samples.
_STARTS: dict[str, tuple[Callable[..., Array], dict[str, int]]] = {
    "grid": (starts.grid, {"steps": 2}),
    "polar": (starts.polar, {"rings": 4, "angles": 4}),
    "sobol": (starts.sobol, {"count": 16}),
    "points": (starts.points, {}),
}


def observations(settings: Settings) -> dict[str, Any]:
    """`data`; and for a built-in system, what is known of the truth."""
    check_known("", settings, (*_PASSED, *_GROUPS, "weighted", "validate", "warmup"))
    for group in ("data", "trainer"):
        options.check_mapping(group, settings[group], f"{group}.<option>=...")
    reading = dict(settings["data"])
    files = reading.pop("files")
    if problems := [file for file in map(str, np.atleast_1d(files or [])) if file.lower().endswith((".yaml", ".yml"))]:
        _check_alone(settings, problems[0])
        return dict(zip(("data", "model"), read_petab(problems[0]), strict=True))
    if files or "system" not in settings:
        return {"data": call(read, "data", reading, source=[str(file) for file in np.atleast_1d(files or [])])}
    for name, value in reading.items():
        if name != "states" and value not in (None, "auto", "hold"):
            raise InputError(f"data.{name} is for files, not for a built-in system. Leave it out, or set data.files.")

    system, noise = settings["system"], settings["noise"]
    check_known("noise.", noise, ("kind", "level"))
    options.check_among("noise.kind", [noise["kind"]], NOISE_KINDS, "a kind of noise")
    options.check_mapping("system.equations", system["equations"], "{x: '-x'}")
    options.check_number("system.until", system["until"], 0)
    options.check_whole("system.samples", system["samples"], 2, MAX_VALUES)
    options.check_whole("seed", settings["seed"], 0, 2**63 - 1)
    truth, t = system["equations"], np.linspace(0, system["until"], system["samples"])
    x0, region = _starts(settings["starts"], len(truth))
    data = observe(truth, x0, t, noise=noise["level"], noise_kind=noise["kind"], seed=settings["seed"])
    if reading["states"]:
        return {"data": data.select(reading["states"])}
    bound = {} if noise["kind"] == "gaussian" else {"noise_bound": noise["level"]}
    return {"data": data, "truth": truth, "region": region, **bound}


def _check_alone(settings: Settings, problem: str) -> None:
    """A PEtab problem states its own data and model."""
    usual = yaml.safe_load((CONF / "model/sindy.yaml").read_bytes())
    others = [name for name, value in settings["data"].items() if value not in (None, "auto", [problem], problem)]
    if others or settings["validate"] or settings["model"] != usual or not settings["weighted"]:
        raise InputError(
            f"{problem} states its own data, model and noise. Give no other file, and no option for those."
        )


def validation(settings: Settings, data: Trajectories) -> Trajectories | None:
    """The records to forecast after a fit to `data`, if any."""
    if not (files := settings["validate"]):
        return None
    reading = settings["data"] | {"files": None, "window": None, "time_unit": data.time_unit or None}
    other = call(read, "data", reading, source=[str(file) for file in np.atleast_1d(files)])
    if not set(other.names) & set(data.names):
        raise InputError(f"The file to validate on has none of the fitted columns: {', '.join(data.names)}.")
    options.check_whole("warmup", settings["warmup"] or 0, 0, max(map(len, other.t)) - 1)
    return other


def method(settings: Settings) -> dict[str, Any]:
    """The other arguments of `fit`. The model comes first, since its mistakes can be found without torch."""
    options.check_whole("seed", settings["seed"], 0, 2**63 - 1)
    options.check_flag("weighted", settings["weighted"])
    model = _instance("model", settings["model"], Model, settings["seed"])

    return {
        "model": model,
        "training": _instance("training", settings["training"], Recipe, settings["seed"]),
        "noise": "auto" if settings["weighted"] else "equal",
        **{name: settings[name] for name in _PASSED if settings[name] is not None},
    }


def call(function: Callable[..., Any], group: str, given: Mapping[str, Any], **fixed: Any) -> Any:
    """`function` with the options of a config `group`, where null stands for the default."""
    parameters = inspect.signature(function).parameters
    given = {name: value for name, value in given.items() if value is not None}
    check_known(f"{group}.", given, [name for name in parameters if name not in fixed])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in {*given, *fixed}:
            raise InputError(f"{group}.{name} has no value. Give it as key=value, or by its flag in --help.")
    return function(**given, **fixed)


def check_known(prefix: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise unknown("option", f"{prefix}{name}", (prefix + option for option in known))


def _instance(group: str, config: Any, base: type, seed: int) -> Any:
    """A `base`, from the group's own `_target_`. Hydra's `instantiate` would also follow a column so named."""
    kind, given = _target(group, config)
    if base is Model and not issubclass(kind, Model) and _is_module(kind):
        order = {} if "order" in inspect.signature(kind).parameters else {"order": given.pop("order", 1)}
        return Network(_module(group, {**given, "_target_": config["_target_"]}, seed), **order)
    if not issubclass(kind, base):
        raise InputError(f"{group}._target_ is not a {base.__name__}. Name a subclass of it.")
    if given.get("remainder") in choices("model"):
        given["remainder"] = yaml.safe_load((CONF / "model" / f"{given['remainder']}.yaml").read_bytes())
    if given.get("remainder") is not None:
        given["remainder"] = _instance(f"{group}.remainder", given["remainder"], base, seed)
    if kind is Network:
        given["module"] = _module(f"{group}.module", given.get("module"), seed)
    for name in ("optimizer", "scheduler"):
        if given.get(name) is not None:
            given[name] = _factory(f"{group}.{name}", given[name])
    return call(kind, group, given)


def _target(group: str, config: Any) -> tuple[type, dict[str, Any]]:
    """The class that a config names, and its other entries."""
    if not isinstance(config, Mapping) or "_target_" not in config:
        raise InputError(
            f"{group}={config!r} cannot be used. Choose one from --help, as in {group.replace('.', '/')}=..."
        )
    try:
        kind = resolve_name(str(config["_target_"]))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{group}._target_ cannot be imported: {error}. Check the name, and PYTHONPATH.") from error
    return kind if isinstance(kind, type) else object, {
        name: value for name, value in config.items() if name != "_target_"
    }


def _is_module(kind: type) -> bool:
    return issubclass(kind, nn.Module)


def _module(group: str, config: Any, seed: int) -> Any:
    """A torch module, whose arguments may be modules too. Its first weights follow the `seed`."""

    def built(group: str, value: Any) -> Any:
        if isinstance(value, list):
            return [built(group, entry) for entry in value]
        if not (isinstance(value, Mapping) and "_target_" in value):
            return value
        kind, given = _target(group, value)
        if not _is_module(kind):
            raise InputError(f"{group}._target_ is not a torch module. Name a subclass of torch.nn.Module.")
        given = {name: built(f"{group}.{name}", entry) for name, entry in given.items()}
        try:
            return kind(*given.pop("_args_", ()), **given)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{group} cannot be built: {error}. Check its options.") from error

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return built(group, config)


def _factory(group: str, config: Any) -> Callable[..., Any]:
    """An optimiser's or a scheduler's class with its options, waiting for what it is to work on."""
    kind, given = _target(group, config)
    if not issubclass(kind, Optimizer | lr_scheduler.LRScheduler):
        raise InputError(f"{group}._target_ is neither an optimiser nor a scheduler of torch's kind.")
    given = {name: value for name, value in given.items() if value is not None and name != "_partial_"}
    check_known(f"{group}.", given, inspect.signature(kind).parameters)
    return partial(kind, **given)


def _starts(config: Mapping[str, Any], dim: int) -> tuple[Array, Array | None]:
    """The starts, and points that fill their region; None stands for the region that the data cover."""
    given = dict(config)
    kind = given.pop("kind")
    options.check_among("starts.kind", [kind], _STARTS, "an initial-value set")
    options.check_whole("starts.seed", given.get("seed", 0), 0, 2**63 - 1)
    function, finer = _STARTS[kind]
    fixed = {"dim": dim} if "dim" in inspect.signature(function).parameters else {}
    x0 = call(function, "starts", given, **fixed)
    denser = given | {name: given[name] * k for name, k in finer.items()}
    try:
        return x0, call(function, "starts", denser, **fixed) if finer else None
    except InputError:  # too many points
        return x0, None
