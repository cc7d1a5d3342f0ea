"""Tables as CSV, with plain numbers, and as LaTeX, as they read on the page."""

import math
from collections.abc import Iterator

import pandas as pd

from evenslice.reporting.numbers import TOO_SMALL, Number
from evenslice.reporting.tables.table import TOO_SMALL_NOTE, Table
from evenslice.store.spreadsheets import to_csv

_LATEX = {ord(mark): f"\\{mark}" for mark in "&%$#_{}"} | str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
        TOO_SMALL: r"$^\dagger$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
    }
)


def export_tables(tables: list[Table]) -> Iterator[tuple[str, bytes]]:
    for table in tables:
        yield f"{table.name}.csv", as_csv(table)
        yield f"{table.name}.tex", as_latex(table).encode()


def as_csv(table: Table) -> bytes:
    columns = []
    for name, cells in zip(table.header, zip(*table.rows, strict=True), strict=True):
        if not any(isinstance(cell, Number) for cell in cells):
            columns.append(pd.Series(cells, name=name))
            continue
        for part, heading in [
            ("value", name),
            ("low", f"{name} (low)"),
            ("high", f"{name} (high)"),
        ]:
            values = pd.Series([getattr(cell, part, math.nan) for cell in cells], name=heading)
            if part == "value" or values.notna().any():
                columns.append(values.round(5))
        if any(are_small := [getattr(cell, "is_too_small", False) for cell in cells]):
            columns.append(pd.Series(are_small, name=f"{name} (too few subjects)"))
    return to_csv(pd.concat(columns, axis=1))


def _as_latex(cell: object) -> str:
    text = str(cell).translate(_LATEX)
    return text.replace("-", "$-$") if isinstance(cell, Number) else text


def as_latex(table: Table) -> str:
    def line(cells: list) -> str:
        return " & ".join(map(_as_latex, cells)) + r" \\"

    table = table.titled()
    alignment = "".join("l" if table.is_text(at) else "r" for at in range(len(table.header)))
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += [line(table.header), r"\midrule", *map(line, table.rows)]
    lines.append(r"\bottomrule")
    if table.has_small_cells:
        note = TOO_SMALL_NOTE.translate(_LATEX)
        lines.append(rf"\multicolumn{{{len(table.header)}}}{{l}}{{\footnotesize {note}}}")
    return "\n".join([*lines, r"\end{tabular}", ""])
