"""Parquet files."""

from pathlib import Path

lazy import pyarrow.parquet as pq

from eqdisc.data.tables.formats.binary import decoding
from eqdisc.data.tables.formats.frame import read_frame
from eqdisc.data.tables.table import Options, Table, check_size


def load(path: Path, options: Options) -> Table:
    with decoding(path, "a Parquet file"), pq.ParquetFile(path) as file:
        check_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
        return read_frame(str(path), file.read().to_pandas(), options)
