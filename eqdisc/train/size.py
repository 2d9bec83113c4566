"""Refusing at once a fit that would not have the memory."""

from eqdisc.data.mesh import Mesh
from eqdisc.estimate.memory import Footprint
from eqdisc.train.task import Task

_USUAL_TERMS = 6  # in an equation that is yet to be found


def check_size(task: Task, share: float = 1.0) -> None:
    """Raise unless the task needs at most this `share` of the memory."""
    signature, transition = task.signature, task.transition
    nodes = round((1 + Mesh.even_pieces(task.samples, transition.divisible).sum()) / share)
    footprint = Footprint(signature.dim, _USUAL_TERMS * signature.dim, signature.width, pieces=transition.has_pieces)
    footprint.check(nodes)  # before the data are smoothed, which a first guess needs
    footprint._replace(parameters=len(next(task.excerpt.starts("smoothed"))[0].parameters)).check(nodes)
