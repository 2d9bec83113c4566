"""`Trajectories`: the one form in which data enter eqdisc."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from eqdisc.data.inputs import DOSE, RULES, resampled, rule_costs
from eqdisc.data.inputs import Array as Array
from eqdisc.errors import InputError
from eqdisc.options import check_among

MAX_STATES = 200
MAX_VALUES = 20_000_000
# The fit takes powers and products of columns, which must stay inside the range of a float.
LARGEST, SMALLEST = 1e25, 1e-25
# What may be said of the readings: of each value of a state, and of a state as a whole.
BY_VALUE, BY_NAME = ("errors", "censored"), ("counts", "lognormal")


class Trajectories:
    """Samples of one or more runs of the same system.

    Arrays may be NumPy, torch, pandas or lists. They are copied.

    Args:
        t: Times in order, (time,), or one such array for each run. Samples at one time are replicates.
        x: States, as (time,), (time, dim), (trajectory, time, dim) or a list of (time, dim). With one `t` for each
            run, a run may also be (time,). NaN is a missing value.
        names: One name for each state; by default a DataFrame's own, or x0, x1, ...
        inputs: Measured inputs by name, each (time,), one number, or for each run an array or one number (a setting).
        between: What the inputs do between samples: "hold", "linear" or "cubic", for all or as {input: rule}. With
            "auto" a fit chooses. The same rule fills their missing values.
        doses: Amounts that are given at once, at their sample's time, in the form of `inputs`. They become inputs with
            the rule "dose". NaN is no dose.
        errors: The standard deviation of each value of some states, in the form of `inputs`.
        censored: For some states, in that form: -1 where the reading was under the value in `x`, 1 where over, else 0.
        counts, lognormal: The states that are Poisson counts, and those whose noise is log-normal.
        labels: One label for each run; by default 1, 2, ...
        time_name: What the time column is called.
        time_unit: The unit of time, where it is known.
        notes: What a reader inferred about the source, to be shown to the user.

    Attributes:
        t, x, u: One array for each run: (time,), (time, dim) and (time, inputs). Inputs have no missing values.
    """

    def __init__(
        self,
        t: Any,
        x: Any,
        names: Sequence[str] | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        between: str | Mapping[str, str] = "auto",
        doses: Mapping[str, Any] | None = None,
        errors: Mapping[str, Any] | None = None,
        censored: Mapping[str, Any] | None = None,
        counts: Sequence[str] = (),
        lognormal: Sequence[str] = (),
        labels: Sequence[str] | None = None,
        time_name: str = "t",
        time_unit: str = "",
        notes: Sequence[str] = (),
    ):
        for rule in between.values() if isinstance(between, Mapping) else [between]:
            if rule not in ("auto", DOSE, *RULES):
                raise InputError(f"between={rule!r} is not known. Use 'auto', 'hold', 'linear' or 'cubic'.")
        inputs = _mapping("inputs", {} if inputs is None else inputs)
        if doses:
            _check_names([*inputs, *_mapping("doses", doses)])
            stated = between if isinstance(between, Mapping) else dict.fromkeys(inputs, between)
            inputs, between = {**inputs, **doses}, {**stated, **dict.fromkeys(doses, DOSE)}
        self.between = dict(between) if isinstance(between, Mapping) else between
        self.time_name, self.time_unit, self.notes = time_name, time_unit, tuple(notes)

        times, runs = _split(t, x)
        self.labels = tuple(str(label) for label in (range(1, len(runs) + 1) if labels is None else labels))
        if len(self.labels) != len(runs):
            raise InputError(f"There are {len(self.labels)} labels for {len(runs)} runs. Give one label for each run.")
        self.t: tuple[Array, ...] = tuple(self._checked_times(r, run) for r, run in enumerate(times))
        self.x: tuple[Array, ...] = tuple(self._checked_states(r, run) for r, run in enumerate(runs))
        if names is None:
            names = _own_names(runs[0]) or [f"x{k}" for k in range(self.x[0].shape[1])]
        self.names = (names,) if isinstance(names, str) else tuple(names)
        self.input_names = tuple(inputs)
        self._check_columns()

        self._given = {name: self._input(name, values) for name, values in inputs.items()}
        for name, runs in self._given.items():
            self._check_values([name], [u[:, None] for u in runs])
        columns = [self._filled(name) for name in inputs]
        self.u: tuple[Array, ...] = tuple(
            np.column_stack([column[r] for column in columns]) if columns else np.empty((len(run), 0))
            for r, run in enumerate(self.t)
        )
        self._check_values(self.names, self.x)
        self.errors, self.censored = self._by_state("errors", errors), self._by_state("censored", censored)
        self.counts, self.lognormal = ((n,) if isinstance(n, str) else tuple(n) for n in (counts, lognormal))
        self._check_readings()
        _check_magnitude(f"The span of {time_name!r}", max(float(run[-1]) - float(run[0]) for run in self.t))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def dim(self) -> int:
        return len(self.names)

    @property
    def doses(self) -> tuple[str, ...]:
        """The inputs that are doses."""
        return tuple(name for name in self.input_names if self._stated(name) == DOSE)

    def __repr__(self) -> str:
        missing = sum(int(np.isnan(run).sum()) for run in self.x)
        first, last = min(run[0] for run in self.t), max(run[-1] for run in self.t)
        parts = [
            f"{len(self):,} run{'s' * (len(self) > 1)}, {sum(map(len, self.t)):,} samples",
            f"{self.time_name} from {first:.10g} to {last:.10g} {self.time_unit}".rstrip(),
            "states " + ", ".join(self.names),
            f"inputs {', '.join(inputs)}" if (inputs := [n for n in self.input_names if n not in self.doses]) else "",
            f"doses {', '.join(self.doses)}" if self.doses else "",
            f"{missing:,} missing" if missing else "",
        ]
        return f"Trajectories({'; '.join(filter(None, parts))})"

    def select(self, states: Sequence[str], inputs: Sequence[str] = ()) -> Trajectories:
        """The same runs with these columns, in this order. Any column may become a state or an input."""
        states, inputs = ([names] if isinstance(names, str) else list(names) for names in (states, inputs))
        known = [*self.names, *self.input_names]
        for name in (*states, *inputs):
            if name not in known:
                raise InputError(f"The data have no column {name!r}. Choose from {', '.join(map(repr, known))}.")
        _check_names([*states, *inputs])
        tables = [np.hstack(parts) for parts in zip(self.x, self.u, strict=True)]
        between = self.between
        return self.replaced(
            x=[table[:, [known.index(name) for name in states]] for table in tables],
            names=states,
            inputs={name: self.column(name) for name in inputs},
            **{kind: {n: runs for n, runs in getattr(self, kind).items() if n in states} for kind in BY_VALUE},
            **{kind: [name for name in getattr(self, kind) if name in states] for kind in BY_NAME},
            between=between
            if isinstance(between, str)
            else {n: between[n] for n in between if n in (*states, *inputs)},
        )

    def replaced(self, **changes: Any) -> Trajectories:
        """A copy that was built with some other arguments."""
        kept = ("t", "x", "names", "between", "labels", "time_name", "time_unit", "notes", *BY_VALUE, *BY_NAME)
        arguments: dict[str, Any] = {"inputs": self._given, **{name: getattr(self, name) for name in kept}}
        return Trajectories(**arguments | changes)

    def taken(self, rows: Sequence[Array], t: Sequence[Array] | None = None) -> Trajectories:
        """The samples at the indices `rows` of each run. A run with none is dropped.

        Args:
            t: Their times, if there are new samples. Those have the index -1, and are empty.
        """
        runs = [r for r, own in enumerate(rows) if len(own)]

        def picked(arrays: Sequence[Array], empty: float = np.nan) -> list[Array]:
            return [np.concatenate([arrays[r], np.full_like(arrays[r][:1], empty)])[rows[r]] for r in runs]

        return self.replaced(
            t=picked(self.t) if t is None else [t[r] for r in runs],
            x=picked(self.x),
            inputs={name: picked([u[:, k] for u in self.u]) for k, name in enumerate(self.input_names)},
            errors={name: picked(arrays, 1.0) for name, arrays in self.errors.items()},
            censored={name: picked(arrays, 0.0) for name, arrays in self.censored.items()},
            labels=[self.labels[r] for r in runs],
        )

    def with_times(self, times: Sequence[Array]) -> Trajectories:
        """The data with an empty sample at each of these `times` of each run, unless there is one."""
        whole = [np.r_[t, np.setdiff1d(more, t)] for t, more in zip(self.t, times, strict=True)]
        orders = [t.argsort(kind="stable") for t in whole]
        rows = [np.where(order < len(t), order, -1) for order, t in zip(orders, self.t, strict=True)]
        return self.taken(rows, [np.sort(t) for t in whole])

    def column(self, name: str) -> list[Array]:
        """A state or an input in each run as it was given, with NaN where it is missing."""
        return self._given[name] if name in self._given else [x[:, self.names.index(name)] for x in self.x]

    def rule_costs(self, name: str) -> dict[str, float]:
        """What a column may do between samples as an input, most probable first, with −2 log of the prior odds."""
        return rule_costs(self.column(name)) if self._stated(name) == "auto" else {self._stated(name): 0.0}

    def _stated(self, name: str) -> str:
        return self.between if isinstance(self.between, str) else self.between.get(name, "auto")

    def rules(self, names: Sequence[str]) -> tuple[str, ...]:
        """The most probable rule for each of these inputs."""
        return tuple(next(iter(self.rule_costs(name))) for name in names)

    def _of(self, r: int) -> str:
        return f" of run {self.labels[r]!r}" if len(self.labels) > 1 else ""

    def _checked_times(self, r: int, values: Any) -> Array:
        place = "t" + self._of(r)
        t = _array(values, place)
        if t.ndim == 2 and t.shape[1] == 1:
            t = t[:, 0]
        if t.ndim != 1 or not t.size:
            raise InputError(f"{place} has shape {t.shape}. Give one time for each sample, and at least one sample.")
        if not np.isfinite(t).all():
            k = int(np.argmin(np.isfinite(t)))
            raise InputError(f"{place} is {t[k]} at index {k}. Give every sample a finite time, or leave it out.")
        if not (t[1:] >= t[:-1]).all():
            k = int(np.argmin(t[1:] >= t[:-1])) + 1
            raise InputError(
                f"{place} goes from {t[k - 1]} to {t[k]} at index {k}, but must increase. "
                "Sort the samples; if a new run starts here, pass the runs as a list."
            )
        return t

    def _checked_states(self, r: int, values: Any) -> Array:
        place, samples = "x" + self._of(r), len(self.t[r])
        x = _array(values, place)
        if x.ndim not in (1, 2) or not x.size:
            raise InputError(f"{place} has shape {x.shape}. Give (time, dim), with at least one sample and one state.")
        if len(x) != samples:
            remedy = "Give one row for each time."
            if x.shape[1:] == (samples,):
                remedy = "Transpose it to (time, dim); if its rows are runs, give (trajectory, time, 1)."
            raise InputError(f"{place} has shape {x.shape}, but t has {samples} samples. {remedy}")
        return x.reshape(samples, -1)

    def _check_columns(self) -> None:
        for r, run in enumerate(self.x):
            if run.shape[1] != self.dim:
                raise InputError(
                    f"x{self._of(r)} has {run.shape[1]} states, where {self.dim} are expected. "
                    "Give one name for each state, and the same states in every run (NaN where not measured)."
                )
        if self.dim > MAX_STATES:
            raise InputError(f"There are {self.dim:,} states, and the limit is {MAX_STATES}. Choose those that matter.")
        size = sum(map(len, self.t)) * (self.dim + len(self.input_names))
        if size > MAX_VALUES:
            raise InputError(f"There are {size:,} values, and the limit is {MAX_VALUES:,}. Use fewer samples or runs.")
        _check_names([*self.names, *self.input_names])
        for name in () if isinstance(self.between, str) else self.between:
            if name not in (*self.names, *self.input_names):
                raise InputError(f"between names {name!r}, which is no column. Name an input.")

    def _by_state(self, option: str, given: Mapping[str, Any] | None) -> dict[str, list[Array]]:
        check_among(option, _mapping(option, given or {}), self.names, "a state")
        return {name: self._by_run(f"{option}[{name!r}]", values) for name, values in (given or {}).items()}

    def _check_readings(self) -> None:
        def refuse(name: str, wrong: Iterable[Array], values: Sequence[Array], what: str, remedy: str) -> None:
            for r, (rows, x) in enumerate(zip(wrong, self.column(name), strict=True)):
                if (rows := rows & ~np.isnan(x)).any():
                    place = f"{self.time_name} = {self.t[r][rows][0]:.10g}{self._of(r)}"
                    raise InputError(f"{what} {name!r} is {values[r][rows][0]:.10g} at {place}. {remedy}")

        for option in BY_NAME:
            check_among(option, getattr(self, option), self.names, "a state")
        for name in self.counts:
            x = self.column(name)
            refuse(name, ((c < 0) | (c % 1 != 0) for c in x), x, "The count", "A count is a whole number from 0 up.")
            if name in (*self.errors, *self.lognormal):
                raise InputError(f"{name!r} is a count, which sets its noise. Give it no error bars or other noise.")
        for name in self.lognormal:
            x = self.column(name)
            refuse(name, (c <= 0 for c in x), x, "Column", "Log-normal noise needs values above 0; write <limit.")
        for name, runs in self.errors.items():
            refuse(name, (~((e > 0) & (e < np.inf)) for e in runs), runs, "The error bar of", "Give one above 0.")
        for name, runs in self.censored.items():
            refuse(name, (~np.isin(c, (-1, 0, 1)) for c in runs), runs, "The censoring of", "Give -1, 0 or 1.")

    def _input(self, name: str, values: Any) -> list[Array]:
        """One input's samples in each run."""
        runs = self._by_run(f"Input {name!r}", values)
        if self._stated(name) == DOSE:
            return [np.where(np.isnan(u), 0.0, u) for u in runs]
        for r, u in enumerate(runs):
            if np.isnan(u).all():
                raise InputError(
                    f"Input {name!r}{self._of(r)} has no values. Give at least one in every run, or leave it out."
                )
        return runs

    def _by_run(self, place: str, values: Any) -> list[Array]:
        lengths = [len(run) for run in self.t]
        if isinstance(values, list | tuple) and any(_depth(part) for part in values):
            parts = [_array(part, place) for part in values]
        else:
            whole = _array(values, place)
            shared = whole.ndim == 0 or all(whole.shape in ((n,), (n, 1)) for n in lengths)
            if shared and whole.ndim and len(whole) == len(self) and (whole != whole[0]).any() and len(self) > 1:
                raise InputError(
                    f"{place} has {len(whole)} values, which could be one for each run or one for each time. "
                    "Give it as (trajectory, time)."
                )
            parts = [whole] * len(self) if shared else list(whole)
        if len(parts) != len(self):
            raise InputError(
                f"{place} has length {len(parts)}, for {len(self)} run(s) of which the first has {lengths[0]} samples. "
                "Give one value for each sample, or one array or number for each run."
            )
        return [self._checked_input(place + self._of(r), self.t[r], part) for r, part in enumerate(parts)]

    def _checked_input(self, place: str, t: Array, u: Array) -> Array:
        if u.shape not in ((), (len(t),), (len(t), 1)):
            raise InputError(f"{place} has shape {u.shape}, but t has {len(t)} samples. Give one value for each time.")
        return np.broadcast_to(u.ravel(), t.shape)

    def _filled(self, name: str) -> list[Array]:
        runs = self._given[name]
        if not any(np.isnan(u).any() for u in runs):
            return runs
        (rule,) = self.rules([name])
        return [np.where(np.isnan(u), resampled(t, u, rule, t), u) for t, u in zip(self.t, runs, strict=True)]

    def _check_values(self, names: Sequence[str], runs: Sequence[Array]) -> None:
        for r, run in enumerate(runs):
            if np.isinf(run).any():
                k, column = np.argwhere(np.isinf(run))[0]
                raise InputError(
                    f"Column {names[column]!r}{self._of(r)} is {run[k, column]} at index {k}. "
                    "Correct the value, or make it NaN (missing)."
                )
        for name, largest in zip(names, np.fmax.reduce(np.abs(np.concatenate(runs))), strict=True):
            if np.isnan(largest):
                raise InputError(
                    f"Column {name!r} has no values. Leave it out; a Formula can treat it as a hidden state."
                )
            _check_magnitude(f"Column {name!r}", largest, ", or remove any code for an overload")


def _split(t: Any, x: Any) -> tuple[list[Any], list[Any]]:
    """The times and the states of each run, not yet checked."""
    # An array of shape (time, 1) is a column of times, not many runs of one sample.
    t_by_run = _depth(t) >= 2 and getattr(t, "shape", ())[1:] != (1,)
    runs = _rows(x) if _depth(x) >= 3 or (t_by_run and _depth(x) == 2 and len(t) == len(x)) else [x]
    times = _rows(t) if t_by_run else [t] * len(runs)
    if not runs:
        raise InputError("x holds no runs. Give at least one.")
    if len(times) != len(runs):
        raise InputError(f"t holds {len(times)} runs and x holds {len(runs)}. Give one t, or one for each run.")
    return times, runs


def _mapping(option: str, given: Any) -> Any:
    if not hasattr(given, "items"):
        raise InputError(f"{option} is a {type(given).__name__}. Give values by name, as in {{'x': values}}.")
    return given


def _rows(values: Any) -> list[Any]:
    return list(values.to_numpy() if hasattr(values, "to_numpy") else values)


def _depth(values: Any) -> int:
    """The number of axes, judged by the first element so that runs may differ in length."""
    if isinstance(values, list | tuple | range):
        return 1 + (_depth(values[0]) if values else 0)
    if isinstance(values, np.ndarray) and values.dtype == object and values.size:
        return values.ndim + _depth(values.flat[0])
    return int(getattr(values, "ndim", 0))


def _array(values: Any, place: str) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [_array(part, place) for part in values]
    elif isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    elif hasattr(values, "notna") and np.asarray(values).dtype == object:
        values = values.astype(object).where(values.notna(), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "cmM":
            return array.astype(np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        found = "rows of unequal length" if "sequence" in str(error) else "something that is not a number"
        raise InputError(f"{place} holds {found}. Give an array of numbers, with NaN for missing values.") from None
    if array.dtype.kind == "c":
        raise InputError(f"{place} is complex. Give the real and imaginary parts as separate columns.")
    raise InputError(f"{place} holds dates or durations. Convert them to numbers, or pass a DataFrame to eqdisc.read.")


def _own_names(run: Any) -> list[str]:
    names = list(getattr(run, "columns", [getattr(run, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else []


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A column is called {name!r}. Name every state and input with text.")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The name {name!r} is used {count} times. Give every state and input its own name.")


def _check_magnitude(what: str, size: float, otherwise: str = "") -> None:
    if size > LARGEST or 0 < size < SMALLEST:
        raise InputError(
            f"{what} has magnitude {size:.3g}, outside the range {SMALLEST:g} to {LARGEST:g} that can be fitted. "
            f"Rescale it to a unit in which its values are nearer 1{otherwise}."
        )
