"""NumPy's .npz and .npy files."""

from pathlib import Path

import numpy as np

from eqdisc.data.tables.formats.arrays import table_from_arrays
from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.table import Options, Table
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    del options  # arrays are not written in more than one way
    with decoding(path, "a NumPy file"), path.open("rb") as file:
        try:
            content = np.load(file, allow_pickle=False)
            arrays = {"x": content} if isinstance(content, np.ndarray) else dict(content)
        except ValueError as error:
            if "Object arrays" not in str(error):
                raise
            raise InputError(
                f"{path}: it holds Python objects, which are not safe to load. "
                "Save runs of unequal length end to end, with an array called run that labels each sample."
            ) from None
        for name, array in list(arrays.items()):
            if fields := array.dtype.names:
                arrays |= {field: array[field] for field in fields}
                if name not in fields:
                    del arrays[name]
        return table_from_arrays(str(path), arrays)
