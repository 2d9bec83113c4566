"""Text that is compressed, or is the only file in a zip archive."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
lazy from compression import zstd

from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.formats.text import table_from_text, text_of
from eqdisc.data.tables.table import MAX_BYTES, Options, Table, listed
from eqdisc.errors import InputError


def load(path: Path, options: Options) -> Table:
    openers: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _member}
    with decoding(path, "a compressed file"), (openers.get(path.suffix.lower()) or zstd.open)(path) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: it unpacks to over {MAX_BYTES / 1e6:.0f} MB, the limit. Keep fewer rows.")
    try:
        return table_from_text(str(path), text_of(path, content), options)
    except InputError as error:
        raise InputError(f"{error} If it holds another format than delimited text, unpack it first.") from None


def _member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(files) != 1:
            raise InputError(f"{path}: it holds {listed(files) or 'no file'}. Unpack it, and name the files to read.")
        return archive.open(files[0])
