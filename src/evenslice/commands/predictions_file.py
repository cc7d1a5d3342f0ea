"""Writes the output of `predict`, a block at a time."""

import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.errors import EvensliceError
from evenslice.store import files
from evenslice.store.locations import Location, OnDisk, locate
from evenslice.store.spreadsheets import to_csv


def check_output(output: Path | Location) -> None:
    """Only earlier predictions may be overwritten, so a slip of the hand costs no data."""
    path = locate(output)
    if path.suffix not in {".csv", ".parquet"}:
        raise EvensliceError(f"--output: {path} must end in .csv or .parquet.")
    if path.is_folder():
        raise EvensliceError(f"--output: {path} is a folder. Name a file.")
    if not path.size:
        return
    with path.open_for_ranges() as file:
        try:
            is_csv = path.suffix == ".csv"
            names = list(pd.read_csv(file, nrows=0)) if is_csv else pq.read_schema(file).names
        except ValueError:
            names = []
    others = [name for name in names if not name.startswith("probability_")]
    if others[:2] != ["id", "predicted"] or not set(others[2:]) <= {"error", "version"}:
        raise EvensliceError(f"--output: {path} holds other data. Name another file, or remove it.")


def write_predictions(frames: Iterator[pd.DataFrame], output: Location | None) -> None:
    """A file appears whole or not at all. Without one, CSV goes to standard output."""
    if output is None:
        try:
            _write_csv(frames, sys.stdout.buffer)
            sys.stdout.flush()
        except BrokenPipeError:  # its reader has seen enough, as `head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    write = _write_parquet if output.suffix == ".parquet" else _write_csv
    if isinstance(output, OnDisk):
        with files.atomic(output.path) as partial, partial.open("wb") as file:
            write(frames, file)
    else:  # a stream to a bucket would leave half a file after an error
        write(frames, content := io.BytesIO())
        output.write(content.getvalue())


def _write_csv(frames: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    for number, frame in enumerate(frames):
        file.write(to_csv(frame, header=number == 0))


def _write_parquet(frames: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False, nthreads=1) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
