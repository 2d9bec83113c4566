"""Guards shared by the formats that another library decodes."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eqdisc.data.tables.table import MAX_BYTES, quoted
from eqdisc.errors import InputError

_EXTRAS = {"pyarrow": "parquet", "pyfive": "hdf5"}


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Refuse an archive that unpacks to too much, and turn a decoder's failure into an `InputError`."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise InputError(
                        f"{path}: it unpacks to over {MAX_BYTES / 1e6:.0f} MB, the limit. Keep fewer rows."
                    )
        yield
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(str(error.name).partition(".")[0])
        if extra is None:
            raise
        raise InputError(f"{path}: reading {kind} needs a package. Run: pip install 'eqdisc[{extra}]'") from None
    except InputError, KeyboardInterrupt, SystemExit:
        raise
    # A damaged file makes decoders raise almost anything, and a panic in a Rust one is not even an Exception.
    except BaseException as error:
        raise InputError(
            f"{path}: it cannot be opened as {kind} ({quoted(str(error))}). Save it again, or export it as CSV."
        ) from None
