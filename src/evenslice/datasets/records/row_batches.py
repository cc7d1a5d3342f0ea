"""Some of a dataset's rows, on their way from a source's parts into one file of records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.records.storage import INPUT, Load, Stored


@dataclass
class RowBatch:
    # Sorted by id.
    rows: pd.DataFrame
    # The inputs of the rows at these positions.
    load: Load

    @classmethod
    def of(cls, stored: Stored) -> Self:
        columns = (name for name in stored.table.column_names if name != INPUT)
        return cls(stored.frame(columns), stored.inputs)

    def only(self, stays: np.ndarray) -> "RowBatch":
        positions, load = np.flatnonzero(stays), self.load
        return RowBatch(self.rows[stays].reset_index(drop=True), lambda at: load(positions[at]))

    def in_memory(self) -> "RowBatch":
        """A copy that holds its own inputs, so that the batch it came from can be freed."""
        return RowBatch(self.rows, self.load(np.arange(len(self.rows))).__getitem__)


def id_order(ids: pd.Series) -> np.ndarray:
    return np.asarray(pc.sort_indices(pa.chunked_array(ids).combine_chunks())).astype(np.intp)


def joined(row_batches: Sequence[RowBatch]) -> RowBatch:
    """One batch in id order, which is the same however the rows were divided."""
    kinds = {
        name: pd.CategoricalDtype(
            sorted({v for one in row_batches for v in one.rows[name].unique()})
        )
        for name in row_batches[0].rows.select_dtypes("category")
    }
    rows = pd.concat([one.rows.astype(kinds) for one in row_batches])
    if len(row_batches) == 1:
        return RowBatch(rows, row_batches[0].load)
    order, starts = id_order(rows["id"]), np.cumsum([0, *(len(one.rows) for one in row_batches)])
    none = row_batches[0].load(np.empty(0, np.intp))

    def load(wanted: np.ndarray) -> np.ndarray:
        inputs, origins = np.empty((len(wanted), *none.shape[1:]), none.dtype), order[wanted]
        owners = pd.Series(np.searchsorted(starts, origins, "right") - 1)
        for owner, at in owners.groupby(owners).indices.items():
            inputs[at] = row_batches[owner].load(origins[at] - starts[owner])
        return inputs

    return RowBatch(rows.take(order).reset_index(drop=True), load)
