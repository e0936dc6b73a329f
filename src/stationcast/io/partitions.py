"""Reading of a directory of Parquet files with a subdirectory, `station=NAME`, per station."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from stationcast.io.table import Table, from_arrow
from stationcast.utils.errors import UnreadableFileError


def list_station_directories(directory: Path) -> dict[str, Path]:
    """Return each station's subdirectory, sorted by station name."""
    directories = {
        unquote(path.name.partition("=")[2]): path
        for path in directory.glob("*=*")
        if path.is_dir()
    }
    if not directories:
        raise UnreadableFileError(
            f"{directory} is not a folder of Parquet partitions such as station=NAME. To read the "
            f"files in a folder, name them: {directory}/*.csv"
        )
    return dict(sorted(directories.items()))


def read_partition(station: str, path: Path) -> Table:
    """Concatenate the Parquet files under `path`, in order of name, and add a station column."""
    from pyarrow import parquet

    files = [file for file in sorted(path.rglob("[!._]*")) if file.is_file()]
    try:
        file_tables = [parquet.ParquetFile(file).read(use_threads=False) for file in files]
        table = from_arrow(pa.concat_tables(file_tables, promote_options="permissive"), path.name)
    except (OSError, pa.ArrowException) as error:
        raise UnreadableFileError(f"Cannot read {path}: {error}") from None
    station_column = pa.chunked_array([pa.array([station]).take(np.zeros(len(table), int))])
    file_indices = np.repeat(np.arange(len(files)), [len(part) for part in file_tables])
    return replace(
        table,
        columns={"station": station_column} | table.columns,
        file_indices=file_indices if len(files) > 1 else None,
    )
