"""The filter's system: the states, and after them whatever else one step or reading needs from before.

Those are noise with memory; or a buffer of the past for a delay, the row before for a reading of a change, and each
run's own departure from the constants that vary. None of them is a state of the model.
"""

from typing import NamedTuple

import numpy as np

from eqdisc.data.inputs import Array
from eqdisc.data.mesh import Mesh
from eqdisc.estimate.memory import Footprint
from eqdisc.estimate.problem import Problem
from eqdisc.fields.field import Field
from eqdisc.fields.observation import Reading
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Opening, Past, Step

_KNOTS = 14  # the most in the buffer of one state. Only the change of the past is interpolated between them.


class System(NamedTuple):
    """The arguments of a `Filter`, in its number of states, with each trajectory's opening (trajectories, size)."""

    transition: Array
    process: Array
    rows: Array | None
    opening: Array | None = None


def augmented(
    problem: Problem, field: Field, step: Step, reading: Reading | None, columns: Array, opening: Opening | None
) -> System:
    """The system of a linearised problem.

    Args:
        columns: The steps' derivatives by the parameters, which are needed if constants vary.
    """
    mesh, dim, process = problem.mesh, problem.dim, problem.process
    if problem.diffusion is not None:
        process = process.copy()
        process[1:] += problem.transition.covariance(step, mesh, problem.diffusion)
    if problem.noise.memory.any():
        decay = problem.decay[:, :, None] * np.eye(dim)
        return System(np.block([[step.jacobian, decay - step.jacobian], [np.zeros_like(decay), decay]]), process, None)
    rows = None if reading is None else mesh.scatter(reading.by_state, 0.0)
    system = System(step.jacobian, process, rows, opening and opening.miss)
    if step.past is not None:
        system = _with_past(system, step.past, mesh)
    if reading is not None and reading.by_earlier_state is not None:
        system = _with_row_before(system, reading.by_earlier_state, mesh)
    if field.varying:
        assert isinstance(field, SymbolicField)
        system = _with_effects(system, problem, field, reading, columns, opening)
    return system


def padded(values: Array, size: int, axis: int = 1) -> Array:
    """With zeros for the filter's states beyond those that an axis has."""
    if values.shape[axis] == size:
        return values
    out = np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]))
    out[(slice(None),) * axis + (slice(values.shape[axis]),)] = values
    return out


def _grown(system: System, count: int) -> tuple[System, int]:
    """The system with more states that never change, and the index of the first of them."""
    size = (first := system.process.shape[1]) + count
    Footprint(first, 0, size=size, pieces=True).check(len(system.process))
    transition, process = (padded(padded(part, size), size, 2) for part in system[:2])
    transition[:, range(first, size), range(first, size)] = 1.0
    rows, opening = (None if part is None else padded(part, size, part.ndim - 1) for part in system[2:])
    return System(transition, process, rows, opening), first


def _with_past(system: System, past: Past, mesh: Mesh) -> System:
    """A ring of knots for each delayed state. Every `stride`-th step writes its start over the oldest."""
    index = np.arange(len(mesh))
    opens = np.maximum.accumulate(np.where(mesh.first, index, 0))
    for source in np.unique(past.source):
        step, node, pull = (part[past.source == source] for part in (past.step, past.node, past.pull))
        now = step - opens[step]
        then = np.clip(np.nan_to_num(node) - opens[step], 0, now)
        stride = int((now - then).max() // (_KNOTS - 2)) + 1
        earlier = (then // stride).astype(int)
        count = int((now // stride - earlier).max()) + 1
        system, first = _grown(system, count)
        share = (then - earlier * stride) / np.maximum(np.minimum((earlier + 1) * stride, now) - earlier * stride, 1)
        for knot, weight in ((earlier, 1 - share), (earlier + 1, share)):
            column = np.where(knot * stride < now, first + knot % count, source)
            np.add.at(
                system.transition, (step[:, None], np.arange(pull.shape[1]), column[:, None]), weight[:, None] * pull
            )
        writes = np.flatnonzero((index - opens)[:-1] % stride == 0)
        slot = first + (writes - opens[writes]) // stride % count
        system.transition[writes, slot, slot], system.transition[writes, slot, source] = 0.0, 1.0
    return system


def _with_row_before(system: System, slopes: Array, mesh: Mesh) -> System:
    """One state for each output, which holds what the last row of an earlier time adds to its next reading."""
    _, outputs, dim = slopes.shape
    system, first = _grown(system, outputs)
    own, leaves = first + np.arange(outputs), np.flatnonzero(mesh.samples.h > 0)
    system.transition[mesh.at_samples[leaves], first:] = 0.0
    system.transition[mesh.at_samples[leaves], first:, :dim] = np.nan_to_num(slopes[leaves + 1])
    assert system.rows is not None
    system.rows[:, np.arange(outputs), own] = 1.0
    return system


def _with_effects(
    system: System,
    problem: Problem,
    field: SymbolicField,
    reading: Reading | None,
    columns: Array,
    opening: Opening | None,
) -> System:
    """One state for each constant that varies, as the last. It acts as a relative change of the typical value does."""
    mesh, dim, places = problem.mesh, problem.dim, [field.place(name) for name in field.varying]
    (system, first), typical = _grown(system, len(places)), field.parameters[places]
    system.transition[:, :dim, first:] = columns[..., places] * typical
    if system.rows is not None and reading is not None and reading.by_parameter is not None:
        system.rows[mesh.at_samples, :, first:] = np.nan_to_num(reading.by_parameter[..., places]) * typical
    effects = field.effects[mesh.samples.run[mesh.samples.first]]
    reach = np.zeros((len(effects), first + len(places), len(places)))
    reach[:, first:] = np.eye(len(places))
    if opening:
        reach[:, :dim] = opening.columns[..., places] * typical
    assert problem.between_runs is not None
    system.process[mesh.first] += reach * problem.between_runs @ reach.mT
    pulled = -(reach @ effects[..., None])[..., 0]
    return system._replace(opening=pulled if system.opening is None else system.opening + pulled)
