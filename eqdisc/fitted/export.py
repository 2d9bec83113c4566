"""A result as LaTeX, and as a Python module that stands alone."""

import keyword
from collections.abc import Sequence
from itertools import count
from typing import Any

from eqdisc.errors import InputError
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import FUNCTIONS, Expr, var, walk
from eqdisc.fields.network import NetworkField
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.torch_field import DeepField
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import LATEX, written
from eqdisc.fitted.rounding import tolerances
from eqdisc.fitted.simulation import run_index

_TERMS_IN_A_LINE = 4
_RESERVED = {*FUNCTIONS, "np", "network", "positive", "callable", "state", "rates"}
_ACTIVATIONS = {"relu": "np.maximum(a, 0)", "softplus": "np.logaddexp(a, 0)", "tanh": "np.tanh(a)"}
_POSITIVE = '''def positive(amount):
    """An amount that has fallen below zero counts as zero under a root."""
    return np.maximum(amount, 0.0)
'''


def latex(result: FittedModel) -> str:
    if result.formula is None:
        raise InputError("A network has no equations to typeset. Export it with to_python(), or fit eqdisc.Sindy().")
    lines = [
        (r"&\quad {}" if i else f"{left} &= ") + "".join(terms[i : i + _TERMS_IN_A_LINE])
        for left, terms in written(result.formula, LATEX, tolerances(result, result.source))
        for i in range(0, len(terms), _TERMS_IN_A_LINE)
    ]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def python(result: FittedModel, run: Any) -> str:
    """Names from the data reach the code only as checked identifiers, or inside a `repr`."""
    field, signature = result.flow, result.source.signature
    formula = field.known if isinstance(field, NetworkField | DeepField) else field
    if not isinstance(formula, SymbolicField):
        raise InputError(f"A field of kind {field.kind!r} cannot be exported. Use result.field instead.")
    names = _identifiers(signature.variables)
    states, inputs = [names[name] for name in signature.states], [names[name] for name in signature.inputs]
    time = names[signature.time]
    sides = [_portable(side, names) for side in formula.equations(run_index(field, run)).values()]
    called = {node[0] for side in sides for node in walk(side)}

    body = [f"{', '.join(states)}{',' * (len(states) == 1)} = state"]
    body += [f"{name} = {name}({time}) if callable({name}) else {name}" for name in inputs]
    body += ["rates = np.array([", *(f"    {unparse(side)}," for side in sides), "], dtype=float)"]
    helpers = [_POSITIVE] * ("positive" in called)
    if isinstance(field, NetworkField | DeepField):
        reads = len(field.frame.columns) if isinstance(field, NetworkField) else field.module.sizes[0]
        read = ", ".join(names[name] for name in signature.variables[:reads])
        body.append(f"rates[{field.driven.start}:] += network(np.array([{read}]))")
        helpers.append(_network(field) if isinstance(field, NetworkField) else _deep(field))
    imported = ", ".join(sorted(called & set(FUNCTIONS)))
    head = f'"""Equations fitted by eqdisc. Its verdict: {result.verdict!r}."""\n\nimport numpy as np\n'
    head += f"from numpy import {imported}\n" * bool(imported)
    head += f"\nSTATES = {signature.states!r}\nINPUTS = {signature.inputs!r}\n"
    function = (
        f"def f({', '.join([time, 'state', *inputs])}):\n"
        f'    """The rates of the STATES.{" Each of the INPUTS is a number or a function of time." * bool(inputs)}"""\n'
    ) + "".join(f"    {line}\n" for line in [*body, "return rates"])
    return "\n\n".join([head, function, *helpers])


def _identifiers(variables: Sequence[str]) -> dict[str, str]:
    """Each variable's own name where Python and `unparse` both take it as it is, and v1, v2, ... elsewhere."""

    def usable(name: str) -> bool:
        plain = name.isidentifier() and unparse(var(name)) == name and not name.startswith("__")
        return plain and not keyword.iskeyword(name) and name not in {*_RESERVED, "float"}

    spare = (f"v{i}" for i in count(1) if f"v{i}" not in variables)
    return {name: name if usable(name) else next(spare) for name in variables}


def _portable(expr: Expr, names: dict[str, str]) -> Expr:
    """`expr` in the given names, with what a root does to a negative amount spelled out."""
    if expr[0] in ("num", "var"):
        return expr if expr[0] == "num" else var(names[expr[1]])
    first, *rest = (_portable(child, names) for child in expr[1:])
    rooted = expr[0] == "sqrt" or (expr[0] == "pow" and expr[2][0] == "num" and expr[2][1] % 1)
    return (expr[0], ("positive", first) if rooted else first, *rest)


def _network(field: NetworkField) -> str:
    frame = field.frame
    arrays = {"CENTRE": frame.centre, "SPREAD": frame.spread, "INNER": field.inner}
    arrays |= {"OUTER": frame.gain[:, None] * field.outer} | {"BOX": field.limits}
    return (
        "def network(point):\n"
        "    scaled = np.append((point.clip(*BOX) - CENTRE) / SPREAD, 1.0)\n"
        "    a = scaled @ INNER\n"
        f"    return OUTER @ np.append({_ACTIVATIONS[field.activation]}, scaled)\n\n\n"
    ) + "".join(f"{name} = np.array({array.tolist()})\n" for name, array in arrays.items())


def _deep(field: DeepField) -> str:
    module = field.filled
    arrays = {name.upper(): getattr(module, name) for name in ("centre", "spread", "box", "gain")}
    layers = [(layer.weight.tolist(), layer.bias.tolist()) for layer in (*module.hidden[::2], module.last)]
    return (
        "def network(point):\n"
        "    scaled = (point.clip(*BOX) - CENTRE) / SPREAD\n"
        "    a = LAYERS[0][0] @ scaled + LAYERS[0][1]\n"
        "    for weight, bias in LAYERS[1:]:\n"
        f"        a = weight @ {_ACTIVATIONS[module.activation]} + bias\n"
        "    return GAIN * (a + BYPASS @ scaled)\n\n\n"
        f"LAYERS = [(np.array(weight), np.array(bias)) for weight, bias in {layers}]\n"
    ) + "".join(
        f"{name} = np.array({array.tolist()})\n" for name, array in (arrays | {"BYPASS": module.bypass.weight}).items()
    )
