"""MATLAB files, up to version 7."""

import subprocess
import sys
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
        if _crashes(path):
            raise ValueError("its bytes are corrupt")
        arrays = {name: value for name, value in loadmat(path, simplify_cells=True).items() if name[:2] != "__"}
        if len(arrays) == 1 and isinstance(struct := next(iter(arrays.values())), dict):
            arrays = struct
        return table_from_arrays(str(path), arrays)


def _crashes(path: Path) -> bool:
    """Whether decoding kills another interpreter, as SciPy does on some corrupt files. An exception exits with 1."""
    command = [sys.executable, "-P", "-c", "import sys, scipy.io; scipy.io.loadmat(sys.argv[1])", str(path)]
    return subprocess.run(command, capture_output=True, check=False).returncode not in (0, 1)
