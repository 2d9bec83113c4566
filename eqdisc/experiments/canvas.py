"""A figure that is saved when the drawing is done, with no global plotting state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


@contextmanager
def canvas(out: Path, name: str, title: str, *panels: tuple[str, str]) -> Iterator[Any]:
    """One axes for each (x label, y label) of `panels`, saved with their legends as `out/name.png`."""
    figure = Figure(figsize=(1.5 + 4.8 * len(panels), 4.4), layout="constrained")
    figure.suptitle(title)
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    yield row
    for axes, (across, up) in zip(row, panels, strict=True):
        axes.set(xlabel=across, ylabel=up)
        # Below the axes: finding the best place inside would test it against every point.
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False, fontsize="small")
    Path(out).mkdir(parents=True, exist_ok=True)
    figure.savefig(Path(out) / f"{name}.png", dpi=130)
