"""File formats. Each is a module with `load(path, options) -> Table`, listed in `FORMATS`."""

from importlib import import_module
from pathlib import Path

from eqdisc.data.tables.table import MAX_BYTES, Options, Table
from eqdisc.errors import InputError

# Imported on first use, so that reading a CSV loads no other format's library. Any other suffix is taken as text.
FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), f"{__name__}.excel"),
    **dict.fromkeys((".npz", ".npy"), f"{__name__}.npz"),
    ".mat": f"{__name__}.mat",
}


def load(path: Path, options: Options) -> Table:
    try:
        check_file(path)
        module = import_module(FORMATS.get(path.suffix.lower(), f"{__name__}.text"))
        table: Table = module.load(path, options)
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror}). Check its name and permissions.") from None
    return table


def check_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path}: it is a folder. Name the file, or list the files, to read.")
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the name, and the folder that you are in.")
    size = path.stat().st_size
    if not size:
        raise InputError(f"{path}: it is empty. Check that the export or download finished.")
    if size > MAX_BYTES:
        raise InputError(
            f"{path}: it is {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f}. Keep fewer rows."
        )
