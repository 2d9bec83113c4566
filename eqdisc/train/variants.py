"""Stages that choose among variants of the task: the inputs' rules, and where a known term is balanced."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from eqdisc import thresholds
from eqdisc.errors import FitError
from eqdisc.estimate.optimiser import minimise
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.parallel import mapped
from eqdisc.search.score import Candidate
from eqdisc.train.continuation import from_the_start, update_noise
from eqdisc.train.refit import climb, refit, with_effective_size
from eqdisc.train.state import State
from eqdisc.train.task import Task


def choose_input_rules(task: Task, state: State) -> State:
    """Choose what each input does between samples, by its shape and by the score of the fit under each rule."""
    redundancy = with_effective_size(state.best).fit.problem.redundancy

    def score(candidate: Candidate) -> float:
        return candidate.counting(redundancy).score + task.rule_cost(candidate.fit.problem.rules)

    def under(before: Candidate, rules: tuple[str, ...]) -> Candidate:
        other = refit(task, before, before.fit.problem.on(task.excerpt.under(rules).samples))
        close = other is not before and score(other) < score(before) + 2 * thresholds.SEARCH_MARGIN
        return climb(other) if close else before  # it may now need fewer terms

    best = state.best
    for _ in task.signature.inputs:
        before = best
        others = mapped(partial(under, best), task.other_rules(best.fit.problem.rules), threads=best.fit.suits_threads)
        best = min([best, *others], key=score)
        if best is before:
            break
    if best is state.best:
        return state
    # The noise, and perhaps the terms, had made up for the wrong rule.
    attempts = [update_noise(task, update_noise(task, State((best,))))]
    with suppress(FitError):
        attempts.append(from_the_start(task.under(best.fit.problem.rules), best.guess))
    return min(attempts, key=lambda attempt: score(attempt.best))


def balance_known_terms(task: Task, state: State) -> State:
    """Choose the equations that make up for a known term, where a conserved sum leaves a choice."""
    best = state.best
    for place, ways in enumerate(task.model.fixed_parts(task.signature)):
        for part in ways if len(ways) > 1 and best.library else ():
            old = best.field
            if part != old.parts[place] and best.library:
                parts = [*old.parts[:place], part, *old.parts[place + 1 :]]
                field = SymbolicField(old.signature, parts, old.constants, old.parameters)
                if fit := minimise(best.fit.problem, field, best.fit.x):
                    other = climb(replace(best, fit=fit, library=best.library.under(field)))
                    best = min(best, other.counting(best.fit.problem.redundancy), key=lambda candidate: candidate.score)
    return state if best is state.best else State((best,))
