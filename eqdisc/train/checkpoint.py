"""The progress of the default recipe as tensors and built-in types, which load without running any code."""

from dataclasses import fields
from typing import Any

import torch

from eqdisc.data.noise import Noise
from eqdisc.fields import kinds
from eqdisc.fields.base import Field
from eqdisc.train.candidate import Candidate
from eqdisc.train.mesh import Mesh
from eqdisc.train.problem import Linearisation, Problem
from eqdisc.train.recipe import Alternative
from eqdisc.train.stages import Progress
from eqdisc.train.task import Task


def _pack_field(field: Field) -> list[Any]:
    return [kinds.describe(field), torch.tensor(field.parameters)]


def _unpack_field(saved: list[Any]) -> Field:
    return kinds.restore(saved[0], saved[1].cpu().numpy())


def pack(progress: Progress) -> dict[str, Any]:
    def one(candidate: Candidate) -> dict[str, Any]:
        fit, problem = candidate.fit, candidate.fit.problem
        noise = [getattr(problem.noise, entry.name) for entry in fields(Noise)]
        return {
            "field": _pack_field(fit.field),
            "arrays": [torch.tensor(a) for a in (fit.x, problem.mesh.pieces, problem.scale, *noise)],
            "numbers": [float(problem.slack), float(problem.redundancy)],
            "support": [int(j) for j in candidate.support],
            "outline": candidate.outline,
            "whole": problem.mesh.samples.whole,
            "free": fit.free,
        }

    return {
        "candidates": [one(candidate) for candidate in progress.candidates],
        "alternatives": [[_pack_field(a.field), float(a.score), float(a.misfit)] for a in progress.alternatives],
        "power": float(progress.power),
    }


def unpack(task: Task, saved: dict[str, Any]) -> Progress:
    def one(entry: dict[str, Any]) -> Candidate:
        x, pieces, scale, *noise = (tensor.cpu().numpy() for tensor in entry["arrays"])
        slack, redundancy = entry["numbers"]
        source = task if entry["whole"] else task.excerpt
        problem = Problem(
            Mesh(source.samples, pieces), Noise(*noise), slack, scale, source.pinned, task.signature.order, redundancy
        )
        fit = Linearisation(problem, _unpack_field(entry["field"]), x, free=entry["free"])
        return Candidate(fit, task.excerpt.library(entry["outline"]), tuple(entry["support"]), entry["outline"])

    alternatives = [Alternative(_unpack_field(field), score, misfit) for field, score, misfit in saved["alternatives"]]
    return Progress(tuple(map(one, saved["candidates"])), tuple(alternatives), saved["power"])
