"""CSV that a spreadsheet opens as it was written."""

import re

import pandas as pd

_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+%?( ± .*)?$)[-+=@\t\r]")


def as_text(cell: object) -> object:
    """An apostrophe stops a spreadsheet from running a cell as a formula. Numbers need none."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def to_csv(frame: pd.DataFrame, header: bool = True) -> bytes:
    safe = frame.apply(lambda cells: cells if cells.dtype.kind in "iufb" else cells.map(as_text))
    text = safe.rename(columns=as_text).to_csv(index=False, header=header, lineterminator="\n")
    return str(text).encode()
