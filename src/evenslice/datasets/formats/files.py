"""Reads a table with the reader that its file's name calls for."""

from collections.abc import Sequence
from pathlib import Path

from evenslice.config.dataset import PACKED_SUFFIXES, Dataset
from evenslice.datasets.formats.delimited import read_delimited
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.errors import EvensliceError

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xls"}
# Any other name is taken for delimited text, such as german.data.
_OTHER_FORMATS = {".json", ".jsonl", ".ndjson", ".xml", ".html", ".arff", ".ods", ".xlsb", ".dta"}
_OTHER_FORMATS |= {".sav", ".sas7bdat", ".rds", ".rdata", ".pkl", ".feather", ".tar", ".zst"}


def read_grid(path: Path, settings: Dataset, holds: Sequence[str], raw_times: bool = False) -> Grid:
    """The header is the first row that has one of the names `holds`."""
    if path.is_dir():
        raise EvensliceError(f"{path} is a folder. A table must be one file: join its parts.")
    if not path.is_file():
        raise EvensliceError(f"{path} is not a file. Paths are relative to the working folder.")
    if path.suffix.lower() == ".parquet":
        grid = read_parquet(path, raw_times)
    elif path.suffix.lower() in EXCEL_SUFFIXES:
        from evenslice.datasets.formats.excel import read_excel  # which a served model can lack

        grid = read_excel(path, settings, holds)
    elif (suffix := unpacked_name(path).suffix.lower()) in _OTHER_FORMATS:
        raise EvensliceError(f"{path} is a {suffix} file. Export it as CSV, Excel or Parquet.")
    else:
        grid = read_delimited(path, settings, holds)
    if len(grid.lines) == 0:
        raise EvensliceError(f"{path} holds no records. Export it again with its rows.")
    return grid


def is_text(path: Path) -> bool:
    return path.suffix.lower() not in {".parquet", *EXCEL_SUFFIXES}


def unpacked_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in PACKED_SUFFIXES else path.name)
