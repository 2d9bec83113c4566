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
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst", ".zip"), f"{__name__}.compressed"),
    **dict.fromkeys((".parquet", ".pq"), f"{__name__}.parquet"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), f"{__name__}.hdf5"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), f"{__name__}.json"),
    ".xvg": f"{__name__}.grace",
}
_UNREAD = {
    "a Python pickle, which is not safe to load": ".pkl .pickle .joblib .pt",
    "an Arrow file": ".feather .arrow",
    "a netCDF file": ".nc .nc4",
    "a TDMS file": ".tdms",
    "an R data file": ".rds .rda .rdata",
    "an SPSS or SAS file": ".sav .sas7bdat .xpt",
    "a database": ".sqlite .sqlite3 .db .mdb .accdb",
    "an XML or HTML document": ".xml .html .htm",
    "a document": ".pdf .doc .docx",
    "a Numbers, Origin or Prism project": ".numbers .opj .opju .pzfx .prism",
    "an image": ".png .jpg .jpeg .tif .tiff .fig",
    "a sound file": ".wav .mp3 .flac",
    "an archive": ".tar .tgz .7z .rar",
    "an instrument's binary file": ".abf .edf .mf4 .mpr .wfm .isf",
}


def load(path: Path, options: Options) -> Table:
    try:
        check_file(path)
        for kind, suffixes in _UNREAD.items():
            if path.suffix.lower() in suffixes.split():
                raise InputError(f"{path}: it is {kind}. That format is not read; export the table as CSV.")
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
