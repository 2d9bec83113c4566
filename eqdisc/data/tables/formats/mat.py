"""MATLAB files. Those of version 7.3 are HDF5."""

import subprocess
import sys
from pathlib import Path

from scipy.io import loadmat
from scipy.io.matlab import matfile_version

from eqdisc.data.tables.formats import hdf5
from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.formats.tree import table_from_tree
from eqdisc.data.tables.table import Options, Table


def load(path: Path, options: Options) -> Table:
    with decoding(path, "a MATLAB file"):
        if matfile_version(path)[0] == 2:
            return hdf5.load(path, options)
        if _crashes(path):
            raise ValueError("its bytes are corrupt")
        arrays = {name: value for name, value in loadmat(path, simplify_cells=True).items() if name[:2] != "__"}
        return table_from_tree(str(path), arrays)


def _crashes(path: Path) -> bool:
    """Whether decoding kills another interpreter, as SciPy does on some corrupt files. An exception exits with 1."""
    command = [sys.executable, "-P", "-c", "import sys, scipy.io; scipy.io.loadmat(sys.argv[1])", str(path)]
    return subprocess.run(command, capture_output=True, check=False).returncode not in (0, 1)
