"""The parts of any table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.sources.delta import delta_parts
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.files import file_parts, folder_parts, row_groups
from evenslice.datasets.sources.part import Part
from evenslice.datasets.sources.table_formats import DELTA, refuse_tables_above
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location, is_url, locate

MOST_PARTS = 20_000


def parts_of(settings: Dataset, digests: Digests | None = None) -> Iterator[Part]:
    """Yield the parts of a dataset's table or query, and then those of its test file."""
    known_columns = [name for name in (settings.label, settings.id) if name]
    if settings.query:
        from evenslice.datasets.sources.queries import query_parts

        yield from query_parts(settings)
    else:
        yield from parts_at(
            locate(settings.source), settings, known_columns, digests, settings.version
        )
    if settings.test_file:
        tests = parts_at(locate(settings.test_file), settings, known_columns, digests)
        yield from (replace(part, is_test=True) for part in tests)


def parts_at(
    location: Location,
    settings: Dataset,
    known_columns: Sequence[str],
    digests: Digests | None = None,
    version: int | None = None,
) -> list[Part]:
    """List the parts of a file, a folder or a Delta table. Each has one of the known columns."""
    if not (location.is_folder() or location.status()):
        raise location.missing()
    if location.is_folder() and DELTA.is_at(location):
        parts = list(delta_parts(location, version))
    elif version is not None:
        raise EvensliceError(f"version: {location} is no Delta table, and has none. Remove it.")
    else:
        refuse_tables_above(location)
        digests = digests or Digests()
        if location.is_folder():
            parts = list(folder_parts(location, settings, digests, known_columns))
        else:
            parts = list(file_parts(location, settings, digests))
    if len(parts) > MOST_PARTS:
        raise EvensliceError(
            f"{location} has {len(parts):,} parts, and the limit is {MOST_PARTS:,}. Compact it."
        )
    return parts


def is_listed(source: str) -> bool:
    """Whether it is a URL or a folder, whose parts come from a listing. This sends no request."""
    return is_url(source) or locate(source).is_folder()


def is_divided(settings: Dataset) -> bool:
    """Whether the table may have more than one part."""
    if not settings.table:
        return bool(settings.query)
    return is_listed(settings.table) or len(row_groups(locate(settings.table))) > 1


def is_read_in_parts(settings: Dataset) -> bool:
    """Whether each part can be read by itself.

    That needs an id column. Without one, a row's id depends on its copies in other parts.
    """
    return bool(settings.id) and is_divided(settings)


def grid_of(part: Part, known_columns: Sequence[str]) -> Grid:
    return replace(part.read(known_columns), is_test=part.is_test)
