"""The parts of any table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.sources.delta import delta_parts, is_delta
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.files import file_parts, folder_parts, row_groups
from evenslice.datasets.sources.part import Part
from evenslice.errors import EvensliceError

MOST_PARTS = 20_000


def parts_of(settings: Dataset, digests: Digests | None = None) -> Iterator[Part]:
    """With those of the test file."""
    if settings.query:
        from evenslice.datasets.sources.queries import query_parts

        yield from query_parts(settings)
    else:
        yield from parts_at(Path(settings.source), settings, digests)
    if settings.test_file:
        tests = parts_at(Path(settings.test_file), settings, digests)
        yield from (replace(part, is_test=True) for part in tests)


def parts_at(path: Path, settings: Dataset, digests: Digests | None = None) -> list[Part]:
    if not path.exists():
        raise EvensliceError(f"{path} does not exist. Paths are relative to the working folder.")
    listing = folder_parts if path.is_dir() else file_parts
    parts = list(
        delta_parts(path) if is_delta(path) else listing(path, settings, digests or Digests())
    )
    if len(parts) > MOST_PARTS:
        raise EvensliceError(
            f"{path} has {len(parts):,} parts, and the limit is {MOST_PARTS:,}. Compact it."
        )
    return parts


def is_divided(settings: Dataset) -> bool:
    path = Path(settings.source)
    return bool(settings.query or (settings.table and (path.is_dir() or len(row_groups(path)) > 1)))


def is_read_in_parts(settings: Dataset) -> bool:
    """Without an id column, a row's id depends on its copies in other parts."""
    return bool(settings.id) and is_divided(settings)


def grid_of(part: Part, holds: Sequence[str]) -> Grid:
    return replace(part.read(holds), is_test=part.is_test)
