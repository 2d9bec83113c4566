"""An SBML model as differential equations. What is not supported is refused by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Self

lazy import libsbml

from eqdisc.errors import InputError
from eqdisc.exchange.mathml import from_mathml, kind_of
from eqdisc.expressions.tree import ONE, ZERO, Expr, add, div, mul, neg, num, substitute, var, variables

_MOST_NODES = 20_000


@dataclass(frozen=True)
class Sbml:
    """A species stands for its concentration, unless it has only substance units.

    Attributes:
        rates: Of the symbols that are states.
        rules: The symbols that are formulas of others at all times, reactions too.
        initial: The first value of every other symbol that has one.
        events: Each as the expression that rises through 0, its assignments, and whether it may fire at the start.
    """

    rates: Mapping[str, Expr]
    rules: Mapping[str, Expr]
    initial: Mapping[str, Expr]
    symbols: frozenset[str]
    events: tuple[tuple[Expr, Mapping[str, Expr], bool], ...]

    @classmethod
    def read(cls, path: Path) -> Self:
        document = libsbml.readSBMLFromString(path.read_text("utf-8-sig"))
        problems = [document.getError(i) for i in range(document.getNumErrors())]
        if errors := [error for error in problems if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR]:
            raise InputError(f"{path} is not valid SBML, at line {errors[0].getLine()}: {errors[0].getShortMessage()}.")
        if (model := document.getModel()) is None:
            raise InputError(f"{path} holds no SBML model.")
        if unsupported := _unsupported(document, model):
            raise InputError(f"{path} has {unsupported}, which is not supported.")

        def formula(element: Any) -> Expr:
            node = element.getMath()
            if node is not None and model.getNumFunctionDefinitions():
                libsbml.SBMLTransforms.replaceFD(node := node.deepCopy(), model.getListOfFunctionDefinitions())
            return from_mathml(node, f"{path}, at line {element.getLine()},")

        rules = {rule.getVariable(): formula(rule) for rule in model.getListOfRules() if rule.isAssignment()}
        rates = {rule.getVariable(): formula(rule) for rule in model.getListOfRules() if rule.isRate()}
        initial = {c.getId(): num(c.getSize()) if c.isSetSize() else ONE for c in model.getListOfCompartments()}
        initial |= {p.getId(): num(p.getValue()) for p in model.getListOfParameters() if p.isSetValue()}
        flows: dict[str, list[Expr]] = {}
        for reaction in model.getListOfReactions():
            law = reaction.getKineticLaw()
            local = {
                p.getId(): num(p.getValue()) for p in (*law.getListOfParameters(), *law.getListOfLocalParameters())
            }
            rules[reaction.getId()] = substitute(formula(law), local)
            for sign, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
                for one in references:
                    count = one.getStoichiometry() if one.isSetStoichiometry() or model.getLevel() < 3 else 1.0
                    initial |= {one.getId(): num(count)} if one.isSetId() else {}
                    times = mul(num(sign), var(one.getId())) if one.isSetId() else num(sign * count)
                    flows.setdefault(one.getSpecies(), []).append(mul(times, var(reaction.getId())))
        for species in model.getListOfSpecies():
            name, volume, amount = species.getId(), var(species.getCompartment()), species.getHasOnlySubstanceUnits()
            if species.isSetInitialAmount():
                initial[name] = div(num(species.getInitialAmount()), ONE if amount else volume)
            elif species.isSetInitialConcentration():
                initial[name] = mul(num(species.getInitialConcentration()), volume if amount else ONE)
            if name in flows and not (species.getBoundaryCondition() or species.getConstant()):
                rates[name] = div(add(*flows[name]), ONE if amount else volume)
        initial |= {entry.getSymbol(): formula(entry) for entry in model.getListOfInitialAssignments()}
        events = []
        for event in model.getListOfEvents():
            trigger, assigned = (
                event.getTrigger(),
                {a.getVariable(): formula(a) for a in event.getListOfEventAssignments()},
            )
            test, place = trigger.getMath(), f"{path}, at line {trigger.getLine()},"
            if kind_of(test) not in ("gt", "geq", "lt", "leq") or test.getNumChildren() != 2:
                raise InputError(f"{place} has an event whose trigger is not one comparison, which is not supported.")
            sides = [from_mathml(test.getChild(i), place) for i in range(2)][:: 1 if kind_of(test)[0] == "g" else -1]
            events.append(
                (add(sides[0], neg(sides[1])), assigned, model.getLevel() > 2 and not trigger.getInitialValue())
            )
            rates = dict.fromkeys(assigned, ZERO) | rates
        rules = resolved(rules, str(path))
        for name in (c.getId() for c in model.getListOfCompartments()):
            if {"time", *rates} & set(variables(rules.get(name, var(name)))):
                raise InputError(f"{path} has a compartment whose size changes ({name}), which is not supported.")
        names = (one.getId() for group in (model.getListOfSpecies(), model.getListOfParameters()) for one in group)
        initial = {name: expr for name, expr in initial.items() if name not in rules}
        return cls(rates, rules, initial, frozenset({*names, *initial}), tuple(events))


def resolved(definitions: Mapping[str, Expr], place: str) -> dict[str, Expr]:
    """The definitions with each other written out."""
    found: dict[str, Expr] = {}
    try:
        for name in TopologicalSorter({name: variables(expr) for name, expr in definitions.items()}).static_order():
            if name in definitions:
                found[name] = substitute(definitions[name], found)
                if _size(found[name], {}) > _MOST_NODES:
                    raise InputError(
                        f"{place}: written out, {name} has over {_MOST_NODES:,} parts, which is the limit."
                    )
    except CycleError as error:
        raise InputError(f"{place} defines {error.args[1][0]} in terms of itself. Correct it.") from None
    return found


def _size(expr: Expr, known: dict[int, int]) -> int:
    if id(expr) not in known:
        known[id(expr)] = 1 + sum(_size(child, known) for child in expr[1:] if isinstance(child, tuple))
    return known[id(expr)]


def _unsupported(document: Any, model: Any) -> str | None:
    reactions, events = model.getListOfReactions(), model.getListOfEvents()
    references = [one for r in reactions for one in (*r.getListOfReactants(), *r.getListOfProducts())]
    packages = [document.getPlugin(i).getPackageName() for i in range(document.getNumPlugins())]
    found = {
        "an algebraic rule": any(rule.isAlgebraic() for rule in model.getListOfRules()),
        "a fast reaction": any(r.isSetFast() and r.getFast() for r in reactions),
        "a reaction without a kinetic law": not all(r.isSetKineticLaw() for r in reactions),
        "stoichiometryMath": any(one.isSetStoichiometryMath() for one in references),
        "a conversion factor": any(one.isSetConversionFactor() for one in (model, *model.getListOfSpecies())),
        "an event with a delay": any(event.isSetDelay() for event in events),
        "an event with a priority": any(event.isSetPriority() for event in events),
        "an event without a trigger": not all(e.isSetTrigger() and e.getTrigger().isSetMath() for e in events),
        **{
            f"the package {name!r}": document.getPackageRequired(name)
            for name in packages
            if name in ("comp", "qual", "multi", "spatial", "distrib", "arrays")
        },
    }
    return next((what for what, present in found.items() if present), None)
