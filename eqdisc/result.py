"""`Result`: a fitted model with the methods that users call. Each is a delegate."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TextIO

from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.figure import Figure
lazy from torch import nn

from eqdisc.data.tables.writing import write_csv
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.diagnose import certification
from eqdisc.errors import InputError
from eqdisc.exchange.sbml_export import sbml
from eqdisc.expressions.tree import nodes_of
from eqdisc.fitted import export, storage
from eqdisc.fitted.constants import rows, subject_rows, table
from eqdisc.fitted.forecast import Forecast, forecast
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.simulation import Simulation, simulate
from eqdisc.report.summary import BySize, Summary
from eqdisc.theory.certificate import Certificate
lazy from eqdisc.diagnose.next_starts import next_starts
lazy from eqdisc.fields.module import VectorField
lazy from eqdisc.report.plots import overview


class Result(FittedModel):
    """What `fit` returns and `load` restores. `FittedModel` lists its data."""

    @cached_property
    def constants(self) -> pd.DataFrame:
        """One row for each fitted number: equation, name, value, low and high (95%), error, support and run."""
        return table(rows(self))

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Each run's own value of each constant that varies, with the columns of `constants`."""
        return table(subject_rows(self))

    @property
    def by_size(self) -> BySize:
        """{number of terms: the best `Alternative` with that many}. It prints as a table."""
        return BySize(self)

    @cached_property
    def field(self) -> VectorField:
        """The field as a torch module with forward(t, x)."""
        if nodes_of("at", self.source.equations().values()):
            raise InputError("A field with a delay is no function of t and x alone. Use simulate() or to_python().")
        return VectorField(self.source, self.lipschitz)

    def __repr__(self) -> str:
        return Summary(self).text()

    def _repr_html_(self) -> str:
        return Summary(self).html()

    def plot(self) -> Figure:
        """The data against the simulation with its band, and the residuals, as a pyplot figure."""
        return overview(self)

    def simulate(
        self,
        x0: Sequence[float] | Mapping[str, float] | Array,
        t: ArrayLike,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        run: str | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Solve the equations from `x0` at t[0], before any dose at that time.

        Args:
            x0: In the order of `states`, or by name. If only the measured columns are given, the hidden states start
                as in the fitted runs.
            inputs: For each input, its samples at `t` or one number. Between samples it behaves as in the data.
            run: The label of the run whose constants to use, where they differ by run. Without one,
                constants that vary take their typical values, and the band is that of a new subject.
            seed: Of the sample paths.
        """
        return simulate(self, x0, t, inputs, run, seed)

    def forecast(self, data: Trajectories, *, warmup: int | None = None) -> Forecast:
        """Predict other data. The first `warmup` samples of each run find every state, and the rest run freely.

        By default the warm-up is a tenth of a run, from 1 to 50 samples.
        """
        return forecast(self, data, warmup)

    def certify(self, **assumptions: float) -> Certificate:
        """`eqdisc.certify` on this result and its data, under the fit's stated assumptions or the ones given here."""
        return certification.certificate_of(self, assumptions)

    def next_starts(self, count: int = 1, *, region: ArrayLike | None = None) -> Array:
        """The starts (count, dim) of the further runs that would teach the most about the field, best first.

        Args:
            region: One (low, high) for each state: where the field is wanted, and where a run can be started.
                By default, the range of the data.
        """
        return next_starts(self, count, region)

    def to_latex(self) -> str:
        """The equations as an `aligned` block, with the digits that the data support. It needs amsmath."""
        return export.latex(self)

    def to_python(self, *, run: str | None = None) -> str:
        """The source of a module that needs only NumPy, whose `f(t, x, *inputs)` suits `solve_ivp`."""
        return export.python(self, run)

    def to_sbml(self, *, run: str | None = None) -> str:
        """The equations as an SBML model, with the start and the first inputs of a `run`, or of the first."""
        return sbml(self, run)

    def constants_to_csv(self, target: str | Path | TextIO) -> None:
        """Write `constants` to a path or an open file, with no name that a spreadsheet would run as a formula."""
        write_csv(target, list(self.constants.columns), self.constants.to_numpy().tolist())

    def save(self, folder: str | Path) -> None:
        """Write the result as plain data. A folder that already holds one is refused."""
        storage.save(self, Path(folder))


def load(folder: str | Path, module: nn.Module | None = None) -> Result:
    """Open the result that `Result.save` or a run wrote in `folder`.

    Args:
        module: If a torch module was fitted, one of the same shape. A copy of it gets the saved weights.
    """
    return Result(**storage.contents(Path(folder), module))
