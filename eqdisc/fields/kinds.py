"""Fields as plain data and back. The table of kinds is closed, so restoring a field can run no other code."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from eqdisc.data.trajectories import Array
from eqdisc.fields.field import Field
from eqdisc.fields.linear import LinearField
from eqdisc.fields.network import NetworkField
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.torch_field import DeepField, TorchField

FIELDS: dict[str, type[Field]] = {
    kind.kind: kind for kind in (SymbolicField, LinearField, NetworkField, DeepField, TorchField)
}


def describe(field: Field) -> dict[str, Any]:
    """Everything about a field but its parameters. What format 1 lacks is left out where it is empty."""
    signature = {name: value for name, value in asdict(field.signature).items() if value or name == "inputs"}
    return {"kind": field.kind, "signature": signature, **field.describe()}


def restore(
    description: Mapping[str, Any], parameters: Array, kind: type[Field] | None = None, module: Any = None
) -> Field:
    """The field that was described, as the given `kind` or else the one that the description names.

    Args:
        module: For the weights of a user's torch module, one of the same shape.
    """
    saved: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in description["signature"].items()}
    if (kind := kind or FIELDS[description["kind"]]) is TorchField:
        return TorchField.restore(Signature(**saved), description, parameters, module)
    return kind.restore(Signature(**saved), description, parameters)
