"""Tables as CSV, with plain numbers, and as LaTeX, as they read on the page."""

import math
import re
import textwrap
from collections.abc import Iterator

import pandas as pd

from evenslice.errors import printable
from evenslice.reporting.numbers import ABOUT, TOO_SMALL, Number
from evenslice.reporting.tables.table import TOO_SMALL_NOTE, Cell, Table
from evenslice.store.spreadsheets import to_csv

_LATEX = {ord(mark): f"\\{mark}" for mark in "&%$#_{}"} | str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\`{}",
        # At the start of a row, these two would count as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
        "\N{LEFT DOUBLE QUOTATION MARK}": "{``}",
        "\N{RIGHT DOUBLE QUOTATION MARK}": "{''}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        TOO_SMALL: r"$^\dagger$",
        ABOUT: r"${\approx}$",
    }
)
# In letters: a longer heading or text is broken into lines.
WIDEST_HEADING, WIDEST_TEXT = 12, 32
# A longer table fits on no page, and scaling it could overflow TeX's arithmetic.
MOST_SCALED_ROWS = 100


def export_tables(tables: list[Table]) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content."""
    for table in tables:
        yield f"{table.name}.csv", as_csv(table)
        yield f"{table.name}.tex", as_latex(table).encode()


def as_csv(table: Table) -> bytes:
    """The ends of an interval get columns of their own."""
    columns = []
    for name, cells in zip(table.header, zip(*table.rows, strict=True), strict=True):
        if not any(isinstance(cell, Number) for cell in cells):
            columns.append(pd.Series(cells, name=name))
            continue
        numbers = [cell if isinstance(cell, Number) else Number(math.nan) for cell in cells]
        columns.append(pd.Series([one.value for one in numbers], name=name).round(5))
        lows = pd.Series([one.low for one in numbers], name=f"{name} (low)")
        highs = pd.Series([one.high for one in numbers], name=f"{name} (high)")
        columns += [ends.round(5) for ends in (lows, highs) if ends.notna().any()]
        if any(are_small := [one.is_too_small for one in numbers]):
            columns.append(pd.Series(are_small, name=f"{name} (too few subjects)"))
    return to_csv(pd.concat(columns, axis=1))


def as_latex(table: Table) -> str:
    """A `tabular`, which shrinks if it is wider than the line that it is put in."""
    table = table.titled()
    sides = ["l" if table.is_text(at) else "r" for at in range(len(table.header))]
    header = [
        _stacked(_escaped_lines(heading, WIDEST_HEADING), side, "b")
        for heading, side in zip(table.header, sides, strict=True)
    ]
    lines = [rf"\begin{{tabular}}{{{''.join(sides)}}}", r"\toprule"]
    lines += [" & ".join(header) + r" \\", r"\midrule"]
    lines += [" & ".join(map(_latex_cell, row)) + r" \\" for row in table.rows]
    lines.append(r"\bottomrule")
    if table.has_small_cells:
        note = _escaped(TOO_SMALL_NOTE)
        lines.append(rf"\multicolumn{{{len(sides)}}}{{l}}{{\footnotesize {note}}}")
    text = "\n".join([*lines, r"\end{tabular}"])
    if len(table.rows) <= MOST_SCALED_ROWS:
        width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
        text = f"\\resizebox{{{width}}}{{!}}{{%\n{text}}}"
    needs = "% Needs \\usepackage{booktabs,graphicx}.\n"
    if not text.isascii():
        needs += "% If pdfLaTeX lacks one of its letters, use XeLaTeX or LuaLaTeX.\n"
    return f"{needs}{text}%\n"


def _latex_cell(cell: Cell) -> str:
    """An interval stands below its number, so that a table stays narrow."""
    if isinstance(cell, Number):
        value, interval = (_escaped(one).replace("-", "$-$") for one in (cell.alone, cell.interval))
        below = rf"\raisebox{{0.7ex}}{{\scriptsize {interval}}}"
        return _stacked([value, below], "r", "t") if interval else value
    if isinstance(cell, str):
        return _stacked(_escaped_lines(cell, WIDEST_TEXT), "l", "t")
    return f"{cell:,}"


def _escaped(text: str) -> str:
    # TeX would join two hyphens into a dash, and two apostrophes into a quotation mark.
    return re.sub("-(?=-)|'(?=')(?!'})", r"\g<0>{}", text.translate(_LATEX))


def _escaped_lines(text: str, widest: int) -> list[str]:
    lines = textwrap.wrap(printable(text), widest, break_long_words=False, break_on_hyphens=False)
    return [_escaped(line) for line in lines]


def _stacked(lines: list[str], side: str, baseline: str) -> str:
    """One cell of several lines. `baseline` is `t` or `b`: the line that is level with its row."""
    if len(lines) < 2:
        return "".join(lines)
    return (
        rf"\begin{{tabular}}[{baseline}]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
    )
