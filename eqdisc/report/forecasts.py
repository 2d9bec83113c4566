"""The plot of a forecast of other data."""

import numpy as np
from matplotlib.figure import Figure

from eqdisc.fitted.forecast import Forecast
from eqdisc.report.plots import COLOURS, GREY, MOST_STATES, dotted, label, limits, panels, thinned

_DRAWN = 1500  # samples of a run


def forecasts(figure: Figure, forecast: Forecast) -> None:
    """A row for each column: on the left the start of the first runs with the band, on the right all their errors."""
    data, names = forecast.data, list(forecast.error)[:MOST_STATES]
    grid = panels(figure, len(names), 2, (5.0, 2.8 if len(names) == 1 else 1.8), width_ratios=(5, 3))
    runs, drawn = list(zip(range(len(data)), COLOURS, strict=False)), slice(forecast.warmup + _DRAWN)
    for (left, right), name in zip(grid, names, strict=True):
        k = data.names.index(name)
        low, high = limits(*(data.x[r][drawn, k] for r, _ in runs), margin=0.5)
        for r, colour in runs:
            t, y, x = data.t[r], data.x[r][:, k], forecast.x[r][:, k]
            ends = [end[r][drawn, k].clip(low, high) for end in forecast.band]
            dotted(left, t[drawn], y[drawn], colour if len(runs) > 1 else GREY, len(t[drawn]) * len(runs))
            left.fill_between(t[drawn], *ends, color=colour, alpha=0.2, linewidth=0)
            left.plot(t[drawn], x[drawn].clip(low, high), color=colour, linewidth=1.2)
            left.axvline(t[np.clip(forecast.warmup - 1, 0, len(t) - 1)], color=colour, linestyle=":", linewidth=1)
            some = thinned(len(t), _DRAWN)
            dotted(right, t[some], (y - x.clip(2 * low - high, 2 * high - low))[some], colour, len(some) * len(runs))
        right.axhline(0, color=GREY, linewidth=0.6)
        left.set_ylabel(label(name, 24))
    for top, bottom, title in zip(grid[0], grid[-1], ("Data, forecast and 95% band", "Errors"), strict=True):
        top.set_title(title)
        bottom.set_xlabel(label(data.time_name + f" ({data.time_unit})" * bool(data.time_unit)))
