"""How much memory a shooting problem takes, and how much it may."""

from typing import NamedTuple

from eqdisc.errors import InputError

_MOST = 6.5e9  # bytes, which with the libraries stay under 8 GB
_LARGE = 1e8  # bytes


class Footprint(NamedTuple):
    """What the memory depends on.

    Attributes:
        dim, width: The number of states, and of the entries in a point.
        size: The number of the filter's states, if that has more than the model's.
        pieces: Whether steps are cut into pieces, for doses, switches, delays or noise.
    """

    dim: int
    parameters: int
    width: int = 0
    size: int = 0
    pieces: bool = False

    @property
    def bytes_by_node(self) -> int:
        """As measured at the peak of a fit: the samples and the mesh, the steps, the filter, and the regression."""
        steps = 130 * max(self.width, self.dim) + 50 * self.dim**2 + 25 * self.dim * self.parameters
        return 500 + (1 + 3 * self.pieces) * steps + 500 * self.pieces + 50 * max(self.size, self.dim) ** 2

    @property
    def most_nodes(self) -> int:
        return int(_MOST / self.bytes_by_node)

    def is_large(self, nodes: int) -> bool:
        return nodes * self.bytes_by_node > _LARGE

    def check(self, nodes: int) -> None:
        if nodes > self.most_nodes:
            raise InputError(
                f"The fit needs the state at {nodes:,} times, and for this model the limit is {self.most_nodes:,}. "
                "Keep every few rows, or a stretch of them with window=."
            )
