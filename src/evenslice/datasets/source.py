"""What a reader hands over: its rows, and a way to get the inputs of those that survive."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd

from evenslice.store.hashing import hash_rows

if TYPE_CHECKING:
    from evenslice.datasets.tables.cells import Cells

GROUP = "group:"
NO_VALUE = "(missing)"


class StoredLayout(TypedDict):
    """The fields of `learners.interface.Layout`."""

    kind: str
    shape: list[int]
    numbers: int


@dataclass
class Inputs:
    layout: StoredLayout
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
    # By column: see `Findings.witnesses`. After a deletion, `types`, `code_lengths` and `notes`
    # still hold if each of these columns is not empty and keeps its witnesses. None if unknown.
    witnesses: dict[str, list[int]] | None = field(default_factory=dict)


@dataclass
class Source:
    # Text columns id, subject, label, split ("" where the data names none) and group:<name>, and
    # `origin`, a hash of all that is used of the record. A reader may add id_hash and subject_hash.
    rows: pd.DataFrame
    # Called with the surviving rows, under their original index, once each has a split.
    inputs: Callable[[pd.DataFrame], Inputs]
    notes: list[str] = field(default_factory=list)
    # For datasets that are defined by a quota: picks among the survivors and names their split.
    select: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    table: "Cells | None" = None
    # The subjects as version 0.1 spelt them, where that may differ. Old lists hold these.
    former_subjects: pd.Series | None = None
    # For each note that ends in a count: the rows counted, so that forgotten ones can be left out.
    counted: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def cells(self) -> pd.DataFrame | None:
        """A table's cells as text, under the index of `rows`."""
        return None if self.table is None else self.table.frame()

    def listed(self, ids: Collection[str]) -> np.ndarray:
        """The mask of the rows that a deletion list with these ids removes."""
        mask = np.zeros(len(self.rows), bool)
        for subjects in (self.rows["subject"], self.former_subjects):
            if subjects is not None and len(ids):
                mask |= subjects.isin(list(ids)).to_numpy()
        return mask

    def place(self, row: int) -> str:
        """Where a row stands, for a message."""
        return str(self.rows["id"][row]) if self.table is None else self.table.place(row)


def make_rows(
    ids: Any, labels: Any, origin: np.ndarray, split: Any = "", **more: Any
) -> pd.DataFrame:
    ids = np.asarray(ids, dtype=object)
    texts = {"id": ids, "subject": ids, "label": labels, "split": split} | more
    columns = {name: v if isinstance(v, str) else np.asarray(v) for name, v in texts.items()}
    return pd.DataFrame(columns).astype("str").assign(origin=origin)


def array_inputs(array: np.ndarray, kind: str, **more: Any) -> Inputs:
    layout = StoredLayout(kind=kind, shape=list(array.shape[1:]), numbers=0)
    return Inputs(layout, array.dtype.name, hash_rows(array), array.__getitem__, **more)
