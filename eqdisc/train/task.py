"""A model and its data, prepared once: the samples, the smooth curves and the scales that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eqdisc.data.artefacts import without_input_codes
from eqdisc.data.inputs import RULES
from eqdisc.data.mesh import Mesh
from eqdisc.data.samples import Samples
from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.errors import InputError
from eqdisc.estimate.problem import Problem
from eqdisc.estimate.windows import SHORT, even_cuts
from eqdisc.fields.base import Model
from eqdisc.fields.field import Field
from eqdisc.fields.library import Library
from eqdisc.fields.measured import Measured, row_before
from eqdisc.fields.signature import Region
from eqdisc.measurement import first_guess
from eqdisc.measurement.first_guess import FirstGuess
from eqdisc.options import check_among, check_list, check_number
from eqdisc.solve.collocation import Collocation

_REGION_POINTS = 1500
_EXCERPT, _STRETCH = 2000, 250  # samples
_KEPT = 2_000_000  # values, in the tasks of the structures that were used last
_SPREAD = 0.3  # the first guess of how much a constant varies between runs, in its logarithm
_HELD_OUT = 14  # one stretch in this many


@dataclass(frozen=True)
class Stated:
    """What the user states about the truth: L, K ≥ ‖f(0)‖, the largest norm of a sample's error, and M."""

    lipschitz: float | None = None
    offset: float | None = None
    noise_bound: float | None = None
    curvature: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                check_number(name, value, 0)


@dataclass
class Hardware:
    """Where the gradient stages run.

    Attributes:
        double: Whether they are in double precision; by default where single would not resolve the noise.
        module: The user's own torch module, which they train in place.
        deadline: When training is to stop, on the clock of `time.monotonic`. A long search ends early to keep it.
    """

    device: str = "cpu"
    double: bool | None = None
    module: Any = None
    deadline: float = np.inf


class Task:
    """What is to be fitted to what.

    Args:
        weighted: Whether to fit a noise model. If not, every residual counts the same, in the user's units.
        samples: An excerpt to use in place of all the data.
    """

    def __init__(
        self,
        data: Trajectories,
        model: Model,
        *,
        seed: int,
        weighted: bool,
        stated: Stated,
        samples: Samples | None = None,
        hardware: Hardware | None = None,
    ):
        model = model.bound(data)
        self.model, self.seed, self.weighted, self.stated = model, seed, weighted, stated
        self.given = data = model.prepared(data)
        self.signature = model.signature(data)
        self.data = data = data if model.states_its_noise else without_input_codes(data, self.signature.inputs)
        self.samples = samples or Samples.of(data, self.signature.states, self.signature.inputs, self.signature.outputs)
        if (self.samples.h > 0).sum() < 3:
            raise InputError(
                f"The data have {len(self.samples)} samples in {len(data)} run(s), which is too few to fit anything. "
                "Give at least 4 samples in a run, or more runs."
            )
        self.transition = model.transition(self.signature) or Collocation()
        self.observation = model.observation(self.signature)
        self.known_starts, self.diffuses = self._known_starts(), self._diffuses()
        opens = self.samples.t == np.array([t[0] for t in data.t])[self.samples.run]
        self.pinned = np.where((opens & self.samples.first)[:, None], self.known_starts[self.samples.run], np.nan)
        self.guide = self.samples
        if samples is None:
            self.samples, self.guide = self._readings()
        self.hardware = hardware or Hardware()
        self.made: dict[tuple[Any, ...], Any] = {}  # what stages work out from the task alone, and only once
        self._libraries: dict[str, Library | None] = {}
        self._variants = {self.samples.inputs.rules: self}
        self.root, self._structures = self, dict[str, Task]()

    def structured(self, structure: Mapping[str, Any] | None) -> Task:
        """The task of another structure for the same data; without one, that which the user set."""
        root = self.root
        if structure is None:
            return root
        if (other := root._structures.pop(key := repr(structure), None)) is None:
            model = root.model.restructured(structure)
            other = Task(
                root.given, model, seed=root.seed, weighted=root.weighted, stated=root.stated, hardware=root.hardware
            )
            cuts = np.isin(other.samples.rows, structure.get("cuts", []))
            other.samples, other.guide = (replace(s, first=s.first | cuts) for s in (other.samples, other.guide))
            other.root = root
        root._structures[key] = other
        for old in list(root._structures)[: -max(_KEPT // root.samples.y.size, 2)]:
            root._structures.pop(old, None)
        return other

    def of(self, state: Any) -> Task:
        """The task under a state's structure, and its rules for the inputs."""
        task = self.structured(state.structure)
        return task.under(state.estimate.problem.rules) if state.has_begun else task

    def under(self, rules: Sequence[str]) -> Task:
        """The task with these rules for the inputs between samples."""
        if (rules := tuple(rules)) not in self._variants:
            other = copy(self)
            other.samples = self.samples.following(self.data_under(rules), self.signature.inputs)
            other.guide = replace(self.guide, inputs=other.samples.inputs)
            other.excerpt = other if self.excerpt is self else self.excerpt.under(rules)
            self._variants.setdefault(rules, other)
        return self._variants[rules]

    def data_under(self, rules: Sequence[str]) -> Trajectories:
        """The data with these rules stated."""
        names = self.data.input_names
        stated = dict(zip((*names, *self.signature.inputs), (*self.data.rules(names), *rules), strict=True))
        return self.data.replaced(
            between=stated if len(set(stated.values())) > 1 else next(iter(stated.values()), "hold")
        )

    @cached_property
    def rule_costs(self) -> list[dict[str, float]]:
        """For each input, the rules that it may follow, with −2 log of their prior odds."""
        return [self.data.rule_costs(name) for name in self.signature.inputs]

    def rule_cost(self, rules: Sequence[str]) -> float:
        return sum(costs[rule] for costs, rule in zip(self.rule_costs, rules, strict=True))

    def other_rules(self, rules: tuple[str, ...]) -> list[tuple[str, ...]]:
        """The choices that differ from `rules` in one input, or give all inputs that can take it the same rule."""
        single = [(*rules[:k], rule, *rules[k + 1 :]) for k, costs in enumerate(self.rule_costs) for rule in costs]
        alike = [
            tuple(rule if rule in costs else own for costs, own in zip(self.rule_costs, rules, strict=True))
            for rule in RULES
        ]
        return [other for other in dict.fromkeys([*single, *alike]) if other != rules]

    def _readings(self) -> tuple[Samples, Samples]:
        """The samples that count as readings, and those that guide the first guess, which hold the known starts too."""
        if self.model.states_its_noise:
            return self.samples, self.samples
        s, dim = self.samples.screened(censoring=self.weighted), self.signature.dim
        s = s.cut_at_gaps() if self.transition.is_flow and not self.signature.outputs else s
        if not self.weighted:
            s = replace(s, errors=np.full_like(s.y, np.nan), counted=s.counted & False, lognormal=s.counted & False)
        known, unread = np.full_like(s.y, np.nan), np.zeros(s.y.shape, dtype=bool)
        known[:, :dim] = np.where(s.measured[:dim] & (not self.transition.jumps), self.pinned, np.nan)
        if isinstance(self.observation, Measured):  # a change needs a row before it
            unread[:, dim:] = np.outer(row_before(s.points(np.zeros((len(s), dim)))) < 0, self.observation.looks_back)
        s = replace(s.without(unread), limits=np.where(unread, np.nan, s.limits))
        # A value that is exactly its stated start was set, and says nothing of the noise.
        readings = s.without(s.y == known)
        return readings if np.array_equal(readings.measured, s.measured) else s, replace(
            s, y=np.where(s.seen, s.y, known)
        )

    def _diffuses(self) -> Array:
        """Whether each state has noise in its dynamics. With a higher order, that drives the highest derivative."""
        noisy, signature = self.model.process_noise or False, self.signature
        if isinstance(noisy, bool):
            return noisy & (np.arange(signature.dim) >= signature.dim - signature.block)
        check_list("process_noise", noisy, "[x]; or give true")
        check_among("process_noise", noisy, signature.states, "a state")
        return np.isin(signature.states, noisy)

    def _known_starts(self) -> Array:
        data, columns = self.data, (*self.data.names, *self.data.input_names)
        starts = np.full((len(data), self.signature.dim), np.nan)
        for state, value in self.model.known_starts().items():
            if isinstance(value, str):
                check_among("start", [value], columns, "a column")
                runs = [x[~np.isnan(x)] for x in data.select([value], []).x]
                starts[:, self.signature.states.index(state)] = [x[0] if len(x) else np.nan for x in runs]
            else:
                starts[:, self.signature.states.index(state)] = value
        return starts

    @cached_property
    def smoothed(self) -> FirstGuess:
        return (first_guess.of_map if self.signature.interval else first_guess.smoothed)(self.guide)

    @cached_property
    def interpolated(self) -> FirstGuess:
        return first_guess.interpolated(self.guide, self.smoothed)

    def states(self, guess: FirstGuess, position: Array, derivative: int = 0) -> Array:
        """The guess's states (positions, dim). The hidden derivatives of a higher order are the curve's own."""
        x, block = guess.curve(position, derivative)[:, : self.signature.dim], self.signature.block
        for m in range(1, self.signature.order):
            own = x[:, m * block : (m + 1) * block]
            np.copyto(own, guess.curve(position, min(m + derivative, 3))[:, :block], where=np.isnan(own))
        return x

    def guess(self, name: str) -> FirstGuess:
        return self.smoothed if name == "smoothed" else self.interpolated

    def region(self, guess: FirstGuess) -> Region:
        s = self.guide
        rows = np.flatnonzero(s.seen.any(axis=1))
        if len(rows) > _REGION_POINTS:
            extremes = [
                f(np.nan_to_num(s.y, nan=fill), axis=0) for f, fill in ((np.argmin, np.inf), (np.argmax, -np.inf))
            ]
            rows = np.union1d(np.random.default_rng(0).choice(rows, _REGION_POINTS, replace=False), extremes)
        points = s.points(self.states(guess, rows), rows)
        signature, velocities = self.signature, self.states(guess, rows, 1)
        columns = {f"{name}§read": s.y[:, s.dim + k] for k, name in enumerate(signature.outputs)}
        columns |= {name: s.u[:, signature.inputs.index(name)] for name in signature.doses}
        sizes = {
            name: float(np.sqrt(np.mean(c[np.abs(c) > 0] ** 2))) for name, c in columns.items() if (np.abs(c) > 0).any()
        }
        sizes = dict.fromkeys(columns, 1.0) | sizes
        slopes, spreads = guess.curve(rows, 1)[:, s.dim :], guess.curve(rows)[:, s.dim :].std(axis=0)
        paces = np.sqrt(np.mean(slopes**2, axis=0)) / np.fmax(spreads, 0.5 * s.scale[s.dim :])
        return Region(
            signature,
            points,
            points[:, : s.dim] if signature.interval else velocities,
            self.known_starts,
            sizes,
            s.step,
            float(np.fmax.reduce(paces, initial=0.0)),
        )

    def starts(self, guess: str) -> Iterator[tuple[Field, Array]]:
        return self.model.starts(self.region(self.guess(guess)), np.random.default_rng(self.seed))

    def library(self, guess: str) -> Library | None:
        if guess not in self._libraries:
            base, typical = next(self.starts(guess))
            self._libraries[guess] = self.model.library(base, self.region(self.guess(guess)).filled(typical))
        return self._libraries[guess]

    def constrain(self, field: Field) -> Field:
        """The nearest field in the stated class."""
        stated = self.stated
        return (
            field
            if stated.lipschitz is None and stated.offset is None
            else field.within(stated.lipschitz, stated.offset)
        )

    @cached_property
    def excerpt(self) -> Task:
        """A share of a long record that is enough to find the form of its equations; all of a short one."""
        samples, n = self.samples, len(self.samples)
        block = self.signature.block
        if n <= 1.25 * _EXCERPT or not samples.measured[:block].all() or not self.transition.is_flow:
            return self
        # Samples much closer than the motion needs are thinned; of the rest, evenly spread stretches are kept.
        pace = np.nanmax(self.region(self.smoothed).rates / samples.scale[: samples.dim]) * samples.step
        stride = (
            1 if samples.u.size else int(np.clip(0.05 / pace, 1, max(min(n // _EXCERPT, samples.longest // 50), 1)))
        )
        place = samples.place
        cuts = place % (_STRETCH * stride) == 0
        stretch, share = np.cumsum(cuts) - 1, min(_EXCERPT * stride / n, 1)
        keep = (np.floor(stretch * share) > np.floor((stretch - 1) * share)) & (place % stride == 0)
        part = samples.take(keep, cuts if share < 1 else None)
        if not np.array_equal(part.measured, samples.measured) or self.signature.outputs:
            return self
        return Task(self.data, self.model, seed=self.seed, weighted=self.weighted, stated=self.stated, samples=part)

    @cached_property
    def head(self) -> Task | None:
        """The beginning of a long record, if that holds readings of every channel."""
        part = self.samples[:_EXCERPT]
        if len(self.samples) < 3 * _EXCERPT or not np.array_equal(part.measured, self.samples.measured):
            return None
        return Task(self.given, self.model, seed=self.seed, weighted=self.weighted, stated=self.stated, samples=part)

    @cached_property
    def pace(self) -> float:
        """How far the fastest state usually moves from one sample to the next, in units of its spread."""
        region = self.region(self.smoothed)
        paces = region.rates / (region.points[:, : self.signature.dim].std(axis=0) + 1e-300)
        return float(np.fmax.reduce(paces, initial=1e-300) * self.samples.step)

    @cached_property
    def held_out(self) -> Array:
        """Whether each sample is kept from a network's gradient steps, (samples,): whole runs, if those are short."""
        length = min(int(np.clip(2 / self.pace, SHORT, 256)), max(len(self.samples) // _HELD_OUT, 4))
        stretch = np.cumsum(even_cuts(self.samples, length)) - 1
        # A stretch at the end of a long run may be all there is of its region.
        ends = np.isin(np.arange(stretch[-1] + 1), stretch[self.samples.first | np.roll(self.samples.first, -1)])
        order = np.argsort(np.random.default_rng(self.seed).random(len(ends)) + ends * (ends.mean() < 0.7))
        return np.isin(stretch, order[: -(-len(ends) // _HELD_OUT) * (len(ends) > 1)])

    @property
    def stretches(self) -> Samples:
        """The samples, with a new trajectory wherever a held-out stretch begins or ends."""
        return replace(self.samples, first=self.samples.first | np.diff(self.held_out, prepend=False))

    def part(self, keep: Array, scale: Array, slack: float, cuts: Array | None = None) -> tuple[Problem, Array]:
        """The first problem on the samples to `keep`, and its nodes. Each stretch of them, or cut, starts free."""
        problem, x = self.problem(self.smoothed, self.mesh(0), scale, slack)
        begins = np.diff(keep, prepend=False)
        mesh = Mesh.even(
            self.samples.take(keep, begins if cuts is None else begins | cuts), int(self.transition.divisible)
        )
        noise = replace(problem.noise, variance=problem.noise.variance[keep], excess=problem.noise.excess[keep])
        x = np.stack([np.interp(mesh.position, np.arange(keep.sum()), column) for column in x[keep].T], axis=1)
        return replace(problem, mesh=mesh, noise=noise, pinned=problem.pinned[keep]), x

    def mesh(self, pieces: int = 1) -> Mesh:
        return Mesh.even(self.samples, pieces * self.transition.divisible)

    def problem(self, guess: FirstGuess, mesh: Mesh, typical: Array, slack: float) -> tuple[Problem, Array]:
        """The first shooting problem, and its nodes. A hidden state starts out constant, at its `typical` size."""
        samples, x = self.samples, self.states(guess, mesh.position)
        scale = np.where(
            samples.measured[: samples.dim],
            samples.scale[: samples.dim],
            np.where(np.isnan(x[0]), typical, x.std(axis=0)),
        )
        scale = np.where(scale > 0, scale, 1.0)
        level = np.where(
            np.isnan(self.known_starts), typical, self.known_starts + 0.1 * typical * (self.known_starts == 0)
        )
        x = np.where(np.isnan(x), level[samples.run[mesh.position.astype(int)]], x)
        problem = Problem(
            mesh, self.transition, self.observation, guess.noise, slack, scale, self.pinned, self.signature.order
        )
        problem = problem.with_noise(guess.noise if self.weighted else guess.noise.levelled())
        if self.diffuses.any():  # Gauss-Newton is least biased while the sensor is taken to be precise
            problem = replace(
                problem,
                noise=problem.noise.times(np.where(samples.counted | np.isfinite(samples.errors).any(axis=0), 1, 0.1)),
            )
        x, pinned = problem.pin(x), self.pinned.copy()
        for k in self.transition.starts:  # the transition sets their values
            pinned[samples.first, k] = x[mesh.first, k]
        varying = len(getattr(self.model, "varies", ()))
        return replace(
            problem,
            pinned=pinned,
            diffusion=self._diffusion(scale),
            between_runs=np.full(varying, _SPREAD**2) if varying else None,
        ), x

    def _diffusion(self, scale: Array) -> Array | None:
        """A first guess, from how far the readings move between samples."""
        if not self.diffuses.any():
            return None
        s = self.samples
        steps = (np.diff(s.y, axis=0)[s.h > 0] / s.scale) ** 2 / (
            s.h[s.h > 0, None] if self.transition.divisible else 10
        )
        share = np.nanmedian(steps) if np.isfinite(steps).any() else 0.1 / s.step
        return self.diffuses * scale**2 * max(share, 1e-6 / s.step)
