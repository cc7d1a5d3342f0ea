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
    """With those of the test file."""
    holds = [name for name in (settings.label, settings.id) if name]
    if settings.query:
        from evenslice.datasets.sources.queries import query_parts

        yield from query_parts(settings)
    else:
        yield from parts_at(locate(settings.source), settings, holds, digests, settings.version)
    if settings.test_file:
        tests = parts_at(locate(settings.test_file), settings, holds, digests)
        yield from (replace(part, is_test=True) for part in tests)


def parts_at(
    location: Location,
    settings: Dataset,
    holds: Sequence[str],
    digests: Digests | None = None,
    version: int | None = None,
) -> list[Part]:
    """Each part has at least one of the columns `holds`."""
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
            parts = list(folder_parts(location, settings, digests, holds))
        else:
            parts = list(file_parts(location, settings, digests))
    if len(parts) > MOST_PARTS:
        raise EvensliceError(
            f"{location} has {len(parts):,} parts, and the limit is {MOST_PARTS:,}. Compact it."
        )
    return parts


def is_listed(source: str) -> bool:
    """Whether it is anything but one local file. To tell, no request is sent."""
    return is_url(source) or locate(source).is_folder()


def is_divided(settings: Dataset) -> bool:
    if not settings.table:
        return bool(settings.query)
    return is_listed(settings.table) or len(row_groups(locate(settings.table))) > 1


def is_read_in_parts(settings: Dataset) -> bool:
    """Without an id column, a row's id depends on its copies in other parts."""
    return bool(settings.id) and is_divided(settings)


def grid_of(part: Part, holds: Sequence[str]) -> Grid:
    return replace(part.read(holds), is_test=part.is_test)
