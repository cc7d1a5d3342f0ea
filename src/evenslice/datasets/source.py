"""What a reader hands over: its rows, and a way to get the inputs of those that survive."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evenslice.store.hashing import hash_rows

GROUP = "group:"
NO_VALUE = "(missing)"


@dataclass
class Inputs:
    layout: dict[str, Any]
    dtype: str
    # A hash of each row's input. For an image file it is known without decoding.
    content: np.ndarray
    load: Callable[[np.ndarray], np.ndarray]
    # Further columns for the records, such as likelihoods and dates.
    columns: dict[str, Any] = field(default_factory=dict)
    # The type of each feature column of a table.
    types: dict[str, str] = field(default_factory=dict)
    # For each category column with leading zeros: the length of its shortest code.
    code_lengths: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_costly: bool = False


@dataclass
class Source:
    # Text columns id, subject, label, split ("" where the data names none) and group:<name>;
    # `origin`, a hash of all that the source holds on the record; `place`, for messages.
    rows: pd.DataFrame
    # Called with the surviving rows, under their original index, once each has a split.
    inputs: Callable[[pd.DataFrame], Inputs]
    notes: list[str] = field(default_factory=list)
    # For datasets that are defined by a quota: picks among the survivors and names their split.
    select: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    cells: pd.DataFrame | None = None


def make_rows(
    ids: Any, labels: Any, origin: np.ndarray, split: Any = "", **more: Any
) -> pd.DataFrame:
    ids = np.asarray(ids, dtype=object)
    texts = {"id": ids, "subject": ids, "label": labels, "split": split, "place": ids} | more
    columns = {name: v if isinstance(v, str) else np.asarray(v) for name, v in texts.items()}
    return pd.DataFrame(columns).astype("str").assign(origin=origin)


def array_inputs(array: np.ndarray, kind: str, numbers: int = 0, **more: Any) -> Inputs:
    layout = {"kind": kind, "shape": list(array.shape[1:]), "numbers": numbers}
    return Inputs(layout, array.dtype.name, hash_rows(array), array.__getitem__, **more)
