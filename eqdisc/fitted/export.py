"""A result as LaTeX, and as a Python module that stands alone."""

import keyword
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from eqdisc.errors import InputError
from eqdisc.expressions.parser import unparse
from eqdisc.expressions.tree import FUNCTIONS, ZERO, Expr, nodes_of, rewritten, substitute, var, walk
from eqdisc.fields.network import NetworkField
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.torch_field import DeepField
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import LATEX, written
from eqdisc.fitted.rounding import tolerances
from eqdisc.fitted.simulation import run_index

_TERMS_IN_A_LINE = 4
_RESERVED = {*FUNCTIONS, "np", "network", "positive", "callable", "state", "values", "past", "change"}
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
        for left, terms in written(result.formula, LATEX, tolerances(result, result.source), result.statements)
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
    index = run_index(field, run)
    own = None if run is None and formula.varying else index
    changes, sides = nodes_of("change", result.observation.exprs), list(formula.equations(own).values())
    delayed = any(node[1][1] in signature.states for node in nodes_of("at", sides))
    writer, helpers, tail = _Writer(signature, names, changes, formula.numbers(own)), [], []
    if isinstance(field, NetworkField | DeepField):
        reads = len(field.frame.columns) if isinstance(field, NetworkField) else field.module.sizes[0]
        read = ", ".join(names[name] for name in signature.variables[:reads])
        tail.append(f"values[{field.driven.start}:] += network(np.array([{read}]))")
        helpers.append(_network(field) if isinstance(field, NetworkField) else _deep(field))
    doc = f"The STATES {signature.interval:g} later." if signature.interval else "The rates of the STATES."
    doc += " Each of the INPUTS is a number or a function of time." * bool(signature.inputs)
    functions = [
        writer.function("f", doc + " past(time) gives the earlier STATES." * delayed, sides, ["past"] * delayed, tail)
    ]
    if changes:
        functions.append(
            writer.function("changing", "What `measured` needs the change of.", [node[1] for node in changes])
        )
    if result.observation.exprs:
        doc = "The OUTPUTS." + " `change` is `changing` at this row less that at the row before." * bool(changes)
        functions.append(writer.function("measured", doc, result.observation.exprs, ["change"] * bool(changes)))
    for name, doc, stated in (
        ("jump", "What a dose adds to the STATES.", result.transition.jumps),
        ("start", "The STATES with their stated starts in place.", result.transition.starts),
    ):
        exprs = [stated.get(k, ZERO if name == "jump" else var(state)) for k, state in enumerate(signature.states)]
        functions += [writer.function(name, doc, exprs)] if stated else []
    imported = ", ".join(sorted(writer.called & set(FUNCTIONS)))
    head = f'"""Equations fitted by eqdisc. Its verdict: {result.verdict!r}."""\n\nimport numpy as np\n'
    head += f"from numpy import {imported}\n" * bool(imported)
    head += f"\nSTATES = {signature.states!r}\nINPUTS = {signature.inputs!r}\n"
    more = {"OUTPUTS": signature.outputs, "SPREAD": result.spread, "PROCESS_NOISE": result.process_noise}
    head += "".join(f"{name} = {value!r}\n" for name, value in more.items() if value)
    return "\n\n".join([head, *functions, *[_POSITIVE] * ("positive" in writer.called), *helpers])


class _Writer:
    """Writes functions of (t, state, *inputs), and notes what they have `called`."""

    def __init__(
        self, signature: Signature, names: dict[str, str], changes: Sequence[Expr], numbers: Mapping[str, Expr]
    ):
        self.signature, self.names, self.changes, self.numbers, self.called = (
            signature,
            names,
            changes,
            numbers,
            set[str](),
        )

    def function(
        self, name: str, doc: str, exprs: Sequence[Expr], more: Sequence[str] = (), tail: Sequence[str] = ()
    ) -> str:
        signature, names = self.signature, self.names
        time, inputs = names[signature.time], [names[name] for name in signature.inputs]
        body = [f"{', '.join(names[state] for state in signature.states)}{',' * (signature.dim == 1)} = state"]
        spare, earlier = (f"w{i}" for i in count(1) if f"w{i}" not in names.values()), {}
        for node in (*nodes_of("at", exprs), *nodes_of("change", exprs)):
            if node[0] == "change":
                value = f"change[{self.changes.index(node)}]"
            elif (source := node[1][1]) in signature.states:
                value = f"past({self._text(node[2])})[{signature.states.index(source)}]"
            else:
                value = "{0}({1}) if callable({0}) else {0}".format(names[source], self._text(node[2]))
            earlier[node] = ("name", next(spare))
            body.append(f"{earlier[node][1]} = {value}")
        body += [f"{name} = {name}({time}) if callable({name}) else {name}" for name in inputs]
        body += ["values = np.array([", *(f"    {self._text(expr, earlier)}," for expr in exprs), "], dtype=float)"]
        lines = "".join(f"    {line}\n" for line in [f'"""{doc}"""', *body, *tail, "return values"])
        return f"def {name}({', '.join([time, 'state', *inputs, *more])}):\n{lines}"

    def _text(self, expr: Expr, earlier: Mapping[Expr, Expr] | None = None) -> str:
        own = {f"§{name}": name for _, name in (earlier or {}).values()}
        expr = rewritten(expr, {node: var(f"§{name}") for node, (_, name) in (earlier or {}).items()})
        portable = _portable(substitute(expr, self.numbers), self.names | own)
        self.called |= {node[0] for node in walk(portable)}
        return unparse(portable)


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
