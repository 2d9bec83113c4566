"""The progress of the default recipe as tensors and built-in types, which load without running any code."""

from dataclasses import fields
from typing import Any

import torch

from eqdisc.data.noise import Noise
from eqdisc.data.samples import Samples
from eqdisc.fields import kinds
from eqdisc.fields.base import Field
from eqdisc.train.candidate import Candidate
from eqdisc.train.mesh import Mesh
from eqdisc.train.problem import Linearisation, Problem
from eqdisc.train.recipe import Alternative, Snapshot
from eqdisc.train.stages import Progress
from eqdisc.train.task import Task


def _pack_field(field: Field) -> list[Any]:
    return [kinds.describe(field), torch.tensor(field.parameters)]


def _unpack_field(saved: list[Any]) -> Field:
    return kinds.restore(saved[0], saved[1].cpu().numpy())


def pack_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    problem, field, x = snapshot
    noise = [getattr(problem.noise, entry.name) for entry in fields(Noise)]
    return {
        "field": _pack_field(field),
        "arrays": [torch.tensor(a) for a in (x, problem.mesh.pieces, problem.scale, problem.pinned, *noise)],
        "numbers": [float(problem.slack), float(problem.redundancy), problem.censored_rows],
        "rules": problem.mesh.samples.inputs.rules,
    }


def unpack_snapshot(saved: dict[str, Any], samples: Samples) -> Snapshot:
    """The snapshot that was fitted to these `samples`."""
    x, pieces, scale, pinned, *noise = (tensor.cpu().numpy() for tensor in saved["arrays"])
    field, (slack, *counts) = _unpack_field(saved["field"]), saved["numbers"]
    problem = Problem(Mesh(samples, pieces), Noise(*noise), slack, scale, pinned, field.signature.order, *counts)
    return Snapshot(problem, field, x)


def pack(progress: Progress) -> dict[str, Any]:
    def one(candidate: Candidate) -> dict[str, Any]:
        fit = candidate.fit
        return {
            **pack_snapshot(Snapshot(fit.problem, fit.field, fit.x)),
            "support": [int(j) for j in candidate.support],
            "outline": candidate.outline,
            "whole": fit.problem.mesh.samples.whole,
            "free": fit.free,
        }

    return {
        "candidates": [one(candidate) for candidate in progress.candidates],
        "alternatives": [[_pack_field(a.field), float(a.score), float(a.misfit)] for a in progress.alternatives],
        "power": float(progress.power),
    }


def unpack(task: Task, saved: dict[str, Any]) -> Progress:
    def one(entry: dict[str, Any]) -> Candidate:
        source = task.under(entry["rules"])
        source = source if entry["whole"] else source.excerpt
        fit = Linearisation(*unpack_snapshot(entry, source.samples), free=entry["free"])
        library = task.excerpt.library(entry["outline"])
        return Candidate(fit, library and library.under(fit.field), tuple(entry["support"]), entry["outline"])

    alternatives = [Alternative(_unpack_field(field), score, misfit) for field, score, misfit in saved["alternatives"]]
    return Progress(tuple(map(one, saved["candidates"])), tuple(alternatives), saved["power"])
