"""Writes CSV in which a spreadsheet runs no cell as a formula."""

import re

import pandas as pd

_SIGN = r"[-+=@\t\r]"
_FORMULA = re.compile(rf"(?![-+]?\d*\.?\d+%?( ± .*)?$){_SIGN}")


def as_text(cell: object) -> object:
    """An apostrophe stops a spreadsheet from running a cell as a formula. Numbers need none."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _may_hold_formula(cells: pd.Series) -> bool:
    if cells.dtype == "str":  # far quicker than a look at each cell
        return bool(cells.str.match(_SIGN).any())
    return cells.dtype.kind not in "iufb"


def to_csv(frame: pd.DataFrame, header: bool = True) -> bytes:
    safe = frame.apply(lambda cells: cells.map(as_text) if _may_hold_formula(cells) else cells)
    text = safe.rename(columns=as_text).to_csv(index=False, header=header, lineterminator="\n")
    return str(text).encode()
