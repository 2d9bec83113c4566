"""The interface of a model: what the user asks for, from which training picks one field."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from eqdisc.data.trajectories import Array, Trajectories
from eqdisc.fields.field import Field
from eqdisc.fields.library import Library
from eqdisc.fields.observation import Observation
from eqdisc.fields.signature import Region, Signature
from eqdisc.fields.symbolic import Part
from eqdisc.fields.transition import Transition


class Model(ABC):
    """A family of fields, with how they move the state and how that is read. Only `starts` must be written."""

    size: int | None = None  # the number of terms to choose, if that is not left to the evidence
    process_noise: bool | Sequence[str] | None = False  # whether there is noise in the dynamics, or in which states

    states_its_noise: ClassVar[bool] = False  # if so, every value counts as it is given

    @property
    def is_open(self) -> bool:
        """Whether another structure may take its place, if the data ask for one."""
        return False

    @property
    def composes(self) -> bool:
        """Whether terms that its library lacks may be composed."""
        return False

    def restructured(self, structure: Mapping[str, Any]) -> Model:
        """For an open model, the one that this plain data describes."""
        raise NotImplementedError

    def bound(self, data: Trajectories) -> Model:
        """The model with whatever depends on these data settled."""
        return self

    def prepared(self, data: Trajectories) -> Trajectories:
        """The data with any empty rows that the model needs."""
        return data

    def signature(self, data: Trajectories) -> Signature:
        """The states to model, measured or hidden, and the inputs to read."""
        return Signature.of(data, getattr(self, "order", None) or 1)

    @abstractmethod
    def starts(self, region: Region, rng: np.random.Generator) -> Iterator[tuple[Field, Array]]:
        """Fields to start training from, each with a typical size of every state (dim,), used for hidden ones."""

    def observation(self, signature: Signature) -> Observation:
        return Observation()

    def transition(self, signature: Signature) -> Transition | None:
        """None stands for the flow of the differential equation."""
        return None

    def library(self, base: Field, region: Region) -> Library | None:
        """The terms that may be added to a starting field, if the form of the field is to be discovered."""
        return None

    def unrestricted(self, library: Library, tier: int) -> Library | None:
        """The `library`'s terms, in their order, and then the usual ones up to a `tier` that the options left out."""
        return None

    def fixed_parts(self, signature: Signature) -> list[list[Part]]:
        """For each part of the starting field, the ways in which it may enter the equations, if there is a choice."""
        return []

    def known_starts(self) -> Mapping[str, float | str]:
        """States whose value at each run's first sample is known: a number, or the name of a column."""
        return {}
