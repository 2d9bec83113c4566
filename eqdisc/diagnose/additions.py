"""What the default added to the plain equations of the measured columns, in words."""

from eqdisc.diagnose.evidence import Evidence
from eqdisc.expressions.digits import rounded
from eqdisc.expressions.tree import evaluate, nodes_of, variables
from eqdisc.fitted.model import Finding


def additions(evidence: Evidence) -> list[Finding]:
    structure, result = evidence.state.structure, evidence.result
    if structure is None or result.formula is None:
        return []
    field, signature, added = result.formula, result.source.signature, []
    exprs, columns = list(field.equations().values()), result.data.names
    hidden = [
        name
        for name in signature.states
        if name not in columns and name.removesuffix("_state") not in signature.outputs
    ]
    for name in hidden:
        if name.endswith("_dot"):
            added += [f"the rate of change {name}"] * (name.removesuffix("_dot") not in hidden)
        else:
            added.append(f"a hidden {'oscillation' if f'{name}_dot' in hidden else 'compartment'} {name}")
    for node in nodes_of("at", exprs):
        added.append(f"a dead time of {rounded(-evaluate(node[2], {signature.time: 0.0}))} for {node[1][1]}")
    for node in filter(field.is_switch, nodes_of("sign", exprs)):
        moment = -evaluate(node[1], {signature.time: 0.0})
        added.append(f"a switch at {signature.time} = {rounded(moment, evidence.samples.step / 3)}")
    for name, expr in zip(signature.outputs, result.observation.exprs, strict=True):
        added += [f"a direct effect of {u} on {name}" for u in variables(expr) if u in signature.inputs]
        added += [f"a sensor that loses the sign of {name}"] * (expr[0] == "abs")
    if cuts := structure.get("cuts"):
        more = f" and {len(cuts) - 3} more" * (len(cuts) > 3)
        added.append(f"a jump at {', '.join(map(evidence.place, cuts[:3]))}{more}, which a simulation does not repeat")
    added += ["noise in the dynamics"] * bool(result.process_noise)
    if not added:
        return []
    listed = ", ".join(added[:-1]) + " and " * (len(added) > 1) + added[-1]
    return [Finding("added", f"The data ask for more than their columns, so the model has {listed}.")]
