"""`Result`: a fitted field with all that is known about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from eqdisc.data.artefacts import Flag
from eqdisc.data.samples import Samples
from eqdisc.data.tables.writing import write_csv
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.fields.base import Field
from eqdisc.fields.expression import Expr, to_sympy
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.result import certification, export
from eqdisc.result.constants import constants_table
from eqdisc.result.coverage import Coverage
from eqdisc.result.rounding import tolerances
from eqdisc.result.simulation import Simulation, simulate, smoothed
from eqdisc.result.summary import BySize, Summary
from eqdisc.theory.budget import Budget
from eqdisc.theory.certificate import Certificate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from eqdisc.fields.module import FieldModule


def equations_of(field: Field, run: int | None = None) -> dict[str, Any]:
    """{state: SymPy expression}; empty for a field that is no formula."""
    if not isinstance(field, SymbolicField):
        return {}
    return {state: to_sympy(expr) for state, expr in field.equations(run).items()}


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


@dataclass(frozen=True)
class Option:
    """A model that the search fitted.

    Attributes:
        score: −2 log of its posterior odds against the chosen model, which has 0.
        misfit: Its rms residual, as a multiple of the chosen model's.
    """

    source: SymbolicField
    score: float
    misfit: float

    @property
    def size(self) -> int:
        """The number of terms that were chosen for it."""
        return len(self.source.free)

    @property
    def equations(self) -> dict[str, Any]:
        return equations_of(self.source)


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What `fit` returns and `load` restores. Everything is in the user's names and units.

    Attributes:
        source: The field, in its NumPy form.
        data: What it was fitted to.
        flags: Why each value did not count as an ordinary reading, as a `Flag`, (samples, dim).
        fitted: The best estimate of every state, hidden ones too, at the samples of each run: (time, dim) each.
        noise: The rms size of the noise in each state, (dim,); NaN for a hidden one.
        covariance: Of the field's parameters; empty for a network.
        freedom: The degrees of freedom behind it, for Student's t.
        options: The chosen model, its close rivals and the best model of each size, most probable first.
        library: The terms without inner constants that the search chose among, or those of a linear model.
        lipschitz: The field's largest slope on the region that the data cover.
        distance: The exact Hausdorff distance between the data and the model's curves, over short windows.
        settings: What the fit was asked for, and what it settled on, as plain data.
        certificate: With stated assumptions, what `certify` finds on the region, as plain data.
    """

    source: Field
    data: Trajectories
    flags: Array
    fitted: tuple[Array, ...]
    noise: Array
    covariance: Array
    freedom: float
    budget: Budget
    verdict: str
    findings: tuple[Finding, ...]
    options: tuple[Option, ...]
    library: tuple[Expr, ...]
    lipschitz: float
    distance: float
    settings: Mapping[str, Any]
    certificate: Mapping[str, Any] | None = None

    @property
    def states(self) -> tuple[str, ...]:
        return self.source.signature.states

    @cached_property
    def between(self) -> dict[str, str]:
        """What each input does between samples, in the fit and in every simulation."""
        names = self.source.signature.inputs
        return dict(zip(names, self.data.rules(names), strict=True))

    @cached_property
    def equations(self) -> dict[str, Any]:
        """{state: SymPy expression}. A constant that differs by run stays a symbol. A network has none."""
        return equations_of(self.source)

    @property
    def terms(self) -> dict[str, dict[Expr, float]]:
        return self.source.terms() if isinstance(self.source, SymbolicField) else {}

    @cached_property
    def constants(self) -> "pd.DataFrame":
        """One row for each fitted number: equation, name, value, low and high (95%), error, support and run."""
        return constants_table(self.source, self.covariance, self.freedom, self.options)

    @property
    def by_size(self) -> BySize:
        """{number of terms: the best `Option` with that many}. It prints as a table; `Sindy(size=...)` picks one."""
        return BySize(self)

    @cached_property
    def field(self) -> "FieldModule":
        """The field as a torch module with forward(t, x)."""
        from eqdisc.fields.module import FieldModule

        return FieldModule(self.source, self.lipschitz)

    @cached_property
    def points(self) -> Array:
        """The fitted curves as points (samples, width) that the field can read."""
        s = self.samples
        return self.source.signature.points(np.vstack(self.fitted), s.u, s.t, s.run)

    @cached_property
    def samples(self) -> Samples:
        """The data as they were given, with all runs end to end."""
        return Samples.of(self.data, self.states, self.source.signature.inputs)

    @cached_property
    def left_out(self) -> "pd.DataFrame":
        """One row for each value that did not count as an ordinary reading: run, time, column, value and reason."""
        import pandas as pd

        s, (i, k) = self.samples, np.nonzero(self.flags)
        run, column = np.array(self.data.labels)[s.run[i]], np.array(self.states)[k]
        reason = [Flag(flag).name.lower() for flag in self.flags[i, k]]
        return pd.DataFrame({"run": run, "time": s.t[i], "column": column, "value": s.y[i, k], "reason": reason})

    @cached_property
    def tolerances(self) -> Array:
        """How far each parameter may be rounded when it is printed."""
        return tolerances(self, self.source, self.covariance)

    @cached_property
    def coverage(self) -> Coverage:
        """Where the data lie."""
        return Coverage(self.points, len(self.states))

    @cached_property
    def flow(self) -> Field:
        """The field as it is simulated: each jump of a sign term is a steep slope."""
        return smoothed(self.source, self.points)

    def __repr__(self) -> str:
        return Summary(self).text()

    def _repr_html_(self) -> str:
        return Summary(self).html()

    def plot(self) -> "Figure":
        """The data against the simulation with its band, and the residuals, as a pyplot figure."""
        from eqdisc.result.plots import overview

        return overview(self)

    def simulate(
        self,
        x0: Sequence[float] | Mapping[str, float] | Array,
        t: ArrayLike,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        run: str | None = None,
    ) -> Simulation:
        """Solve the equations from `x0` at t[0].

        Args:
            x0: In the order of `states`, or by name.
            inputs: For each input, its samples at `t` or one number. Between samples it behaves as in the data.
            run: The label of the run whose constants to use, where they differ by run.
        """
        return simulate(self, x0, t, inputs, run)

    def certify(self, **assumptions: float) -> Certificate:
        """`eqdisc.certify` on this result and its data, under the fit's stated assumptions or the ones given here."""
        return certification.certificate_of(self, assumptions)

    def next_starts(self, count: int = 1, *, region: ArrayLike | None = None) -> Array:
        """The starts (count, dim) of the further runs that would teach the most about the field, best first.

        Args:
            region: One (low, high) for each state: where the field is wanted, and where a run can be started.
                By default, the range of the data.
        """
        from eqdisc.result.next_starts import next_starts

        return next_starts(self, count, region)

    def to_latex(self) -> str:
        """The equations as an `aligned` block, with the digits that the data support. It needs amsmath."""
        return export.latex(self)

    def to_python(self, *, run: str | None = None) -> str:
        """The source of a module that needs only NumPy, whose `f(t, x, *inputs)` suits `solve_ivp`."""
        return export.python(self, run)

    def constants_to_csv(self, target: str | Path | TextIO) -> None:
        """Write `constants` to a path or an open file, with no name that a spreadsheet would run as a formula."""
        write_csv(target, list(self.constants.columns), self.constants.to_numpy().tolist())

    def save(self, folder: str | Path) -> None:
        """Write the result as plain data. A folder that already holds one is refused."""
        from eqdisc.result.storage import save

        save(self, Path(folder))
