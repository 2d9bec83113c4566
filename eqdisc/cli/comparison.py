"""The table and the plot that end a sweep."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from eqdisc.cli.arguments import number_or_name
from eqdisc.data.tables.writing import write_csv
from eqdisc.folders import METRICS, RECORD, SUMMARY, is_finished, write_whole

TABLE, PLOT = "sweep.csv", "sweep.png"
_TAGS = {"field_error": "error/field", "held_out": "error/held_out", "E_total": "budget/E_total"}
_PLOTTED = {
    "field_error": "relative error of the true field",
    "held_out": "held-out error / noise",
    "seconds": "seconds",
}


@dataclass(frozen=True)
class _Job:
    name: str
    options: dict[str, str]
    outcome: dict[str, Any]  # only `error`, if it has no result


def compare(folder: Path) -> dict[str, str]:
    """Print and save the comparison of the jobs in `folder`. Returns why each job without a result has none."""
    records = sorted(folder.glob(f"*/{RECORD}"), key=lambda path: (len(path.parent.name.partition("-")[0]), path))
    jobs = [_job(record) for record in records]
    if not jobs:
        return {}
    keys = dict.fromkeys(key for job in jobs for key in job.options)
    varied = [key for key in keys if len({job.options.get(key) for job in jobs}) > 1]
    measures = [name for name in ("verdict", *_TAGS, "seconds", "error") if any(name in j.outcome for j in jobs)]
    header = ["job", *varied, *measures]
    rows = [[job.name, *map(job.options.get, varied), *map(job.outcome.get, measures)] for job in jobs]

    text = io.StringIO()
    write_csv(text, header, [[row[0], *map(_typed, row[1:])] for row in rows])
    done = [job for job in jobs if "error" not in job.outcome]
    write_whole(folder, ({PLOT: _plot(done, varied)} if done else {}) | {TABLE: text.getvalue().encode()})

    shown = len(header) - ("error" in measures)
    table = Table(*header[:shown], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.3g}" if isinstance(cell, float) else cell or "-" for cell in row[:shown]))
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)
    print(f"Table: {folder / TABLE}", *[f"Plot:  {folder / PLOT}"] * bool(done), sep="\n")
    return {job.name: job.outcome["error"] for job in jobs if "error" in job.outcome}


def _typed(cell: Any) -> Any:
    return number_or_name(cell) if isinstance(cell, str) and cell.startswith("-") else cell


def _job(path: Path) -> _Job:
    record, folder = json.loads(path.read_bytes()), path.parent
    options = {key.lstrip("+"): value for key, _, value in (entry.partition("=") for entry in record["overrides"])}
    if not is_finished(folder):
        return _Job(folder.name, options, {"error": record.get("error", "Its result is gone.")})
    summary, metrics = (json.loads((folder / name).read_bytes()) for name in (SUMMARY, METRICS))
    outcome = {name: float(metrics[tag]) for name, tag in _TAGS.items() if metrics.get(tag, "nan") != "nan"}
    return _Job(folder.name, options, {"verdict": summary["verdict"], "seconds": record.get("seconds"), **outcome})


def _plot(jobs: list[_Job], varied: list[str]) -> bytes:
    """A panel for each measure, against the first option that is a number, or else the first. Seeds are repeats."""
    keys = [key for key in varied if key != "seed"] or varied
    numeric = [key for key in keys if all(isinstance(number_or_name(j.options.get(key, "")), float) for j in jobs)]
    across = [*numeric, *keys, ""][0]
    series: dict[str, list[_Job]] = {}
    for job in jobs:
        series.setdefault(", ".join(f"{k}={job.options.get(k)}" for k in keys if k != across), []).append(job)
    labels = list(dict.fromkeys(job.options.get(across, "") for job in jobs))
    places = {label: float(label) if numeric else k for k, label in enumerate(labels)}

    measures = [name for name in _PLOTTED if any(name in job.outcome for job in jobs)]
    figure = Figure(figsize=(0.5 + 4 * len(measures), 4.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        for k, (label, members) in enumerate(series.items()):
            shift = 0 if numeric else 0.5 * (k + 0.5) / len(series) - 0.25
            x = np.array([places[job.options.get(across, "")] + shift for job in members])
            y = np.array([job.outcome.get(name, np.nan) for job in members], dtype=float)
            axes.plot(x, y, "o", color=f"C{k}", alpha=0.7, label=_as_text(label) if name == measures[0] else None)
            if numeric:
                axes.plot(np.unique(x), [np.median(y[x == place]) for place in np.unique(x)], color=f"C{k}")
        axes.set(xlabel=_as_text(across), ylabel=_PLOTTED[name], yscale="linear" if name == "seconds" else "log")
        if name == "seconds":
            axes.set_ylim(bottom=0)
        if not numeric:
            axes.set_xticks(range(len(labels)), map(_as_text, labels), rotation=30 * (len(labels) > 3))
            axes.set_xlim(-0.5, len(labels) - 0.5)
        elif 0 < 10 * min(places.values()) <= max(places.values()):
            axes.set_xscale("log")
    if len(series) > 1:
        figure.legend(loc="outside lower center", ncols=min(len(series), 3), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _as_text(label: str) -> str:
    return label.replace("$", r"\$")
