"""Fields as plain data and back. The table of kinds is closed, so restoring a field can run no other code."""

from collections.abc import Mapping
from dataclasses import asdict
from importlib import import_module
from typing import Any

from eqdisc.data.trajectories import Array
from eqdisc.fields.base import Field, Signature

_KINDS = {"symbolic": "symbolic.SymbolicField", "linear": "linear.LinearField", "network": "network_field.NetworkField"}


def describe(field: Field) -> dict[str, Any]:
    """Everything about a field but its parameters."""
    return {"kind": field.kind, "signature": asdict(field.signature), **field.describe()}


def restore(description: Mapping[str, Any], parameters: Array) -> Field:
    module, name = _KINDS[description["kind"]].split(".")
    saved: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in description["signature"].items()}
    signature = Signature(**saved)
    return getattr(import_module(f"eqdisc.fields.{module}"), name).restore(signature, description, parameters)
