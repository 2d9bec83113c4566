"""A result as an SBML model of level 3, version 2. Each state is a parameter with a rate rule."""

import re
from collections.abc import Iterable, Mapping
from itertools import count
from xml.sax.saxutils import quoteattr

from eqdisc.errors import InputError
from eqdisc.exchange.mathml import to_mathml
from eqdisc.expressions.tree import ZERO, Expr, add, mul, num, var, variables
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import printable
from eqdisc.fitted.simulation import run_index

# Simulators take these for something else.
_RESERVED = {"time", "pi", "avogadro", "exponentiale", "true", "false", "inf", "infinity", "nan", "notanumber"}


def sbml(result: FittedModel, run: str | None) -> str:
    field, signature = result.flow, result.source.signature
    if not isinstance(field, SymbolicField) or signature.interval:
        raise InputError("Only differential equations with formulas can be written as SBML. Use to_python().")
    index = run_index(field, run)
    constants = field.numbers(None if run is None and field.varying else index)
    first = result.points[result.samples.run.searchsorted(index)]
    values = dict(zip((*signature.states, *signature.inputs), first, strict=False)) | dict.fromkeys(
        signature.doses, 0.0
    )
    values |= {name: expr[1] for name, expr in constants.items()}
    outputs = {
        f"{name} (measured)" if name in values else name: expr
        for name, expr in zip(signature.outputs, result.observation.exprs, strict=True)
    }
    ids = _identifiers([*values, *outputs])

    def math(expr: Expr) -> str:
        return f'<math xmlns="http://www.w3.org/1998/Math/MathML">{to_mathml(expr, ids)}</math>'

    def event(rising: Expr, assigned: Mapping[str, Expr], *, at_start: bool) -> str:
        test = math(rising).replace(">", "><apply><gt/>", 1).replace("</math>", "<cn>0</cn></apply></math>")
        assignments = (
            f'<eventAssignment variable="{ids[n]}">{math(expr)}</eventAssignment>' for n, expr in assigned.items()
        )
        trigger = f'<trigger initialValue="{str(not at_start).lower()}" persistent="true">{test}</trigger>'
        return f'<event useValuesFromTriggerTime="true">{trigger}{_listed("EventAssignments", assignments)}</event>'

    parameters = [
        f'<parameter id="{ids[name]}" name={quoteattr(printable(name))} constant="{str(name in constants).lower()}"'
        + (f' value="{float(values[name])!r}"/>' if name in values else "/>")
        for name in ids
    ]
    rates = (
        add(*(mul(num(w), part.expr) for part, w in zip(field.parts, column, strict=True))) for column in field.matrix.T
    )
    rules = [
        f'<rateRule variable="{ids[state]}">{math(rate)}</rateRule>'
        for state, rate in zip(signature.states, rates, strict=True)
    ]
    rules += [f'<assignmentRule variable="{ids[name]}">{math(expr)}</assignmentRule>' for name, expr in outputs.items()]
    events = [
        event(trigger, {signature.states[k]: expr for k, expr in own.items()}, at_start=False)
        for trigger, own in getattr(result.transition, "events", {}).items()
    ]
    if signature.doses:
        doses = {name: ("abs", var(name)) for name in signature.doses}
        jumps = {
            signature.states[k]: add(
                var(signature.states[k]),
                mul(("sign", add(*([doses[n] for n in variables(expr) if n in doses] or doses.values()))), expr),
            )
            for k, expr in result.transition.jumps.items()
        }
        # Simulators look for events only once the time moves.
        events.append(
            event(
                mul(add(*doses.values()), ("abs", var(signature.time))),
                jumps | dict.fromkeys(doses, ZERO),
                at_start=True,
            )
        )
    body = _listed("Parameters", parameters) + _listed("Rules", rules) + _listed("Events", events)
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">\n'
        f'<model name="Fitted by eqdisc: {result.verdict}">\n{body}</model>\n</sbml>\n'
    )


def _listed(kind: str, elements: Iterable[str]) -> str:
    lines = "".join(f"  {element}\n" for element in elements)
    return f"<listOf{kind}>\n{lines}</listOf{kind}>\n" if lines else ""


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    """Each name as it is, if SBML allows that."""
    ids: dict[str, str] = {}
    for name in sorted(names, key=lambda name: not (name.isascii() and name.isidentifier())):
        stem = re.sub(r"^(?=\d|$)", "x", re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_"))
        tries = (stem if i == 1 else f"{stem}_{i}" for i in count(1))
        ids[name] = next(one for one in tries if one.lower() not in _RESERVED and one not in ids.values())
    return ids
