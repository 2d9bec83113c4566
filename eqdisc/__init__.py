"""Differential equations from trajectories, with evidence of how far to trust them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eqdisc import theory as theory
    from eqdisc.data.reading import read as read
    from eqdisc.data.trajectories import Trajectories as Trajectories
    from eqdisc.distance.exact import hausdorff as hausdorff
    from eqdisc.distance.soft import soft_hausdorff as soft_hausdorff
    from eqdisc.distillation import distil as distil
    from eqdisc.errors import FitError as FitError
    from eqdisc.errors import InputError as InputError
    from eqdisc.fitting import fit as fit
    from eqdisc.models.formula import Formula as Formula
    from eqdisc.models.linear import Linear as Linear
    from eqdisc.models.module import Network as Network
    from eqdisc.models.network import ReluMLP as ReluMLP
    from eqdisc.models.sindy import Sindy as Sindy
    from eqdisc.modules import FieldModule as FieldModule
    from eqdisc.modules import TrajectoryData as TrajectoryData
    from eqdisc.result import Result as Result
    from eqdisc.result import load as load
    from eqdisc.theory.certificate import certify as certify
    from eqdisc.train.adam import Adam as Adam
    from eqdisc.train.shooting import Shooting as Shooting

__version__ = "0.1.0"

# Imported on first use: torch and Lightning take seconds, and `eqdisc --help` needs neither.
_HOMES = {
    "FitError": "errors",
    "InputError": "errors",
    "Trajectories": "data.trajectories",
    "read": "data.reading",
    "fit": "fitting",
    "distil": "distillation",
    "Sindy": "models.sindy",
    "ReluMLP": "models.network",
    "Linear": "models.linear",
    "Network": "models.module",
    "FieldModule": "modules",
    "TrajectoryData": "modules",
    "soft_hausdorff": "distance.soft",
    "Formula": "models.formula",
    "Shooting": "train.shooting",
    "Adam": "train.adam",
    "Result": "result",
    "load": "result",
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
