"""Tables as CSV, with plain numbers, and as LaTeX, as they read on the page."""

import math
from collections.abc import Iterator

import pandas as pd

from evenslice.reporting.numbers import Number
from evenslice.reporting.tables.table import Table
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
        "±": r"$\pm$",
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
    return to_csv(pd.concat(columns, axis=1))


def as_latex(table: Table) -> str:
    def line(cells: list) -> str:
        return " & ".join(str(cell).translate(_LATEX) for cell in cells) + r" \\"

    alignment = "".join("l" if isinstance(cell, str) and cell else "r" for cell in table.rows[0])
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += [line(table.header), r"\midrule", *map(line, table.rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
