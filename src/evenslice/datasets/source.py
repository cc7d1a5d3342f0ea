"""What every reader returns: a source's rows, and a function that computes their inputs.

The inputs are computed only after the forgotten rows are dropped, so nothing is learnt from those.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NotRequired

import numpy as np
import pandas as pd
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from evenslice.datasets.ids.arrays import listed_rows
from evenslice.errors import EvensliceError
from evenslice.store.hashing import hash_rows

if TYPE_CHECKING:
    from evenslice.datasets.tables.cells import Cells
    from evenslice.datasets.tables.schema import Schema

# The version of how cells and pixels become inputs. A model predicts with the version that it was
# trained with. `tables/former.py` keeps the earlier ones.
ENCODING = 3
# The words that name a split, in a column or as a folder.
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev"], "validation")
# The prefix of the columns that hold a record's groups.
GROUP = "group:"
NO_VALUE = "(missing)"
UNLABELLED = "Records left out because they have no label"
# By name, a value for each record.
ExtraColumns = dict[str, np.ndarray | pd.api.extensions.ExtensionArray]


class StoredLayout(TypedDict):
    """The fields of `learners.interface.Layout`."""

    kind: str
    shape: list[int]
    numbers: int
    texts: NotRequired[int]
    text_bytes: NotRequired[int]


class StoredNotation(TypedDict):
    """How a table's features are written. Units and date formats are by column."""

    missing: list[str]
    decimal: str
    thousands: str | None
    units: dict[str, str]
    date_formats: dict[str, str]
    # For a table without a header: the number of its columns. Otherwise 0.
    width: int


class Encoding(TypedDict):
    """All that is needed to encode new records as the training records were."""

    layout: StoredLayout
    dtype: NotRequired[str]
    # The type of each feature column of a table.
    types: dict[str, str]
    # For each category column with leading zeros: the length of its shortest code.
    code_lengths: dict[str, int]
    # The version of how cells and pixels are encoded. Version 1 lacks the key.
    encoding: NotRequired[int]
    # None for images. Before version 3, the dataset's settings held it.
    notation: NotRequired[StoredNotation | None]


@dataclass
class Inputs:
    """The model inputs of a source's surviving rows."""

    layout: StoredLayout
    dtype: str
    # A hash of each row's input. For an image file it is known without decoding.
    content: np.ndarray
    # Computes the inputs of the rows at these positions.
    load: Callable[[np.ndarray], np.ndarray]
    # Further columns for the records, such as likelihoods and dates.
    columns: ExtraColumns = field(default_factory=dict)
    # See `Encoding`.
    types: dict[str, str] = field(default_factory=dict)
    code_lengths: dict[str, int] = field(default_factory=dict)
    notation: StoredNotation | None = None
    # Only a user's own table has a schema.
    schema: "Schema | None" = None
    # Notes are stored, and never quote a cell. Remarks may, and are only for the terminal.
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # Whether `load` is slow, as decoding images is.
    is_costly: bool = False

    def described(self) -> Encoding:
        return Encoding(
            layout=self.layout,
            dtype=self.dtype,
            types=self.types,
            code_lengths=self.code_lengths,
            encoding=ENCODING,
            notation=self.notation,
        )


@dataclass
class Source:
    # Text columns id, subject, label, split ("" where the data names none) and group:<name>.
    # A reader may add id_hash and subject_hash.
    rows: pd.DataFrame
    # Called with the surviving rows, under their original index, once each has a split.
    inputs: Callable[[pd.DataFrame], Inputs]
    notes: list[str] = field(default_factory=list)
    table: "Cells | None" = None
    # A second spelling of each subject, if a deletion list may have one. See `tables.former`.
    other_spellings: pd.Series | None = None
    # For each note that ends in a count, such as of Excel's error cells: the rows that it counts.
    # Forgotten rows are then left out of the count.
    counted: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def cells(self) -> pd.DataFrame | None:
        """A table's cells as text, under the index of `rows`."""
        if self.table is None:
            return None
        columns = {}
        for name, column in self.table.columns.items():
            with suppress(EvensliceError):  # such as a column of lists, which is no feature
                columns[name] = column.series()
        return pd.DataFrame(columns)

    def listed(self, ids: Collection[str]) -> np.ndarray:
        """Return the mask of the rows that a deletion list with these ids removes."""
        if not ids:
            return np.zeros(len(self.rows), bool)
        return listed_rows(self.rows["subject"], self.other_spellings, ids)

    def surviving(self, forgotten: Collection[str]) -> np.ndarray:
        """Return the mask of the rows to store: those that have a label and are not forgotten."""
        return ~self.listed(forgotten) & (self.rows["label"] != "").to_numpy()

    def counts(self, forgotten: Collection[str]) -> dict[str, int]:
        """Count the surviving rows of each note that ends in a count."""
        alive = ~self.listed(forgotten)
        counted = {UNLABELLED: np.flatnonzero(self.rows["label"] == "")} | self.counted
        return {what: count for what, at in counted.items() if (count := int(alive[at].sum()))}

    def subjects_as_listed(self, ids: Collection[str]) -> pd.Series:
        """Return each row's subject, in its other spelling if the list has that one."""
        others = self.other_spellings
        if others is None:
            return self.rows["subject"]
        return others.where(others.isin(ids), self.rows["subject"])

    def lines(self) -> np.ndarray:
        """Each row's line in its file. Zeros where there is no table."""
        return np.zeros(len(self.rows), int) if self.table is None else self.table.lines()

    def place(self, row: int) -> str:
        """Say where a row stands in its source, for a message."""
        return str(self.rows["id"][row]) if self.table is None else self.table.place(row)


def make_rows(ids: Any, labels: Any, split: Any = "", **more: Any) -> pd.DataFrame:
    ids = np.asarray(ids, dtype=object)
    texts = {"id": ids, "subject": ids, "label": labels, "split": split} | more
    columns = {name: v if isinstance(v, str) else np.asarray(v) for name, v in texts.items()}
    return pd.DataFrame(columns).astype("str")


def array_inputs(array: np.ndarray, kind: str, **more: Any) -> Inputs:
    layout = StoredLayout(kind=kind, shape=list(array.shape[1:]), numbers=0)
    return Inputs(layout, array.dtype.name, hash_rows(array), array.__getitem__, **more)
