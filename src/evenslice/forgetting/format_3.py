"""Decodes the stored records of format 3, which are used as they are until the next export.

Their ids are spelt as their source spelt them, and a sample's index has another layout.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from evenslice.datasets.ids.arrays import id_keys
from evenslice.datasets.ids.normal import id_key
from evenslice.datasets.records.index import Index, Section, with_subjects
from evenslice.datasets.records.storage import Stored
from evenslice.store import paths

if TYPE_CHECKING:
    from evenslice.forgetting.snapshot import Provenance


class RespeltRows:
    """The rows whose id, or subject, is not in its normal spelling. Newer records have none."""

    def __init__(self, index: Index, role: str, normal_ids: bool) -> None:
        self.keys, self.stored_hashes = pd.Series(dtype="str"), np.empty(0, np.uint64)
        if not normal_ids:
            table = index.table([role, f"{role}_hash"])
            keys = id_keys(table[role])
            differs = pc.not_equal(keys, table[role])
            self.keys = pd.Series(keys.filter(differs), dtype="str")
            self.stored_hashes = np.asarray(table[f"{role}_hash"].filter(differs).to_numpy())

    def hashes(self, ids: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """Find these ids' rows: return positions among the ids, and the stored hash for each."""
        if self.keys.empty:
            return np.empty(0, np.intp), self.stored_hashes
        wanted = pd.DataFrame({"key": pd.Series(map(id_key, ids), dtype="str")}).reset_index()
        pairs = wanted.merge(pd.DataFrame({"key": self.keys, "hash": self.stored_hashes}))
        return pairs["index"].to_numpy(), pairs["hash"].to_numpy()


def may_have_rounded_ids(provenance: "Provenance") -> bool:
    """Only this format took a long id from a column of floats. It marked that part as partial."""
    return not provenance.normal_ids and any(part.is_partial for part in provenance.parts)


def index_of_sample(path: str, sample: Stored) -> Index:
    """Join the sample with its index file, which had the sample's key and only the other rows."""
    others = with_subjects(Stored.open(paths.beside("indexes", path)).table)
    return Index(
        [Section(sample.table.select(others.column_names).cast(others.schema)), Section(others)]
    )
