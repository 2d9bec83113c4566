"""Differential equations from trajectories, with evidence of how far to trust them."""

from importlib import import_module
from typing import Any

# Imported on first use: torch and Lightning take seconds, and `eqdisc --help` needs neither.
_HOMES = {
    "FitError": "errors",
    "InputError": "errors",
    "Trajectories": "data.trajectories",
    "read": "data.reading",
    "fit": "fitting",
    "Sindy": "fields.sindy",
    "Linear": "fields.linear",
    "Formula": "fields.formula",
    "Shooting": "train.schedule",
    "Adam": "train.adam",
    "Result": "result.result",
    "load": "result.storage",
    "hausdorff": "distance.exact",
    "theory": "theory",
    "certify": "theory.certificate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eqdisc' has no attribute {name!r}")
    module = import_module(f"eqdisc.{_HOMES[name]}")
    return module if _HOMES[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
