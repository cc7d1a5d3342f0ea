"""A snapshot is one export of a source, stored as records: who is in it, and its origin."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from evenslice.config.base import Given
from evenslice.config.dataset import Dataset
from evenslice.datasets.ids.arrays import id_keys
from evenslice.datasets.ids.normal import id_key, stored_spellings
from evenslice.datasets.records.sampling import Quota, Strata, represented
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.tables.schema import Schema
from evenslice.journal.events import IdColumn
from evenslice.store import checksums, files, paths
from evenslice.store.hashing import among, among_chunks, hash_texts
from evenslice.store.keys import digest_of_arrays, key_of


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
    # For a sample: how many rows of each stratum are only in its index.
    left_out: dict[int, int] = {}
    # Higher than that of any snapshot that was stored when this one was made.
    sequence: int = 0
    # False for records of format 3, whose ids are spelt as their source spelt them.
    normal_ids: bool = False


def barred_mark(ids: Sequence[str]) -> tuple[int, str]:
    return len(ids), key_of(ids)


def records_name(
    dataset: str, provenance: Provenance, subjects: np.ndarray, others: int = 0
) -> str:
    """`others` is the sum of the subjects that a sample leaves out."""
    key = key_of(provenance.reader_key, provenance.fingerprint, digest_of_arrays(subjects), others)
    return paths.artifact("records", dataset, key)


def subject_sum(index: Stored | None) -> int:
    return sum(int(chunk.sum()) for chunk in _subjects_in(index.table)) % 2**64 if index else 0


def may_hold(path: str, ids: Collection[str]) -> bool:
    """Whether a file of records, an index or a row batch may hold these ids, finished or not."""
    with suppress(files.DamagedFile), files.reading(path):
        stored = Stored.open(path)
        wanted = np.concatenate([hash_ids(ids), _Respelt(stored, "subject").hashes(ids)[1]])
        return bool(among_chunks(_subjects_in(stored.table), wanted).any())
    return True


def _subjects_in(rows: pa.Table) -> Iterator[np.ndarray]:
    return (chunk.to_numpy() for chunk in with_subjects(rows)["subject_hash"].chunks)


def with_subjects(index: pa.Table) -> pa.Table:
    """An index has no columns for them if each record is its own."""
    if "subject" in index.column_names:
        return index
    return index.append_column("subject", index["id"]).append_column(
        "subject_hash", index["id_hash"]
    )


def hash_ids(ids: Collection[str]) -> np.ndarray:
    """The hashes under which rows of these ids are stored, if their ids are normal."""
    return _normal_hashes(tuple(ids))[1]


@lru_cache(4)
def _normal_hashes(ids: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Positions among the ids, and a hash for each. A UUID has more than one."""
    spellings = list(map(stored_spellings, ids))
    positions = np.repeat(np.arange(len(ids)), list(map(len, spellings)))
    return positions, hash_texts(pd.Series(list(chain(*spellings)), dtype="str"))


class _Respelt:
    """The rows of an older file whose id, or subject, is not in its normal spelling."""

    def __init__(self, rows: Stored, role: str) -> None:
        self.keys, self.stored_hashes = pd.Series(dtype="str"), np.empty(0, np.uint64)
        if not rows.description.get("normal_ids"):
            table = with_subjects(rows.table)
            keys = id_keys(table[role])
            differs = pc.not_equal(keys, table[role])
            self.keys = pd.Series(keys.filter(differs), dtype="str")
            self.stored_hashes = np.asarray(table[f"{role}_hash"].filter(differs).to_numpy())

    def hashes(self, ids: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """As `_normal_hashes`, for these rows."""
        if self.keys.empty:
            return np.empty(0, np.intp), self.stored_hashes
        wanted = pd.DataFrame({"key": pd.Series(map(id_key, ids), dtype="str")}).reset_index()
        pairs = wanted.merge(pd.DataFrame({"key": self.keys, "hash": self.stored_hashes}))
        return pairs["index"].to_numpy(), pairs["hash"].to_numpy()


@dataclass
class Snapshot:
    path: str
    # The rows with contents, and the index of the others if those are a sample.
    stored: Stored
    rest: Stored | None
    provenance: Provenance

    @classmethod
    def open(cls, path: str) -> Self:
        provenance = Provenance(**(stored := Stored.open(path)).description)
        return cls(
            path,
            stored,
            Stored.open(paths.beside("indexes", path)) if provenance.left_out else None,
            provenance,
        )

    def write_checksums(self) -> None:
        checksums.write(self.path, [paths.beside("indexes", self.path)] if self.rest else [])

    @cached_property
    def index(self) -> Stored:
        """Who is in the export, those with contents first. Masks of rows follow it."""
        if not self.rest:
            return self.stored
        rest = with_subjects(self.rest.table)
        first = self.stored.table.select(rest.column_names).cast(rest.schema)
        return Stored(pa.concat_tables([first, rest]), self.stored.description)

    def where(self, column: str, hashes: np.ndarray) -> np.ndarray:
        return among_chunks((one.to_numpy() for one in self.index.table[column].chunks), hashes)

    def values(self, column: str, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.index.table[column].filter(rows).to_numpy())

    @cached_property
    def _respelt_subjects(self) -> _Respelt:
        return _Respelt(self.index, "subject")

    def _hashes(self, ids: Sequence[str], role: str = "subject") -> tuple[np.ndarray, np.ndarray]:
        """Positions among the ids, and every hash that each may have here."""
        found = [_normal_hashes(tuple(ids))]
        if ids:
            respelt = self._respelt_subjects if role == "subject" else _Respelt(self.index, role)
            found.append(respelt.hashes(ids))
        positions, hashes = map(np.concatenate, zip(*found, strict=True))
        return positions, hashes

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """The mask of these subjects' rows, however either is spelt."""
        return self.where("subject_hash", self._hashes(ids)[1])

    def holds(self, ids: Sequence[str], role: Literal["id", "subject"] = "subject") -> list[str]:
        """Those of the ids that have a row here, however either is spelt."""
        if not ids:
            return []
        positions, hashes = self._hashes(ids, role)
        own = self.values(f"{role}_hash", self.where(f"{role}_hash", hashes))
        return [ids[at] for at in np.unique(positions[np.isin(hashes, own)]).tolist()]

    def outside_the_parts_of(self, other: "Snapshot") -> np.ndarray:
        """The rows that the other may lack, or have changed."""
        theirs = {part.fingerprint for part in other.provenance.parts}
        is_own = np.array([part.fingerprint not in theirs for part in self.provenance.parts], bool)
        if is_own.all() or self.provenance.reader_key != other.provenance.reader_key:
            return np.ones(len(self.index), bool)
        return is_own[self.index["part"]] if is_own.any() else np.zeros(len(self.index), bool)

    def labels_of(self, ids: pd.Series) -> pd.Series:
        """By id hash, for those that it has."""
        rows = self.where("id_hash", ids.to_numpy())
        labels = self.stored.frame(["label"])["label"]
        if not self.rest:
            return labels[rows].astype("str").set_axis(self.values("id_hash", rows))
        by_stratum = labels.groupby(self.stored["stratum"]).first().astype("str")
        return by_stratum[self.values("stratum", rows)].set_axis(self.values("id_hash", rows))

    @cached_property
    def label_sizes(self) -> pd.Series:
        """By spelling."""
        rows = self.stored.frame(["label", "stratum"] if self.rest else ["label"])
        counts = represented(rows, self.provenance.left_out) if self.rest else 1
        return pd.Series(counts, rows.index).groupby(rows["label"]).sum()

    def sample(self) -> pd.DataFrame:
        return self.stored.frame(["id_hash", "subject_hash", "label", "split"])

    def _strata(self, quota: Quota) -> Strata:
        return Strata(quota, Dataset.model_validate(self.provenance.settings), self.provenance.seed)

    def covers(self, quota: Quota | None, barred: Sequence[str]) -> bool:
        """Whether it has the contents of all survivors that a model with this quota reads."""
        if not (self.rest and quota):
            return not self.rest
        rows = self.sample()
        rows = rows[~among(rows["subject_hash"].to_numpy(), self._hashes(barred)[1])]
        return self._strata(quota).are_covered(rows, self.provenance.left_out)

    def holds_more_than(self, quota: Quota | None) -> bool:
        return bool(quota and not self.rest and self._strata(quota).would_thin(self.sample()))

    def dropped_ids_are_still_barred(self, barred: Sequence[str]) -> bool:
        """False if someone who was dropped from it is no longer barred."""
        return self.provenance.barred == barred_mark(barred[: self.provenance.barred[0]])
