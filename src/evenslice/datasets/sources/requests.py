"""Reads the table or the query that a dataset's `requests` names."""

from collections.abc import Iterator

from evenslice.config.dataset import Dataset, RequestSource
from evenslice.datasets.ids.request_rows import RequestTable, headings_like
from evenslice.datasets.problems import Misread
from evenslice.datasets.sources.listing import parts_at
from evenslice.datasets.sources.part import Part
from evenslice.errors import EvensliceError, message_of
from evenslice.store.locations import locate


def read_requests(source: RequestSource, heading: str) -> RequestTable:
    """Read all the requests that can be read. The result's `unusable` describes the rest.

    Even a single column needs its heading. Otherwise a wrong column's cells would be barred for
    good.
    """
    table = RequestTable()
    try:
        for part in _parts(source, heading):
            _add_part(table, part, heading, source.date_format)
    except (EvensliceError, OSError) as error:
        table.unusable.append(message_of(error))
    return table


def _parts(source: RequestSource, heading: str) -> Iterator[Part]:
    given = source.model_dump(exclude_unset=True, exclude={"date_format", "timeout"})
    settings = Dataset(**given, label=heading)
    if settings.table:
        yield from parts_at(locate(settings.table), settings, headings_like(heading))
    else:
        from evenslice.datasets.sources.queries import query_parts

        yield from query_parts(settings)


def _add_part(table: RequestTable, part: Part, heading: str, date_format: str | None) -> None:
    if part.remark:  # it names files that are not read, and any of them may hold a request
        table.unusable.append(part.remark)
    try:
        if len((grid := part.read(headings_like(heading))).lines):
            table.add_rows(grid, heading, date_format)
    except Misread as error:
        table.unusable.append(
            f'{error.what} It must be one table with the heading "{heading}". If need be, set '
            "requests.encoding or requests.sheet."
        )
    except (EvensliceError, OSError) as error:
        table.unusable.append(message_of(error))
