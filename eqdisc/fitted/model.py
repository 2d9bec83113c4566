"""A fitted field with all that is known about it, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.expressions.tree import Expr, substitute, to_sympy, variables
from eqdisc.fields.field import Field
from eqdisc.fields.observation import Observation
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.transition import Transition
from eqdisc.fitted.coverage import Coverage
from eqdisc.search.score import Alternative
from eqdisc.theory.budget import Budget

_JUMP_WIDTH = 1e-5  # of its argument's range: an adaptive solver cannot follow a true jump where the motion sticks


@dataclass(frozen=True)
class Finding:
    """One reason for the verdict. As text, it gives the evidence and then the remedy.

    Attributes:
        kind: A fixed word for programs to test; docs/verdict.md lists them.
    """

    kind: str
    evidence: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.evidence} {self.remedy}".strip()


@dataclass(frozen=True, repr=False, eq=False)
class FittedModel:
    """The plain data of a `Result`. Everything is in the user's names and units.

    Attributes:
        source: The field, in its NumPy form.
        data: What it was fitted to.
        flags: Why each value did not count as an ordinary reading, as a `Flag`, (samples, dim).
        fitted: The best estimate of every state, hidden ones too, at the samples of each run: (time, dim) each.
        noise: The rms size of the noise in each of the `channels`; NaN for a hidden one.
        covariance: Of the field's parameters; empty for a network.
        freedom: The degrees of freedom behind it, for Student's t.
        options: The chosen model, its close rivals and the best model of each size, most probable first.
        library: The terms without inner constants that the search chose among, or those of a linear model.
        lipschitz: The field's largest slope on the region that the data cover.
        distance: The exact Hausdorff distance between the data and the model's curves, over short windows.
        settings: What the fit was asked for, and what it settled on, as plain data.
        certificate: With stated assumptions, what `certify` finds on the region, as plain data.
        intervals: The 95% interval of each parameter from its profile, (parameters, 2), where those were found.
        deviations: Under "spread" and "process_noise", each one's value and the ends of its 95% interval, by name.
        effect_errors: The standard error of the logarithm of each run's own constants, (runs, constants that vary).
        held_out: For a model that is not exact, each column's rms error in forecasts of data that it was not fitted to.
        log_likelihood: Of the readings that were used. None with censoring, with randomness besides white noise, and
            where the fitted curves are no whole solutions.
    """

    source: Field
    transition: Transition
    observation: Observation
    data: Trajectories
    flags: Array
    fitted: tuple[Array, ...]
    noise: Array
    covariance: Array
    freedom: float
    budget: Budget
    verdict: str
    findings: tuple[Finding, ...]
    options: tuple[Alternative, ...]
    library: tuple[Expr, ...]
    lipschitz: float
    distance: float
    settings: Mapping[str, Any]
    certificate: Mapping[str, Any] | None = None
    intervals: Array | None = None
    deviations: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    effect_errors: Array | None = None
    held_out: Mapping[str, float] = field(default_factory=dict)
    log_likelihood: float | None = None

    @property
    def spread(self) -> dict[str, float]:
        """For each constant that varies between runs, the standard deviation of its logarithm."""
        return {name: entry[0] for name, entry in self.deviations.get("spread", {}).items()}

    @property
    def process_noise(self) -> dict[str, float]:
        """For each state with noise in its dynamics, s in dx = f dt + s dW; for a map, the deviation in one step."""
        return {name: entry[0] for name, entry in self.deviations.get("process_noise", {}).items()}

    @property
    def states(self) -> tuple[str, ...]:
        return self.source.signature.states

    @property
    def channels(self) -> tuple[str, ...]:
        """The states, and then the measured columns that are functions of them."""
        return self.source.signature.channels

    @cached_property
    def between(self) -> dict[str, str]:
        """What each input does between samples, in the fit and in every simulation."""
        names = self.source.signature.inputs
        return dict(zip(names, self.data.rules(names), strict=True))

    def reads(self, name: str) -> bool:
        """Whether a simulation depends on an input."""
        stated = any(name in variables(expr) for kind, _, expr in self.statements if kind != "start")
        return stated or self.source.reads(name) or name in self.source.signature.doses

    @cached_property
    def equations(self) -> dict[str, Any]:
        """{state: SymPy expression}. A constant that differs by run stays a symbol. A network has none."""
        return {state: to_sympy(expr) for state, expr in self.source.equations().items()}

    @property
    def statements(self) -> list[tuple[str, str, Expr]]:
        """The formulas besides the equations: ("measured", "start" or "jump", the column or state, the formula)."""
        starts = [("start", self.states[k], expr) for k, expr in self.transition.starts.items() if variables(expr)]
        jumps = [("jump", self.states[k], expr) for k, expr in self.transition.jumps.items()]
        outputs = zip(self.source.signature.outputs, self.observation.exprs, strict=False)
        return [*(("measured", name, expr) for name, expr in outputs), *starts, *jumps]

    @cached_property
    def measured(self) -> dict[str, Any]:
        """{column: SymPy expression}, for the columns that are not states."""
        numbers = self.formula.numbers() if self.formula else {}
        return {name: to_sympy(substitute(expr, numbers)) for kind, name, expr in self.statements if kind == "measured"}

    @property
    def formula(self) -> SymbolicField | None:
        """The field, if it is one of named terms and constants."""
        return self.source if isinstance(self.source, SymbolicField) else None

    @property
    def terms(self) -> dict[str, dict[Expr, float]]:
        return self.formula.terms() if self.formula else {}

    @cached_property
    def points(self) -> Array:
        """The fitted curves as points (samples, width) that the field can read."""
        return self.samples.points(np.vstack(self.fitted))

    @cached_property
    def predicted(self) -> Array:
        """Every channel at those points, without its noise, (samples, channels)."""
        return self.observation.readings(self.source, self.points)

    @cached_property
    def samples(self) -> Samples:
        """The data as they were given, with all runs end to end."""
        return Samples.of(self.data, self.states, self.source.signature.inputs, self.source.signature.outputs)

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """One row for each value that did not count as an ordinary reading: run, time, column, value and reason."""
        s, (i, k) = self.samples, np.nonzero(self.flags)
        run, column = np.array(self.data.labels)[s.run[i]], np.array(self.channels)[k]
        reason = [Flag(flag).name.lower() for flag in self.flags[i, k]]
        return pd.DataFrame({"run": run, "time": s.t[i], "column": column, "value": s.y[i, k], "reason": reason})

    @cached_property
    def usual_start(self) -> Array:
        """The mean of the runs' fitted starts, each before any dose at its first sample, (dim,)."""
        s, opens = self.samples, np.flatnonzero(self.samples.first)
        x = self.points[opens, : s.dim]
        if self.transition.jumps:
            x = 2 * x - [
                self.transition.dosed(self.source, start, s[i : i + 1]) for start, i in zip(x, opens, strict=True)
            ]
        return x.mean(axis=0)

    @cached_property
    def coverage(self) -> Coverage:
        """Where the data lie."""
        return Coverage(self.points, len(self.states))

    @cached_property
    def flow(self) -> Field:
        """The field as it is simulated: each jump of a sign term is a steep slope."""
        return self.source.softened(self.points, _JUMP_WIDTH)
