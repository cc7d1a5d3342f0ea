"""A snapshot is one export of a source, stored as records: who is in it, and its origin."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from evenslice.config.base import Given
from evenslice.config.dataset import Dataset
from evenslice.datasets.ids.arrays import id_keys, matches
from evenslice.datasets.ids.normal import NORMAL_UUID, stored_spellings
from evenslice.datasets.ids.spelling import lookalike_pairs, simple_spellings
from evenslice.datasets.records.index import (
    Index,
    IndexFile,
    Section,
    index_schema,
    stratum_sizes,
    write_index_file,
)
from evenslice.datasets.records.sampling import Quota, Strata, represented
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.tables.schema import Schema
from evenslice.journal.events import IdColumn
from evenslice.plan.records import snapshot_path
from evenslice.store import paths
from evenslice.store.hashing import among, hash_strings
from evenslice.store.keys import key_of

# Which column an id is looked for in.
Role = Literal["id", "subject"]
# Looking up all spellings of one id takes about as long as searching this many rows.
ROWS_SEARCHED_IN_A_LOOKUP = 500
# The samples that this process has checked. The check reads a column of the whole index.
_fit_their_index: set[tuple[str, int, int]] = set()


class PartFacts(BaseModel):
    name: str
    fingerprint: str
    # For the notes that end in a count.
    counts: dict[str, int] = {}
    # Whether it has ids that are not stored: of rows with no label, or in another spelling.
    is_partial: bool = False
    # See `spelling.are_simple`.
    has_simple_subjects: bool = False


class Provenance(BaseModel):
    """The part of a snapshot's description that says where it came from."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True, serialize_by_alias=True)
    # See `BuildContext.reader_key`.
    reader_key: str = Field(validation_alias="basis", serialization_alias="basis")
    fingerprint: str
    # What its subjects' ids refer to.
    column: IdColumn
    # How many of the barred ids it was filtered against, and their digest.
    barred: tuple[int, str]
    # The dataset's settings as they were given, and the config's seed.
    settings: Given = {}
    seed: int = 0
    table_schema: Schema | None = None
    # The `part` column counts these.
    parts: list[PartFacts] = []
    # For a sample: how many rows of each stratum are only in its index, and that index's files.
    left_out: dict[int, int] = {}
    index_files: list[IndexFile] = []
    # Higher than that of any snapshot that was stored when this one was made.
    sequence: int = 0


def barred_mark(ids: Sequence[str]) -> tuple[int, str]:
    return len(ids), key_of(ids)


def records_name(
    dataset: str, provenance: Provenance, subjects: np.ndarray, index: Index | None = None
) -> str:
    """`subjects` are the hashes of the stored rows. A sample's name also covers its `index`."""
    others = (index.subject_sum() - int(subjects.sum())) % 2**64 if index else 0
    return snapshot_path(dataset, provenance.reader_key, provenance.fingerprint, subjects, others)


def hash_ids(ids: Collection[str]) -> np.ndarray:
    """The hashes under which rows of these ids are stored, if their ids are normal."""
    return _normal_hashes(tuple(ids))[1]


@lru_cache(4)
def _normal_hashes(ids: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Positions among the ids, and a hash for each. A UUID has more than one."""
    keys = id_keys(pa.chunked_array([ids], pa.large_string()))
    uuids = np.flatnonzero(matches(keys, NORMAL_UUID))
    further = [stored_spellings(ids[at])[1:] for at in uuids]
    positions = np.concatenate([np.arange(len(ids)), uuids.repeat(list(map(len, further)))])
    spellings = pa.chunked_array([*keys.chunks, list(chain(*further))], pa.large_string())
    return positions, hash_strings(spellings)


@dataclass
class Snapshot:
    path: str
    # The records with their contents: all of them, or a sample.
    stored: Stored
    # Every record, with or without contents.
    index: Index
    provenance: Provenance

    # Whether the next export may take over the rows of its unchanged parts.
    can_be_continued: ClassVar[bool] = True

    @classmethod
    def of(cls, path: str, stored: Stored) -> Self:
        """To open a file, use `decoder.open_snapshot`."""
        provenance = Provenance(**stored.description)
        return cls(path, stored, cls._index_of(path, stored, provenance), provenance)

    @classmethod
    def _index_of(cls, path: str, stored: Stored, provenance: Provenance) -> Index:
        if provenance.index_files:
            return Index.open(paths.dataset_of(path), provenance.index_files)
        return Index([Section(stored.table)])

    @property
    def is_sample(self) -> bool:
        return bool(self.provenance.left_out)

    def counts_wiped_rows(self) -> bool:
        """True if this sample is from a backup, and its index has been through a later deletion.

        Its name covers the sum of all its subjects, so the name then no longer fits.
        """
        status = os.stat(self.path)
        this_file = os.path.abspath(self.path), status.st_ino, status.st_ctime_ns
        if not self.provenance.index_files or this_file in _fit_their_index:
            return False
        subjects, dataset = self.stored["subject_hash"], paths.dataset_of(self.path)
        if self.path != records_name(dataset, self.provenance, subjects, self.index):
            return True
        _fit_their_index.add(this_file)
        return False

    def files_for(self, index: Index) -> list[IndexFile]:
        """The files of `index`, which is this sample's without some rows."""
        return index.files_to_share(np.arange(len(self.provenance.parts))) or self._write_index(
            index
        )

    def _write_index(self, index: Index, has_normal_ids: bool = True) -> list[IndexFile]:
        parts = np.arange(len(self.provenance.parts))
        schema = index_schema(Dataset.model_validate(self.provenance.settings))
        batches = index.batches(schema.names, parts)
        key = write_index_file(paths.dataset_of(self.path), schema, batches, has_normal_ids)
        return [IndexFile(key=key, parts=parts.tolist())]

    def _hashes(self, ids: Sequence[str], role: Role) -> tuple[np.ndarray, np.ndarray]:
        """Positions among the ids, and every hash that each may have here."""
        return _normal_hashes(tuple(ids))

    def subject_hashes(self, ids: Sequence[str]) -> np.ndarray:
        """Every hash that these subjects may have here, however either is spelt."""
        return self._hashes(ids, "subject")[1]

    def stored_rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """The mask of these subjects' rows among those with contents."""
        return among(self.stored["subject_hash"], self.subject_hashes(ids))

    def holds(self, ids: Sequence[str], role: Role = "subject") -> list[str]:
        """Those of the ids that have a row here, however either is spelt."""
        if not ids:
            return []
        (positions, hashes), column = self._hashes(ids, role), f"{role}_hash"
        own = self.index.rows_with(column, hashes, [column])[column].to_numpy()
        return [ids[at] for at in np.unique(positions[np.isin(hashes, own)]).tolist()]

    def lookalikes_of(self, ids: Sequence[str]) -> list[tuple[str, str]]:
        """Pairs of a stored subject, and one of these ids that it only looks like."""
        is_simple = all(part.has_simple_subjects for part in self.provenance.parts)
        if is_simple and len(ids) * ROWS_SEARCHED_IN_A_LOOKUP < len(self.index):
            return lookalike_pairs(self.holds(simple_spellings(ids)), ids)
        return lookalike_pairs(self.index.column("subject"), ids)

    def parts_not_in(self, other: "Snapshot") -> np.ndarray | None:
        """For `Index.batches`: the parts that the other lacks, or has changed. None for all."""
        theirs = {part.fingerprint for part in other.provenance.parts}
        is_own = np.array([part.fingerprint not in theirs for part in self.provenance.parts], bool)
        if is_own.all() or self.provenance.reader_key != other.provenance.reader_key:
            return None
        return np.where(is_own, np.arange(len(is_own)), -1)

    def labels_of(self, ids: np.ndarray) -> pd.Series:
        """By id hash, for those of these id hashes that it has."""
        labels = self.stored.frame(["label"])["label"]
        if not self.is_sample:
            rows = among(self.stored["id_hash"], ids)
            return labels[rows].astype("str").set_axis(self.stored["id_hash"][rows])
        found = self.index.rows_with("id_hash", ids, ["id_hash", "stratum"])
        by_stratum = labels.groupby(self.stored["stratum"]).first().astype("str")
        return by_stratum[found["stratum"].to_numpy()].set_axis(found["id_hash"].to_numpy())

    @cached_property
    def label_sizes(self) -> pd.Series:
        """How many records have each label. Labels that differ only in case are counted apart."""
        rows = self.stored.frame(["label", "stratum"] if self.is_sample else ["label"])
        counts = represented(rows, self.provenance.left_out) if self.is_sample else 1
        return pd.Series(counts, rows.index).groupby(rows["label"]).sum()

    def stratum_sizes(self) -> Counter[int]:
        """Of a sample, among all of its export's records."""
        return Counter(self.provenance.left_out) + stratum_sizes(self.stored.table["stratum"])

    def sample(self) -> pd.DataFrame:
        return self.stored.frame(["id_hash", "subject_hash", "label", "split"])

    def _strata(self, quota: Quota) -> Strata:
        return Strata(quota, Dataset.model_validate(self.provenance.settings), self.provenance.seed)

    def covers(self, quota: Quota | None, barred: Sequence[str]) -> bool:
        """Whether it has the contents of all survivors that a model with this quota reads."""
        if not (self.is_sample and quota):
            return not self.is_sample
        rows = self.sample()[~self.stored_rows_of(barred)]
        return self._strata(quota).are_covered(rows, self.provenance.left_out)

    def holds_more_than(self, quota: Quota | None) -> bool:
        if self.is_sample or not quota:
            return False
        return self._strata(quota).would_thin(self.sample())

    def dropped_ids_are_still_barred(self, barred: Sequence[str]) -> bool:
        """False if someone who was dropped from it is no longer barred."""
        return self.provenance.barred == barred_mark(barred[: self.provenance.barred[0]])
