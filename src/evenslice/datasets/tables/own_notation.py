"""Reads a file whose numbers or dates are not written as the schema says, such as 1,5 for 1.5.

Such a column is replaced by the numbers or dates that it stands for, so all that follows sees one
notation. Another notation is accepted only if it is the one way to read every cell, and changes no
cell that the schema can read.

So a row's value never depends on the other rows: after a deletion, a file is read the same or not
at all. To avoid the latter, each file's notation is remembered.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import Grid, OwnNotation, Values, with_constants
from evenslice.datasets.formats.names import Names, caseless
from evenslice.datasets.formats.spelling import TEXT
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column, Unreadable, matches
from evenslice.datasets.tables.guessing.notations import guess_date_formats, guess_marks
from evenslice.datasets.tables.guessing.schemas import infer_schema
from evenslice.datasets.tables.notation import MICROSECONDS_A_DAY, Notation
from evenslice.datasets.tables.schema import Schema
from evenslice.store import files, paths
from evenslice.store.keys import key_of

# By name: a column's type, and how it is expected to be written.
Expected = Mapping[str, tuple[str, Notation]]
_SAME_MARKS = {" ": " \xa0\u202f", "'": "'\u2019"}
_MARKS = ".," + "".join(_SAME_MARKS.values())


def convert_part(grid: Grid, schema: Schema) -> None:
    """Convert a part that is read for training. Only the features decide its decimal mark."""
    general = Notation(tuple(schema.missing), schema.decimal, schema.thousands)
    expected = {
        name: (kind, replace(general, date_format=entry.date_format, unit=entry.unit))
        for name, entry in schema.columns.items()
        if (kind := "category" if entry.role == "label" else entry.type)
    }
    convert(grid, expected, set(schema.types), _remembered(grid))


def convert_odd_parts(grids: list[Grid], settings: Dataset) -> None:
    """Before there is a schema, convert the parts whose notation differs from the table's."""
    texts = [{n: v for n, v in grid.columns.items() if _may_hold_text(v)} for grid in grids]
    names = dict.fromkeys(name for columns in texts for name in columns)
    if len(grids) < 2 or not names:
        return
    copies = [
        with_constants(replace(grid, columns=columns), names)
        for grid, columns in zip(grids, texts, strict=True)
    ]
    distinct = {caseless(name): name for name in names}
    cells = Cells.of(copies, list(distinct.values()), Notation.of(settings))
    suggested = infer_schema(cells, np.ones(len(cells), bool), settings)
    for grid in grids:
        convert_part(grid, suggested)


def convert(grid: Grid, expected: Expected, features: set[str], known: OwnNotation) -> None:
    """Convert the grid in place. A column that stays unreadable is left for the encoder to name."""
    find = Names(grid.columns).find
    present = {own: one for name, one in expected.items() if (own := find(name))}
    deciding = {own for name in features if (own := find(name))}
    with suppress(Unreadable):
        grid.own_notation = OwnNotation(
            _convert_numbers(grid, present, deciding, known.marks),
            _convert_dates(grid, present, known.date_formats),
        )


def _columns(grid: Grid, expected: Expected, kind: str) -> dict[str, Notation]:
    """Return the notation of each column of this type that may hold text."""
    return {
        name: notation
        for name, (own_kind, notation) in expected.items()
        if own_kind == kind and _may_hold_text(grid.columns[name])
    }


def _may_hold_text(values: Values) -> bool:
    if isinstance(values, list):
        return any(isinstance(cell, str) and cell for cell in values)
    return values.type in (pa.string(), TEXT)


def _convert_numbers(
    grid: Grid, expected: Expected, deciding: set[str], known: tuple[str, str | None] | None
) -> tuple[str, str | None] | None:
    notations = _columns(grid, expected, "number")
    used = sorted(deciding & notations.keys())
    if not (known or any(_has_other_marks(grid.columns[n], notations[n]) for n in used)):
        return None
    columns = {name: Column.of(name, [grid.columns[name]], one) for name, one in notations.items()}
    is_none_read = any(np.isnan(columns[name].numbers).all() for name in used)
    guessed = guess_marks([columns[name] for name in used], fewest=1 if is_none_read else 2)
    for marks in filter(None, [guessed, known]):
        read = {name: _numbers_under(column, *marks) for name, column in columns.items()}
        if all(read[name] is not None for name in used):
            for name, numbers in read.items():
                if numbers is not None:
                    grid.columns[name] = pa.chunked_array([pa.array(numbers, from_pandas=True)])
            _convert_numerals(grid, expected, marks[0])
            return marks
    return None


def _has_other_marks(values: Values, notation: Notation) -> bool:
    """Whether any cell has an unexpected mark. This quick look spares most files a second parse."""
    if isinstance(values, list):
        values = pa.chunked_array([[cell for cell in values if isinstance(cell, str)]], TEXT)
    others = _MARKS.replace(notation.decimal, "")
    # Searching the raw buffers is far quicker than searching each cell.
    contents = (chunk.buffers()[2].to_pybytes() for chunk in values.chunks if len(chunk))
    if not any(mark.encode() in content for content in contents for mark in others):
        return False
    marked = values.filter(pc.match_substring_regex(values, rf"\d[{others}]\d|^[{others}]\d"))
    own = _SAME_MARKS.get(notation.thousands or "", notation.thousands)
    grouped = rf"\D*\d{{1,3}}([{own}]\d{{3}})+([{notation.decimal}]\d*)?\D*"
    return len(marked) > 0 and not (own and matches(marked, grouped).all())


def _numbers_under(column: Column, decimal: str, thousands: str | None) -> np.ndarray | None:
    """Read each row with these marks. None if a cell does not fit, or may mean another number."""
    other = column.under(replace(column.notation, decimal=decimal, thousands=thousands))
    is_read = ~np.isnan(column.numbers)
    if np.isnan(other.numbers[~other.missing]).any():
        return None
    if (column.numbers != other.numbers)[is_read].any():
        return None
    # Among cells like 70.125, a 71,250 may be a typo for 71.250. Only a cell like 1,250.5 shows
    # that the comma really marks thousands.
    is_odd, has_decimals = ~is_read & ~other.missing, matches(other.texts, f".*[{decimal}].*")
    if is_odd.any() and has_decimals[is_read].any() and not has_decimals[is_odd].any():
        return None
    return other.spread(other.numbers)


def _convert_numerals(grid: Grid, expected: Expected, decimal: str) -> None:
    """Convert categories and classes that are numerals: with decimal commas, 2.5 is written 2,5."""
    for name, notation in _columns(grid, expected, "category").items():
        if decimal != notation.decimal and not isinstance(values := grid.columns[name], list):
            numeral = rf"^(\s*-?\d+)[{decimal}](\d+\s*)$"
            grid.columns[name] = pc.replace_substring_regex(
                values, numeral, rf"\1{notation.decimal}\2"
            )


def _convert_dates(grid: Grid, expected: Expected, known: dict[str, str]) -> dict[str, str]:
    def fits_nowhere(values: Values, notation: Notation) -> bool:
        column = Column.of("", [values], notation)
        return bool(np.isnan(column.dates).all())

    columns = [
        Column.of(name, [values], notation)
        for name, notation in _columns(grid, expected, "date").items()
        if fits_nowhere((values := grid.columns[name])[:20], notation)
        and fits_nowhere(values, notation)
    ]
    formats, guessed = {}, guess_date_formats(columns)
    for column in columns:
        # Two digits do not tell the century.
        if not (form := guessed.get(column.name) or known.get(column.name)) or "%y" in form:
            continue
        other = column.under(replace(column.notation, date_format=form))
        if not np.isnan(other.dates[~other.missing]).any():
            microseconds = np.round(other.spread(other.dates) * MICROSECONDS_A_DAY)
            moments = pa.array(microseconds, from_pandas=True).cast(pa.int64(), safe=False)
            grid.columns[column.name] = pa.chunked_array([moments.cast(pa.timestamp("us"))])
            formats[column.name] = form
    return formats


def remember(grid: Grid) -> None:
    """Store the file's notation. It holds no cell, so it may outlast deletions."""
    if grid.own_notation == OwnNotation():
        files.remove(_path_of(grid))
    elif grid.own_notation != _remembered(grid):
        files.write_json(_path_of(grid), asdict(grid.own_notation))


def _remembered(grid: Grid) -> OwnNotation:
    with suppress(files.DamagedFile), files.reading(path := _path_of(grid)):
        stored = files.read_json(path)
        return OwnNotation(stored["marks"] and tuple(stored["marks"]), stored["date_formats"])
    return OwnNotation()


def _path_of(grid: Grid) -> str:
    return f"{paths.RUN}/sources/notation-{key_of(grid.where)}.json"
