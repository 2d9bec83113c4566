"""The `State` of training as tensors and built-in types, which load without running any code."""

import io
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection

from eqdisc.data.mesh import Mesh
from eqdisc.estimate.fit import Fit
from eqdisc.estimate.problem import Estimate, Problem
from eqdisc.expressions.tree import Expr
from eqdisc.fields import kinds
from eqdisc.fields.field import Field
from eqdisc.fields.symbolic import Constant, SymbolicField
from eqdisc.fields.terms import Term
from eqdisc.measurement.noise import Noise
from eqdisc.search.score import Alternative, Candidate
from eqdisc.train.state import State
from eqdisc.train.task import Task


def encoded(saved: dict[str, Any]) -> torch.Tensor:
    """Numbers, arrays and built-in types as one tensor of bytes, which a `state_dict` can hold."""
    buffer = io.BytesIO()
    torch.save(
        apply_to_collection(apply_to_collection(saved, np.generic, np.generic.item), np.ndarray, torch.tensor), buffer
    )
    return torch.frombuffer(bytearray(buffer.getbuffer()), dtype=torch.uint8)


def decoded(data: torch.Tensor) -> dict[str, Any]:
    saved = torch.load(io.BytesIO(data.cpu().numpy().tobytes()), map_location="cpu", weights_only=True)
    return apply_to_collection(saved, torch.Tensor, lambda tensor: tensor.detach().numpy())


def pack(state: State) -> dict[str, Any]:
    return vars(state) | {
        "candidates": [
            _packed(c.fit.estimate)
            | {
                "support": c.support,
                "guess": c.guess,
                "composed": c.composed,
                "free": c.fit.free,
                "converged": c.fit.converged,
            }
            | {"added": [_packed_term(term) for term in c.library.added] if c.library else []}
            for c in state.candidates
        ],
        "network": state.network and _packed(state.network),
        "fields": {name: packed_field(field) for name, field in state.fields.items()},
        "alternatives": [[a.source.describe(), a.source.parameters, a.score, a.misfit] for a in state.alternatives],
        "memo": {name: getattr(entry, "state_dict", lambda entry=entry: entry)() for name, entry in state.memo.items()},
    }


def unpack(task: Task, saved: dict[str, Any]) -> State:
    task = task.structured(saved["structure"])

    def candidate(entry: dict[str, Any]) -> Candidate:
        fit, library = Fit(*_unpacked(task, entry), free=entry["free"]), task.excerpt.library(entry["guess"])
        fit.converged = entry["converged"]
        if library and entry["added"]:
            library = library.extended([_unpacked_term(*term) for term in entry["added"]])
        return Candidate(
            fit, library and library.under(fit.field), tuple(entry["support"]), entry["guess"], entry["composed"]
        )

    return replace(
        State(**saved),
        candidates=tuple(map(candidate, saved["candidates"])),
        network=saved["network"] and _unpacked(task, saved["network"]),
        fields={name: _field(task, entry) for name, entry in saved["fields"].items()},
        alternatives=tuple(
            Alternative(SymbolicField.restore(task.signature, description, parameters), score, misfit)
            for description, parameters, score, misfit in saved["alternatives"]
        ),
    )


def _packed_term(term: Term) -> list[Any]:
    return [term.expr, term.cost, [[list(c), value] for c, value in term.constants], term.tier]


def _unpacked_term(expr: Expr, cost: float, constants: list[Any], tier: int) -> Term:
    return Term(expr, cost, tuple((Constant(*c), value) for c, value in constants), tier=tier)


def packed_field(field: Field) -> dict[str, Any]:
    return {"field": kinds.describe(field), "parameters": field.parameters}


def _packed(estimate: Estimate) -> dict[str, Any]:
    problem, field, x = estimate
    return {
        **packed_field(field),
        "x": x,
        "rules": problem.rules,
        "rows": problem.samples.rows,
        "first": problem.samples.first,
        "pieces": problem.mesh.pieces,
        "noise": {entry.name: getattr(problem.noise, entry.name) for entry in fields(Noise)},
        "problem": {entry.name: getattr(problem, entry.name) for entry in fields(Problem)[4:]},
    }


def _unpacked(task: Task, saved: dict[str, Any]) -> Estimate:
    samples = replace(task.under(saved["rules"]).samples[saved["rows"]], first=saved["first"])
    mesh, noise = Mesh(samples, saved["pieces"]), Noise(**saved["noise"])
    problem = Problem(mesh, task.transition, task.observation, noise, **saved["problem"])
    return Estimate(problem, _field(task, saved), saved["x"])


def _field(task: Task, saved: dict[str, Any]) -> Field:
    if saved["field"]["kind"] in kinds.FIELDS:
        return kinds.restore(saved["field"], saved["parameters"], module=task.hardware.module)
    return next(task.starts("smoothed"))[0].with_parameters(saved["parameters"])
