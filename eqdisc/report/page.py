"""report.html: one file that opens offline, and holds no script."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from eqdisc.fitted.forecast import Forecast
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import MATHML
from eqdisc.report.forecasts import forecasts
from eqdisc.report.plots import COLOURS, MOST_STATES, panels, style, through_time
from eqdisc.report.portraits import certificate_map, is_autonomous, phase_portrait
from eqdisc.report.stretches import Stretch, compare
from eqdisc.report.summary import BySize, Summary, template

_BUDGET = {
    "E_sampling": "starts that were not tried",
    "E_num": "noise, and the curve between samples",
    "E_meas": "the noise alone, a part of the line above",
    "E_train": "the fit",
    "E_total": "all of them",
}


def page(result: FittedModel, forecast: Forecast | None = None) -> str:
    """The report as HTML, with a `forecast` of other data if there is one."""
    summary, certificate, by_size = Summary(result), result.certificate, BySize(result)
    samples = result.samples
    informative = result.verdict != "uninformative"
    with style():
        stretches = compare(result, samples)
        figures = {"time": _image(through_time, result, samples, stretches)}
        if forecast:
            figures["forecast"] = _image(forecasts, forecast)
        if informative:
            figures["phase"] = _image(phase_portrait, result.source, result.points, [s.x for s in stretches])
        if informative and len(by_size) > 1:
            figures["sizes"] = _image(_error_against_size, result)
        if informative and certificate and certificate["upper"] is not None:
            figures["certificate"] = _image(certificate_map, result)
    return template("eqdisc.report", "page.html").render(
        result=result,
        summary=summary,
        forecast=str(forecast).splitlines(),
        samples=len(samples),
        figures=figures,
        remarks=list(_remarks(result, stretches)),
        arrows=len(result.states) == 2 and is_autonomous(result.source),
        sizes=[(option, by_size.equations(size, MATHML)) for size, option in by_size.items()],
        budget=[(name, getattr(result.budget, name), meaning) for name, meaning in _BUDGET.items()],
        settings=dict(flattened(result.settings)),
    )


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as (dotted name, value), without those that are unset."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value


def _image(draw: Callable[..., None], *arguments: Any) -> str:
    figure, svg = Figure(), io.BytesIO()
    draw(figure, *arguments)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _remarks(result: FittedModel, stretches: Sequence[Stretch]) -> Iterator[str]:
    """What the plot through time shows and leaves out."""
    if result.verdict != "uninformative":
        yield "Each simulation runs freely from the fitted start of its run."
    if any(np.isfinite(stretch.half).any() for stretch in stretches):
        yield "The band comes from the uncertainty of the constants, not the noise, and may be too thin to see."
    if any(len(stretch.restarts) for stretch in stretches):
        yield "At a dotted line it starts afresh, because it had diverged or its band had grown too wide to tell much."
    if len(stretches) < len(result.data):
        yield f"{len(stretches)} of the {len(result.data):,} runs are drawn on the left."
    if not all(stretch.whole for stretch in stretches):
        yield "Only the first part of a long run is drawn on the left."
    if len(result.states) > MOST_STATES:
        yield f"{MOST_STATES} of the {len(result.states)} states are drawn."
    if result.flags.any():
        yield "A cross marks a value that did not count as an ordinary reading; one off the axes is at their edge."
    yield "Residuals are the data minus the fitted curves, over all the data; the grey strip is twice the rms noise."


def _error_against_size(figure: Figure, result: FittedModel) -> None:
    axes, by_size = panels(figure, 1, 1, (4.8, 2.6), top=0.2)[0, 0], BySize(result)
    misfits = np.maximum([option.misfit for option in by_size.values()], 1e-12)
    axes.plot(list(by_size), misfits, "o-", color=COLOURS[0], markersize=5, linewidth=1.2)
    chosen = next(option for option in result.options if option.score == 0)
    axes.plot(chosen.size, 1, "o", color=COLOURS[1], markersize=12, markerfacecolor="none", label="chosen")
    if misfits.max() > 20 * misfits.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if misfits.max() < 300 * misfits.min() else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="number of terms", ylabel="rms residual / the chosen model's")
    axes.legend(loc="upper right")
