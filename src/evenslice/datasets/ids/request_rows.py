"""A table of requests: each row has an id, and may have a reference and a date of receipt."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from pandas.tseries.api import guess_datetime_format

from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import tidy
from evenslice.datasets.formats.spelling import NotOneValue, spell_all
from evenslice.datasets.ids import arrays
from evenslice.datasets.ids.lists import bare_name
from evenslice.datasets.ids.normal import normal_id, rounded_id
from evenslice.datasets.problems import Misread
from evenslice.errors import EvensliceError


@dataclass(frozen=True)
class RequestRow:
    id: str
    reference: str | None = None
    # The time of receipt in UTC, written as the journal writes its times.
    received: str | None = None


@dataclass
class RequestTable:
    rows: list[RequestRow] = field(default_factory=list)
    # A message for each row or file that is left out.
    unusable: list[str] = field(default_factory=list)
    # A message for each row whose date cannot be read. Its request counts all the same.
    undated: list[str] = field(default_factory=list)

    def add_rows(self, grid: Grid, heading: str, date_format: str | None) -> None:
        """Add the grid's requests. Their ids are in the column that is named like `heading`."""
        if not (name := _column_like(grid, heading)):
            raise Misread(f'The table has no column "{heading}".', "", "")
        ids = _texts(grid, name)
        is_rounded = arrays.rounded(grid.columns[name], spell_all(list(ids)))
        references = _texts(grid, _column_like(grid, "reference"))
        dates = _texts(grid, _column_like(grid, "received"))
        moments = {text: _moment(text, date_format) for text in set(dates) if text}
        # A time with no zone is taken as UTC, but may be a local one that is ahead of that.
        latest = datetime.now(UTC) + timedelta(days=1)
        for row, (entry, reference, date) in enumerate(zip(ids, references, dates, strict=True)):
            place = f"{grid.where} {grid.lines[row]}"
            if not entry:
                self.unusable.append(f'{place}: "{name}" is empty. Fill it in, or remove the row.')
            elif is_rounded[row]:
                self.unusable.append(str(rounded_id(place, entry)))
            elif len(entry.splitlines()) > 1:
                self.unusable.append(f"{place}: {entry!r} holds a line break. Give each id a row.")
            else:
                # A line break could pass for further lines of `status`.
                reference = " ".join(reference.splitlines())
                received = moments.get(date)
                if received and datetime.fromisoformat(received) > latest:
                    received = None
                    self.undated.append(
                        f'{place}: "received" is {date!r}, which is in the future. The request '
                        "counts without it. Correct the date, or the dataset's "
                        "requests.date_format if day and month were mixed up."
                    )
                self.rows.append(RequestRow(normal_id(entry), reference or None, received))
                if date and not moments[date]:
                    self.undated.append(
                        f'{place}: "received" is {date!r}, which is no date, or could be two. The '
                        "request counts without it. Write it as 2026-03-31, or set the dataset's "
                        "requests.date_format."
                    )


def headings_like(heading: str) -> list[str]:
    """List the ways to write a heading: a spreadsheet has "Member ID" for member_id."""
    return [heading, heading.replace("_", " ")]


def _column_like(grid: Grid, heading: str) -> str | None:
    named = [name for name in grid.columns if bare_name(name) == bare_name(heading)]
    if len(named) > 1:
        raise Misread(f'The table has {len(named)} columns like "{heading}".', "", "")
    return named[0] if named else None


def _texts(grid: Grid, name: str | None) -> list[str]:
    if not name:
        return [""] * len(grid.lines)
    try:
        cells = spell_all(arrays.with_uuids_as_text(grid.columns[name]))
    except NotOneValue:
        raise EvensliceError(
            f'The column "{name}" of the requests holds lists. Give each request a row.'
        ) from None
    return list(map(tidy, cells.to_pylist()))


def _moment(text: str, date_format: str | None) -> str | None:
    """Parse a time, if it can be read in exactly one way. One with no zone is taken as UTC."""
    found = set()
    for moment in _possible_moments(text, date_format):
        with suppress(OverflowError):
            in_utc = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            found.add(in_utc.isoformat(timespec="seconds"))
    return found.pop() if len(found) == 1 else None


def _possible_moments(text: str, date_format: str | None) -> Iterator[datetime]:
    with suppress(ValueError):
        yield datetime.fromisoformat(text.replace("/", "-"))
        return
    for form in [date_format] if date_format else _whole_date_formats(text):
        with suppress(ValueError):
            yield datetime.strptime(text, form)


def _whole_date_formats(text: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns if only the other order fits
        forms = [guess_datetime_format(text, dayfirst=first) or "" for first in (True, False)]
    return [form for form in forms if "%d" in form and "%Y" in form]
