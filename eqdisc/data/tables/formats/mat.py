"""MATLAB files, up to version 7."""

import faulthandler
import os
import warnings
from pathlib import Path

from scipy.io import loadmat
from scipy.io.matlab import matfile_version

from eqdisc.data.tables.formats.arrays import table_from_arrays
from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.table import Options, Table
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    del options  # arrays are not written in more than one way
    with decoding(path, "a MATLAB file"):
        if matfile_version(path)[0] == 2:
            raise InputError(f"{path}: it is a MATLAB 7.3 file. Save it again with save(..., '-v7').")
        if hasattr(os, "fork") and _crashes(path):
            raise ValueError("its bytes are corrupt")
        arrays = {name: value for name, value in loadmat(path, simplify_cells=True).items() if name[:2] != "__"}
        if len(arrays) == 1 and isinstance(struct := next(iter(arrays.values())), dict):
            arrays = struct
        return table_from_arrays(str(path), arrays)


def _crashes(path: Path) -> bool:
    """Whether decoding kills a copy of this process, as SciPy does on some corrupt files."""
    with warnings.catch_warnings(action="ignore"):  # of other threads, whose locks the copy does not need
        if not (child := os.fork()):
            try:
                faulthandler.disable()
                loadmat(path)
            finally:
                os._exit(0)
    return os.waitpid(child, 0)[1] != 0
