"""The default takes its own advice: where the first fit leaves structure, other structures challenge it in turn."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from eqdisc import thresholds
from eqdisc.errors import FitError, InputError
from eqdisc.estimate import residuals
from eqdisc.fields.library import with_plain_names
from eqdisc.parallel import cores, in_advance
from eqdisc.search.score import Candidate
from eqdisc.train.checkpoint import packed_field
from eqdisc.train.size import check_rows
from eqdisc.train.state import Stage, State, advanced
from eqdisc.train.structure import written
from eqdisc.train.structure.challengers import challengers
from eqdisc.train.structure.standing import Standing, is_exact
from eqdisc.train.task import Task


def challenge(task: Task, state: State, *, stages: Sequence[Stage]) -> State:
    """List the challengers, or fit the next of them and keep the better. One with a library takes the `stages`."""
    root = task.root
    if not state.repeats:
        if not (root.model.is_open and root.weighted and _is_wanting(state.best)):
            return state
        queue = list(challengers(root.under(state.best.fit.problem.rules), state.best))
        return replace(state, again=True).noting(queue=queue, standing=list(Standing.of(task, state.best)))
    if not (queue := state.memo["queue"]):
        return state

    def rivals(structure: dict[str, Any]) -> Iterable[tuple[State, Standing]]:
        found = _rivals(root, structure, stages)
        return list(found) if len(taken) > 1 else found

    # With more cores, a step fits several linear structures in advance. Whether one counts is decided in its turn.
    threads = cores() > 1 and state.best.fit.suits_threads
    taken = [*takewhile(_is_linear, queue[: 4 * cores() * threads])] or queue[:1]
    for structure, found in zip(taken, in_advance(rivals, taken, threads=len(taken) > 1), strict=True):
        state = state.noting(queue=state.memo["queue"][1:])
        if _is_worth_trying(structure, state, Standing(*state.memo["standing"])):
            for rival, standing in found:
                state = _better(state, rival, standing)
    return replace(state, again=True)


def _is_linear(structure: Mapping[str, Any]) -> bool:
    return "equations" in structure and not structure.get("process_noise")


def _rivals(root: Task, structure: dict[str, Any], stages: Sequence[Stage]) -> Iterator[tuple[State, Standing]]:
    """The fits that a structure leads to, for as long as they are of use."""
    with suppress(FitError, InputError, np.linalg.LinAlgError):
        check_rows(root.given, root.model.restructured(structure), share=0.7)  # the fit that stands has the rest
        for rival in written.fitted(root, structure) if _is_linear(structure) else [_searched(root, structure, stages)]:
            own = rival.structure or {}
            price = own.get("price", 0) + thresholds.SWITCH_COST * ("cuts" in own)
            yield rival, (standing := Standing.of(root.of(rival), rival.best, price))
            if standing.share > thresholds.USELESS and not len(root.signature.inputs):
                return


def _better(state: State, rival: State, new: Standing) -> State:
    """The state of the one that wins."""
    structure, old = rival.structure or {}, Standing(*state.memo["standing"])
    if structure.get("process_noise"):
        lead = _lead_of_noise(rival, new, state, old)
    else:
        lead = new.lead_over(old) if new.share < thresholds.USELESS else -np.inf
    (winner, standing), (loser, other) = ((rival, new), (state, old))[:: 1 if lead > 0 else -1]
    memo = {"queue": state.memo["queue"], "standing": list(standing)}
    # A larger structure always comes close, and is no rival for that. The first fit is one if it forecasts as well.
    close = abs(lead) < thresholds.VERY_CLOSE_RIVAL and other.constants <= standing.constants
    close |= loser.structure is None and other.size * (other.misfit - standing.misfit) < thresholds.CLOSE_RIVAL
    if close and other.exact and _differ(winner, loser):
        memo["rival"] = [packed_field(with_plain_names(loser.best.field)), abs(lead)]
    elif "rival" in state.memo and lead < thresholds.CLOSE_RIVAL:
        memo["rival"] = state.memo["rival"]
    return replace(winner, again=True, stage=state.stage, repeats=state.repeats).noting(**memo)


def _differ(one: State, other: State) -> bool:
    """Whether two fits have other states, or one of them is written out and the other is not."""
    return len({(s.best.fit.problem.dim, s.best.library is None) for s in (one, other)}) > 1


def _lead_of_noise(rival: State, new: Standing, state: State, old: Standing) -> float:
    """Noise in the dynamics cannot be forecast. It wins if it explains the residuals, and nothing forecasts better."""
    if state.best.fit.problem.diffusion is not None:
        gain = state.best.fit.deviance() - rival.best.fit.deviance()
        return (
            float(gain + np.log(new.rows) * (old.constants - new.constants) - new.price)
            if rival.best.support
            else -np.inf
        )
    as_good = old.share > thresholds.APPROXIMATE or new.misfit < old.misfit + thresholds.AS_GOOD_A_FORECAST
    return np.inf if new.exact and as_good and len(rival.best.field.parameters) else -np.inf


def _searched(root: Task, structure: dict[str, Any], stages: Sequence[Stage]) -> State:
    state = State(structure=structure)
    while state.stage < len(stages):
        state = advanced(root, stages, state)
    return state


def _is_worth_trying(structure: Mapping[str, Any], state: State, standing: Standing) -> bool:
    """Once a structure explains the data, or nearly, only the cheap ones are still tried."""
    if state.best.composed and state.best.fit.problem.dim > 2 and "cuts" not in structure:
        return False
    if structure.get("process_noise"):
        rough = not standing.exact and standing.share > 2 * thresholds.USUAL_FLAWS
        return rough or state.best.fit.problem.diffusion is not None
    if "equations" in structure or "cuts" in structure or not len(state.best.field.parameters):
        return True
    plain = state.best.library is not None and not state.best.composed
    return not standing.exact and (plain or standing.share > thresholds.USUAL_FLAWS)


def _is_wanting(best: Candidate) -> bool:
    """Whether the first fit leaves something that another structure could explain."""
    fit, samples = best.fit, best.fit.problem.samples
    if is_exact(fit):
        # On one curve of one state, terms with inner constants can stand in for anything.
        lone = samples.measured.sum() == 1 and samples.run[-1] == 0 and fit.problem.floor < 1e-3
        return bool(lone and (best.field.slots or not best.support or fit.problem.noise.excess.any()))
    return bool(
        fit.problem.slack > thresholds.FIRM
        or np.nanmax(residuals.relative_error(fit)) > thresholds.CLOSE_ENOUGH
        or len(samples) > 1000
    )
