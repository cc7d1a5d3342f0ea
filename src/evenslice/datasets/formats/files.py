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
    grid = read_file(path, settings, holds, raw_times)
    if len(grid.lines) == 0:
        raise no_records(path)
    return grid


def no_records(source: object) -> EvensliceError:
    return EvensliceError(f"{source} holds no records. Export it again with its rows.")


def read_file(path: Path, settings: Dataset, holds: Sequence[str], raw_times: bool = False) -> Grid:
    """As `read_grid`, but it may have no rows."""
    if not path.is_file():
        raise EvensliceError(f"{path} is not a file. Paths are relative to the working folder.")
    if path.suffix.lower() == ".parquet":
        return read_parquet(path, raw_times)
    if path.suffix.lower() in EXCEL_SUFFIXES:
        from evenslice.datasets.formats.excel import read_excel  # which a served model can lack

        return read_excel(path, settings, holds)
    if (suffix := unpacked_name(path).suffix.lower()) in _OTHER_FORMATS:
        raise EvensliceError(f"{path} is a {suffix} file. Export it as CSV, Excel or Parquet.")
    return read_delimited(path, settings, holds)


def is_text(path: Path) -> bool:
    return path.suffix.lower() not in {".parquet", *EXCEL_SUFFIXES}


def unpacked_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in PACKED_SUFFIXES else path.name)
