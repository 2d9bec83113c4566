"""Terms that may only stand in for a change of regime, or for an artefact, at one moment."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.ndimage import median_filter

from eqdisc import thresholds
from eqdisc.data.trajectories import Array
from eqdisc.diagnose.evidence import Evidence
from eqdisc.diagnose.rivals import odds
from eqdisc.estimate.fit import DivergedError, Fit
from eqdisc.expressions.digits import rounded
from eqdisc.expressions.tree import ONE, Expr, add, div, factorise, mul, neg, num, power, var, variables, walk
from eqdisc.fields.symbolic import Constant, Part, SymbolicField
from eqdisc.fields.terms import Term
from eqdisc.fitted.model import Finding
from eqdisc.search.score import Candidate
from eqdisc.search.search import Search

_MOMENTS = 24  # at which a switch is tried
_MOST_ENTRIES = 20_000  # nodes times states, beyond which no switch is fitted
_RETURNING = 2.5  # times its range: a state that travels further in a run has come back
_REMEDY = "If the system changed then, fit the parts before and after apart; if not, add a run from another start."


def regime(evidence: Evidence) -> list[Finding]:
    field = evidence.fit.field
    if (
        not (evidence.library and isinstance(field, SymbolicField) and field.free)
        or not evidence.result.transition.is_flow
    ):
        return []
    return _near_step(evidence, field) or _switch(evidence, field)


def _near_step(evidence: Evidence, field: SymbolicField) -> list[Finding]:
    """A factor that is nearly a step in one state, and that the data cross at only one moment."""
    z, samples, constants = evidence.result.points, evidence.samples, {c.name for c in field.constants}
    for part in field.free:
        factors = [
            power(factor, num(exponent))
            for factor, exponent in factorise(part.expr)[1]
            if any(node[0] == "sign" or (node[0] == "var" and node[1] in constants) for node in walk(factor))
        ]
        read = [name for name in variables(mul(*factors)) if name in field.signature.states]
        if len(read) != 1:
            continue
        x = z[:, field.signature.states.index(read[0])]
        # A Hill function's numerator may be a plain power, so the whole term is tried too.
        for expr in (mul(*factors), part.expr):
            alone = SymbolicField(
                field.signature, [Part(expr, part.direction)], field.constants, np.r_[1, field.values]
            )
            if (i := _lone_crossing(x, alone.free_values(z)[:, 0], samples.t, samples.run)) is not None:
                claim = (
                    f"A term is nearly a step at {read[0]} = {rounded(x[i], digits=2)}, which the data pass only near "
                    f"{evidence.place(i)}. A change of regime then, or a fault of the recording, would look the same."
                )
                return [Finding("regime", claim, _REMEDY)]
    return []


def _lone_crossing(x: Array, values: Array, t: Array, run: Array) -> int | None:
    """The sample at which `values` step, if they do so within a narrow range of `x`, and at one time in all runs."""
    level = (values - values.min()) / (np.ptp(values) or np.inf)
    rows = np.flatnonzero((level < 0.1) | (level > 0.9))
    high = (
        median_filter(level[rows], 3, mode="mirror") > 0.5
    )  # a lone sample beyond the step has only followed the noise
    crossings = np.flatnonzero((high[1:] != high[:-1]) & (np.diff(run[rows]) == 0))
    if min(high.sum(), (~high).sum()) < 3 or not len(crossings):
        return None
    before, after = rows[crossings], rows[crossings + 1]
    narrow = np.abs(x[after] - x[before]).min() < thresholds.NEAR_STEP * np.ptp(x) or (after - before).max() <= 1
    return int((before[0] + after[0] + 1) // 2) if narrow and t[before].max() <= t[after].min() else None


def _switch(evidence: Evidence, field: SymbolicField) -> list[Finding]:
    """Plain terms that change at one moment, if they are about as probable as the chosen ones.

    Only a curve in a state can mimic them, and only in a record that does not come back to where it was.
    """
    fit, library, samples = evidence.fit, evidence.library, evidence.samples
    assert library
    chosen = Candidate(fit, library, library.support_of(field))
    lone_curve = field.signature.dim == len(evidence.task.data) == 1 and len(field.free) > 1
    if not (library.inner[library.term_of[list(chosen.support)]].any() or lone_curve) or fit.x.size > _MOST_ENTRIES:
        return []
    travel = (np.abs(np.diff(evidence.x, axis=0)) * (samples.h > 0)[:, None]).sum(axis=0)
    if (travel > _RETURNING * len(evidence.task.data) * np.ptp(evidence.x, axis=0)).any():
        return []
    moment, span = var("moment§"), np.ptp(samples.t)
    elapsed: Expr = mul(num(5 / samples.step), add(var(field.signature.time), neg(moment)))
    after, plain = div(add(ONE, ("tanh", elapsed)), num(2)), [term for term in library.terms if not term.tier]
    switched = [
        Term(
            mul(term.expr, after),
            term.cost + thresholds.SWITCH_COST,
            ((Constant(moment[1], t - span, t + span, span / _MOMENTS), t),),
        )
        for term, t in product(plain, np.quantile(samples.t, (np.arange(_MOMENTS) + 0.5) / _MOMENTS))
        if term.expr == ONE or term.expr[0] == "var"
    ]
    library = library.with_terms([*plain, *switched])
    try:
        empty = Fit(fit.problem, library.field((), np.zeros(0), {}, field.values[: len(library.base.slots)]), fit.x)
    except DivergedError:
        return []
    best = Search(replace(chosen, fit=empty, library=library, support=())).open()
    best = Search(best).climb(rounds=3) if best.fit.rss < 3 * fit.rss or fit.problem.dim == 1 else best
    moments = best.field.values[len(library.base.slots) :]
    if not len(moments) or best.score > chosen.score + thresholds.VERY_CLOSE_RIVAL:
        return []
    claim = (
        f"Plainer equations that change near {field.signature.time} = {rounded(moments[0])} fit too "
        f"({odds(best.score - chosen.score)}). The curved terms may only stand in for that change of regime."
    )
    return [Finding("regime", claim, _REMEDY)]
