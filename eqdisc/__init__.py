"""Differential equations from trajectories, with evidence of how far to trust them."""

# Imported on first use: torch and Lightning take seconds, and `eqdisc --help` needs neither.
lazy from eqdisc import theory
lazy from eqdisc.data.reading import read
lazy from eqdisc.data.trajectories import Trajectories
lazy from eqdisc.distance.exact import hausdorff
lazy from eqdisc.distance.soft import soft_hausdorff
lazy from eqdisc.distillation import distil
lazy from eqdisc.errors import FitError, InputError
lazy from eqdisc.exchange.petab import read_petab
lazy from eqdisc.fitting import fit
lazy from eqdisc.models.formula import Formula
lazy from eqdisc.models.linear import Linear
lazy from eqdisc.models.module import Network
lazy from eqdisc.models.network import ReluMLP
lazy from eqdisc.models.sindy import Sindy
lazy from eqdisc.modules import FieldModule, TrajectoryData
lazy from eqdisc.result import Result, load
lazy from eqdisc.theory.certificate import certify
lazy from eqdisc.train.adam import Adam
lazy from eqdisc.train.shooting import Shooting

__version__ = "0.1.0"
__all__ = [
    "Adam",
    "FieldModule",
    "FitError",
    "Formula",
    "InputError",
    "Linear",
    "Network",
    "ReluMLP",
    "Result",
    "Shooting",
    "Sindy",
    "Trajectories",
    "TrajectoryData",
    "certify",
    "distil",
    "fit",
    "hausdorff",
    "load",
    "read",
    "read_petab",
    "soft_hausdorff",
    "theory",
]
