"""A result on disk: result.json, and its arrays in weights.npz. Both are plain data; loading executes nothing."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from eqdisc.data.trajectories import BY_NAME, BY_VALUE, Trajectories
from eqdisc.errors import InputError
from eqdisc.expressions.parser import parse, unparse
from eqdisc.fields import kinds
from eqdisc.fields.measured import Measured
from eqdisc.fields.neural import NeuralField
from eqdisc.fields.observation import Observation
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fields.torch_field import WrongModuleError
from eqdisc.fitted.model import Finding, FittedModel
from eqdisc.folders import ARRAYS, CHECKPOINT, SUMMARY, claimed, write_whole
from eqdisc.search.score import Alternative
from eqdisc.solve.collocation import Collocation
from eqdisc.solve.experiment import Experiment
from eqdisc.solve.maps import Map
from eqdisc.solve.reactions import Reactions
from eqdisc.theory.budget import Budget

FORMAT = 2  # the newest. A result is written in the oldest format that holds it.

# The closed tables of what a saved result may name, each with the kind that goes without saying.
TRANSITIONS: dict[str, Any] = {kind.kind: kind for kind in (Collocation, Experiment, Map, Reactions)}
OBSERVATIONS: dict[str, Any] = {kind.kind: kind for kind in (Observation, Measured)}
_PARTS = {"transition": (TRANSITIONS, Collocation.kind), "observation": (OBSERVATIONS, Observation.kind)}


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON, which has no infinity and no NaN. Those, and other types, become text."""
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(entry) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    fits = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
    return value if fits else str(value)


def _checksums(summary: Mapping[str, Any], arrays: bytes) -> dict[str, str]:
    contents = {SUMMARY: json.dumps(summary, sort_keys=True).encode(), ARRAYS: arrays}
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def save(result: FittedModel, folder: Path) -> None:
    with claimed(folder, ARRAYS):
        write_whole(folder, files(result))


def files(result: FittedModel) -> dict[str, bytes]:
    """The contents of a saved result, by file name. The last marks its folder as finished."""
    data, source, buffer = result.data, result.source, io.BytesIO()
    more: dict[str, Any] = {name: array for name in _OPTIONAL if (array := getattr(result, name)) is not None}
    more |= {
        f"{kind} {data.names.index(name)}": np.concatenate(runs)
        for kind in BY_VALUE
        for name, runs in getattr(data, kind).items()
    }
    stated = {kind: names for kind in BY_NAME if (names := getattr(data, kind))}
    newer = (
        more.keys() - {"intervals"}
        or stated
        or any((np.diff(t) == 0).any() for t in data.t)
        or isinstance(source, NeuralField)
    )
    np.savez(
        buffer, parameters=source.parameters, covariance=result.covariance, fitted=np.vstack(result.fitted),
        t=np.concatenate(data.t), x=np.vstack(data.x), u=np.vstack(data.u), lengths=[len(t) for t in data.t],
        flags=result.flags, **more,
    )  # fmt: skip
    parts = {name: getattr(result, name) for name in _PARTS}
    parts = {
        name: {"kind": part.kind, **part.describe()} for name, part in parts.items() if part.kind != _PARTS[name][1]
    }
    summary = plain(
        {
            "format": 1 if data.between in ("hold", "linear") and not (parts or newer) else 2,
            **parts,
            "equations": {state: unparse(expr) for state, expr in source.equations().items()},
            "verdict": result.verdict,
            "findings": [asdict(finding) for finding in result.findings],
            "budget": asdict(result.budget),
            **{name: getattr(result, name) for name in _NUMBERS},
            "noise": result.noise,
            "certificate": result.certificate,
            "settings": result.settings,
            "data": {name: getattr(data, name) for name in ("names", "input_names", *_ABOUT_DATA)} | stated,
            "deviations": result.deviations,
            "held_out": result.held_out,
            "log_likelihood": result.log_likelihood,
            "field": kinds.describe(source),
            "options": [
                {"field": o.source.describe(), "parameters": o.source.parameters, "score": o.score, "misfit": o.misfit}
                for o in result.options
            ],
            "library": [unparse(term) for term in result.library],
        }
    )
    summary["checksums"] = _checksums(summary, buffer.getvalue())
    # A file name that is not UTF-8 may be among the notes. Its stray bytes become JSON's own escapes.
    text = json.dumps(summary, indent=1, ensure_ascii=False).encode(errors="backslashreplace")
    return {ARRAYS: buffer.getvalue(), SUMMARY: text}


_NUMBERS = ("freedom", "lipschitz", "distance")
_OPTIONAL = ("intervals", "effect_errors")
_ABOUT_DATA = ("between", "labels", "time_name", "time_unit", "notes")


def contents(folder: Path, module: Any = None) -> dict[str, Any]:
    """The data of the `FittedModel` that was saved in `folder`, by name."""
    damaged = "Restore it from a copy, or run the fit again."
    try:
        summary, arrays = json.loads((folder / SUMMARY).read_bytes()), (folder / ARRAYS).read_bytes()
        if summary["format"] > FORMAT:
            refusal = f"{folder / SUMMARY} has format {summary['format']}, newer than {FORMAT}. Upgrade eqdisc."
        else:
            saved = summary.pop("checksums")
            changed = [name for name, checksum in _checksums(summary, arrays).items() if saved[name] != checksum]
            if not changed:
                return _restored(summary, np.load(io.BytesIO(arrays), allow_pickle=False), module)
            refusal = f"{folder / changed[0]} was edited or cut short after it was saved. {damaged}"
    except WrongModuleError:
        raise
    except OSError as error:
        remedy = "Repeat its fit to resume it." if (folder / CHECKPOINT).exists() else "Check the path."
        raise InputError(f"{folder} is not a finished run: {error.filename}: {error.strerror}. {remedy}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder / SUMMARY} is cut short or is not an eqdisc result. {damaged}") from error
    raise InputError(refusal)


def _restored(summary: Mapping[str, Any], arrays: Mapping[str, Any], module: Any) -> dict[str, Any]:
    source, about = kinds.restore(summary["field"], arrays["parameters"], module=module), summary["data"]
    t, x, u, fitted = (np.split(arrays[name], np.cumsum(arrays["lengths"])[:-1]) for name in ("t", "x", "u", "fitted"))
    inputs: dict[str, Any] = {name: [run[:, k] for run in u] for k, name in enumerate(about["input_names"])}
    stated: dict[str, Any] = {kind: about.get(kind, ()) for kind in BY_NAME}
    for kind in BY_VALUE:
        keys = {name: key for k, name in enumerate(about["names"]) if (key := f"{kind} {k}") in arrays}
        stated[kind] = {name: np.split(arrays[key], np.cumsum(arrays["lengths"])[:-1]) for name, key in keys.items()}
    return dict(
        **{name: arrays.get(name) for name in _OPTIONAL},
        held_out=summary.get("held_out", {}),
        log_likelihood=None if (found := summary.get("log_likelihood")) is None else float(found),
        deviations={
            kind: {name: [float(number) for number in entry] for name, entry in entries.items()}
            for kind, entries in summary.get("deviations", {}).items()
        },
        **{
            name: table[summary[name]["kind"]].restore(summary[name]) if name in summary else table[usual]()
            for name, (table, usual) in _PARTS.items()
        },
        source=source,
        data=Trajectories(t, x, about["names"], inputs=inputs, **stated, **{name: about[name] for name in _ABOUT_DATA}),
        flags=arrays["flags"] if "flags" in arrays else np.zeros(arrays["fitted"].shape, dtype=np.int8),
        fitted=tuple(fitted),
        noise=np.array(summary["noise"], dtype=float),
        covariance=arrays["covariance"],
        budget=Budget.from_dict(summary["budget"]),
        verdict=summary["verdict"],
        findings=tuple(Finding(**finding) for finding in summary["findings"]),
        options=tuple(
            Alternative(
                SymbolicField.restore(source.signature, o["field"], o["parameters"]),
                float(o["score"]),
                float(o["misfit"]),
            )
            for o in summary["options"]
        ),
        library=tuple(parse(text, source.signature.variables) for text in summary["library"]),
        settings=summary["settings"],
        certificate=summary["certificate"],
        freedom=float(summary["freedom"]),
        lipschitz=float(summary["lipschitz"]),
        distance=float(summary["distance"]),
    )
