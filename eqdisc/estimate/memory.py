"""How much memory a shooting problem takes, and how much it may."""

from eqdisc.errors import InputError

_MOST = 6.5e9  # bytes, which with the libraries stay under 8 GB


def bytes_by_node(dim: int, parameters: int, *, width: int = 0, size: int = 0) -> int:
    """Measured at the peak of a fit: the samples and the mesh, the steps, the filter, and the regression.

    Args:
        width: Of a point.
        size: The number of the filter's states, if that has more than the model's.
    """
    return 500 + 130 * max(width, dim) + 50 * dim**2 + 50 * max(size, dim) ** 2 + 25 * dim * parameters


def most_nodes(dim: int, parameters: int, *, width: int = 0, size: int = 0) -> int:
    return int(_MOST / bytes_by_node(dim, parameters, width=width, size=size))


def check_nodes(nodes: int, dim: int, parameters: int, *, width: int = 0, size: int = 0) -> None:
    if nodes > (most := most_nodes(dim, parameters, width=width, size=size)):
        raise InputError(
            f"The fit needs the state at {nodes:,} times, and for this model the limit is {most:,}. "
            "Keep every few rows, or a stretch of them with window=."
        )
