"""HDF5 files, and MATLAB's from version 7.3."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyfive

from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.formats.tree import table_from_tree
from eqdisc.data.tables.table import Options, Table, check_size
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    del options  # arrays are not written in more than one way
    # Given a path, pyfive 1.3 maps the wrong bytes of a file that has a user block, as all of MATLAB's do.
    with decoding(path, "an HDF5 file"), pyfive.File(BytesIO(path.read_bytes())) as file:
        return table_from_tree(str(path), _tree(str(path), file, []))


def _tree(source: str, node: Any, sizes: list[int]) -> Any:
    if "pandas_type" in node.attrs:
        raise InputError(f"{source}: it is a pandas store. Load it with pandas.read_hdf, and pass the DataFrame.")
    if not hasattr(node, "shape"):
        # MATLAB keeps what its cells and objects point to in groups whose names start with #.
        return {name: _tree(source, node[name], sizes) for name in node if not name.startswith("#")}
    sizes.append(int(np.prod(node.shape, dtype=float)))
    check_size(source, sum(sizes), 1)
    kind = node.attrs.get("MATLAB_class")
    if kind in (b"char", "char"):
        return ""
    if kind in (b"cell", "cell"):
        raise InputError(f"{source}: it holds cells of MATLAB 7.3. Save it again with save(..., '-v7').")
    array = np.asarray(node[()])
    if fields := array.dtype.names:
        return {field: array[field] for field in fields}
    return array if kind is None else array.T.squeeze()
