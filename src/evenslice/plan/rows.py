"""The rows that a planned job reads, checked against the key that names its output."""

import numpy as np
import pandas as pd

from evenslice.datasets.records.selection import group_hashes, load_records
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.learners.interface import Rows
from evenslice.plan.chains import rows_digest
from evenslice.plan.specs import TrainingSpec, UnlearningSpec
from evenslice.store import tables


def training_positions(spec: TrainingSpec) -> np.ndarray:
    places = tables.read_part(spec["assignments"], spec["part"])
    own = (places["shard"] == spec["shard"]) & places["slice"].between(*spec["slices"])
    return places["row"][own].to_numpy()


def checked_index(records: str, positions: np.ndarray, digest: str, grouped: bool) -> pd.DataFrame:
    """Load these rows of the index, and refuse them unless they have the planned hash.

    The added column `group` is a hash of each row's groups, or zero if the job does not read
    groups.
    """
    index = load_records(records).index.iloc[positions]
    groups = group_hashes(index) if grouped else np.zeros(len(index), np.uint64)
    found = rows_digest(index, groups) if grouped else rows_digest(index)
    if found != digest:
        raise EvensliceError(f"{records} differs from the plan. Run `evenslice redo records`.")
    return index.assign(group=groups)


def planned_rows(
    spec: TrainingSpec | UnlearningSpec, classes: list[str], positions: np.ndarray, digest: str
) -> Rows:
    return as_rows(
        checked_index(spec["records"], positions, digest, spec["grouped"]), spec, classes
    )


def as_rows(index: pd.DataFrame, spec: TrainingSpec | UnlearningSpec, classes: list[str]) -> Rows:
    inputs, stored_at = Stored.open(spec["inputs"]), index["stored_at"].to_numpy()
    return Rows(
        labels=pd.Index(classes).get_indexer(index["label"]),
        ids=index["id_hash"].to_numpy(),
        subjects=index["subject_hash"].to_numpy(),
        groups=index["group"].to_numpy(),
        load=lambda chosen: inputs.inputs(stored_at[chosen]),
    )
