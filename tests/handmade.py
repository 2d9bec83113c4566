"""Results whose equations are written down and not fitted, so that tests know their exact solutions."""

import math

import numpy as np

from eqdisc import Result, Trajectories
from eqdisc.expressions.parser import parse
from eqdisc.fields.field import Field
from eqdisc.fields.observation import Observation
from eqdisc.fields.signature import Signature
from eqdisc.fields.symbolic import Constant, Part, SymbolicField, axis
from eqdisc.solve.collocation import Collocation
from eqdisc.theory import Assumption, Budget


def handmade(equations, constants=None, *, errors=None, inputs=(), between="hold", runs=("1",), time="t", **fields):
    """A result whose data fill the cube [-2, 2]. A constant given as a list differs by run."""
    constants, states = constants or {}, tuple(equations)
    signature = Signature(states, tuple(inputs), time, tuple(runs))
    names = [*signature.variables, *constants]
    parts = [Part(parse(text, names), axis(k, len(states)), free=False) for k, text in enumerate(equations.values())]
    slots = [Constant(name, by_run=np.ndim(value) > 0) for name, value in constants.items()]
    source = SymbolicField(signature, parts, slots, np.hstack([[], *constants.values()]))

    t, rng = np.linspace(0, 1, 200), np.random.default_rng(0)
    x = rng.uniform(-2, 2, (len(runs), len(t), len(states)))
    u = {name: np.linspace(-2, 2, len(t)) for name in inputs}
    assumptions = {name: Assumption(1, "estimated") for name in ("lipschitz", "offset", "noise_bound")}
    defaults = {
        "source": source,
        "transition": Collocation(),
        "observation": Observation(),
        "data": Trajectories(t, x, states, inputs=u, between=between, labels=runs, time_name=time),
        "flags": np.zeros((len(runs) * len(t), len(states)), dtype=np.int8),
        "fitted": tuple(x),
        "noise": np.full(len(states), 0.01),
        "covariance": np.diag(np.square(np.full(len(source.parameters), 1e-3) if errors is None else errors)),
        "freedom": 1e9,
        "budget": Budget(*[math.inf] * 6, assumptions, False, True, "The error budget says nothing here."),
        "verdict": "supported",
        "findings": (),
        "options": (),
        "library": (),
        "lipschitz": 1.0,
        "distance": 0.0,
        "settings": {},
    }
    return Result(**defaults | fields)


class TanhField(Field):
    """A small network in two states that gives only its rates in torch."""

    @classmethod
    def random(cls, signature):
        return cls(signature, 0.5 * np.random.default_rng(0).standard_normal(52))

    def tensor_rates(self, z, parameters):
        inner, bias, outer, shift = parameters.split([20, 10, 20, 2])
        return (z[..., :2] @ inner.view(2, 10) + bias).tanh() @ outer.view(10, 2) + shift
