"""Reads the ids for `forget --from`: a list or a table, as people export them."""

from contextlib import suppress
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.files import is_text, read_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.spelling import spell_all
from evenslice.datasets.formats.text import read_utf8
from evenslice.datasets.ids import arrays, lists
from evenslice.datasets.ids.normal import rounded_id
from evenslice.datasets.ids.request_rows import RequestRow, RequestTable, headings_like
from evenslice.datasets.problems import Misread, all_at_once
from evenslice.errors import EvensliceError


def read_request_table(
    path: str | Path, column: str | None, date_format: str | None = None
) -> RequestTable:
    """Read a list of ids, or the column `column` of a table, with any references and dates.

    It raises unless every row can be used.
    """
    if not Path(path).is_file():
        raise EvensliceError(
            f"--from: {path} is not a file. Give a file with one id a line, or a table of ids."
        )
    table = _exported(Path(path), column or "id", date_format)
    if table.unusable:
        raise all_at_once(table.unusable)
    if not table.rows:
        raise EvensliceError(f"{path} holds no ids. Export it again.")
    return table


def _exported(path: Path, heading: str, date_format: str | None) -> RequestTable:
    settings = Dataset(table=str(path), label=heading)
    try:
        if (cells := _only_column(path, settings, heading)) is not None:
            ids = lists.without_heading(_without_title(cells, heading), heading)
            return RequestTable(list(map(RequestRow, ids)))
        table = RequestTable()
        table.add_rows(read_grid(path, settings, headings_like(heading)), heading, date_format)
        return table
    except Misread as error:
        raise EvensliceError(
            f"{error.what} Save the ids as UTF-8 with one a line, or as one table with the "
            f'heading "{heading}".'
        ) from None


def _only_column(path: Path, settings: Dataset, heading: str) -> list[str] | None:
    """Return the cells of a file with one column, heading included. None if it has several."""
    if is_text(path):
        lines = lists.lines_of(path, read_utf8(path, "utf-8"))
        if all(line[-1] in ",;" for line in lines):  # a spreadsheet's empty columns
            lines = [line.rstrip(",;") for line in lines]
        return None if lists.is_table(lines, heading) else list(map(lists.unquoted, lines))
    with suppress(Misread, ValueError):  # several sheets, or a column of lists
        grid = read_grid(path, settings.model_copy(update={"header": False}), [heading])
        filled = [name for name, cells in grid.columns.items() if any(spell_all(cells).to_pylist())]
        if len(filled) == 1:
            return _cells(grid, filled[0])
    return None


def _cells(grid: Grid, name: str) -> list[str]:
    texts = spell_all(values := arrays.with_uuids_as_text(grid.columns[name]))
    if (is_rounded := arrays.rounded(values, texts)).any():
        row = int(is_rounded.argmax())
        raise rounded_id(f"{grid.where} {grid.lines[row]}", texts[row].as_py())
    return list(texts.to_pylist())


def _without_title(cells: list[str], heading: str) -> list[str]:
    """Drop a title above the heading, such as "Erasure requests, March".

    A line with spaces counts as a title only if no id has spaces. Other lines may be ids, and stay.
    """
    names = list(map(lists.bare_name, cells))
    at = names.index(key) if (key := lists.bare_name(heading)) in names else 0
    if any(" " in cell.strip() for cell in cells[at + 1 :]):
        return cells
    above = [cell for cell in cells[:at] if " " not in cell.strip() and cell[:4] != "sep="]
    return above + cells[at:]
