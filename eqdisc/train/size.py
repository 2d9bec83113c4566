"""Refusing at once a fit that would not have the memory."""

from eqdisc.data.mesh import Mesh
from eqdisc.data.trajectories import Trajectories
from eqdisc.estimate.memory import Footprint
from eqdisc.fields.base import Model
from eqdisc.models.network import NeuralModel
from eqdisc.models.reactions import ReactionModel
from eqdisc.train.task import Task

_USUAL_TERMS = 6  # in an equation that is yet to be found


def check_rows(data: Trajectories, model: Model, share: float = 1.0) -> None:
    """What can be told before any work on the data. Networks and reaction models have no such limit.

    Args:
        share: How much of the memory the fit may have.
    """
    if isinstance(model, NeuralModel | ReactionModel):
        return
    signature = (model := model.bound(data)).signature(data)
    transition = model.transition(signature)
    pieces = transition is not None and transition.has_pieces
    rows = round(sum(map(len, data.t)) / share)
    Footprint(signature.dim, _USUAL_TERMS * signature.dim, signature.width, pieces=pieces).check(rows)


def check_size(task: Task) -> None:
    """The same, with the long gaps and the constants counted."""
    signature, transition = task.signature, task.transition
    nodes = 1 + Mesh.even_pieces(task.samples, transition.divisible).sum()
    parameters = max(len(next(task.excerpt.starts("smoothed"))[0].parameters), _USUAL_TERMS * signature.dim)
    Footprint(signature.dim, parameters, signature.width, pieces=transition.has_pieces).check(int(nodes))
