"""The ids of a request to forget, from a file as people export it."""

from contextlib import suppress
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.files import is_text, read_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import tidy
from evenslice.datasets.formats.spelling import spell_all
from evenslice.datasets.formats.text import read_utf8
from evenslice.datasets.ids import arrays, lists
from evenslice.datasets.ids.normal import rounded_id
from evenslice.datasets.problems import Misread
from evenslice.errors import EvensliceError


def read_request(path: str | Path, column: str | None) -> list[str]:
    """The ids in a list, or under the heading `column` in a table of any format."""
    if not Path(path).is_file():
        raise EvensliceError(f"--from: {path} is not a file.")
    if not (ids := _exported_ids(Path(path), column or "id")):
        raise EvensliceError(f"{path} holds no ids. Export it again.")
    return ids


def _exported_ids(path: Path, heading: str) -> list[str]:
    settings = Dataset(table=str(path), label=heading)
    try:
        if (cells := _only_column(path, settings, heading)) is not None:
            return lists.without_heading(_without_title(cells, heading), heading)
        # A spreadsheet has "Member ID" where a database has member_id.
        return _under(read_grid(path, settings, [heading, heading.replace("_", " ")]), heading)
    except Misread as error:
        raise EvensliceError(
            f"{error.what} Save the ids as UTF-8 with one a line, or as one table with the "
            f'heading "{heading}".'
        ) from None


def _only_column(path: Path, settings: Dataset, heading: str) -> list[str] | None:
    """All its cells, with or without a heading. None for a table of several columns."""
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
    """Above the heading, words are a title unless the ids have words too. The rest may be ids."""
    names = list(map(lists.bare_name, cells))
    at = names.index(key) if (key := lists.bare_name(heading)) in names else 0
    if any(" " in cell.strip() for cell in cells[at + 1 :]):
        return cells
    above = [cell for cell in cells[:at] if " " not in cell.strip() and cell[:4] != "sep="]
    return above + cells[at:]


def _under(grid: Grid, heading: str) -> list[str]:
    named = [name for name in grid.columns if lists.bare_name(name) == lists.bare_name(heading)]
    if len(named) != 1:
        raise Misread(f'The file has {len(named)} columns like "{heading}".', "", "")
    ids = list(map(tidy, _cells(grid, named[0])))
    if "" in ids:
        raise EvensliceError(
            f'{grid.where} {grid.lines[ids.index("")]}: "{named[0]}" is empty. Fill it in, or '
            "remove the row."
        )
    return lists.tidy_ids(ids)
