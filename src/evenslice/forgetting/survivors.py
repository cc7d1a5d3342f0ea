"""The stored readings of a source, and what is left of each without the forgotten."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from evenslice.datasets.records.storage import Stored
from evenslice.journal.events import IdColumn
from evenslice.journal.history import History
from evenslice.store import artifacts, files, paths, seals
from evenslice.store.hashing import among, hash_texts
from evenslice.store.keys import digest_of_arrays, key_of


class Provenance(BaseModel):
    """The part of a reading's description that says where it came from."""

    model_config = ConfigDict(extra="ignore")
    # See `Survey.basis`.
    basis: str
    fingerprint: str
    # What its subjects' ids refer to.
    column: IdColumn
    # How many of the barred ids it was filtered against, and their digest.
    barred: tuple[int, str]
    # Whether the source has ids that it lacks: of rows with no label, or in another spelling.
    is_partial: bool = False
    table_schema: dict[str, Any] | None = None


def barred_mark(ids: Sequence[str]) -> tuple[int, str]:
    return len(ids), key_of(ids)


def records_name(dataset: str, said: Provenance, subjects: np.ndarray) -> str:
    key = key_of(said.basis, said.fingerprint, digest_of_arrays(subjects))
    return paths.artifact("records", dataset, key)


def hash_ids(ids: Collection[str]) -> np.ndarray:
    return hash_texts(pd.Series(list(ids), dtype="str"))


@dataclass
class Reading:
    path: str
    stored: Stored
    said: Provenance

    @cached_property
    def subjects(self) -> np.ndarray:
        return self.stored["subject_hash"]

    def holds(self, ids: Sequence[str], column: str = "subject_hash") -> list[str]:
        hashes, own = (
            hash_ids(ids),
            self.subjects if column == "subject_hash" else self.stored[column],
        )
        return [ids[at] for at in np.flatnonzero(np.isin(hashes, own[among(own, hashes)])).tolist()]

    def stays(self, barred: Sequence[str]) -> np.ndarray:
        return ~among(self.subjects, hash_ids(barred))

    def lacks_nobody(self, barred: Sequence[str]) -> bool:
        """False if someone who was dropped from it is no longer barred."""
        return self.said.barred == barred_mark(barred[: self.said.barred[0]])

    def answers_for(self, barred: Sequence[str], sought: Sequence[str]) -> bool:
        """Whether it can stand in for its source, which may have the `sought` that it lacks."""
        lacked = set(sought).difference(self.holds(sought) if sought else [])
        dropped = lacked if self.said.is_partial else barred[: self.said.barred[0]]
        return self.lacks_nobody(barred) and lacked.isdisjoint(dropped)

    def name_without(self, stays: np.ndarray) -> str:
        dataset = paths.dataset_of(self.path)
        return self.path if stays.all() else records_name(dataset, self.said, self.subjects[stays])

    def write_without(self, stays: np.ndarray, barred: Sequence[str], path: str) -> None:
        mark = {"barred": barred_mark(barred)} if self.lacks_nobody(barred) else {}
        self.stored.copy_to(path, stays, self.stored.description | mark)
        seals.seal(path)


def readings(dataset: str, thorough: bool = False) -> list[Reading]:
    """The intact ones, newest first. Another command may be removing them meanwhile."""
    found = []
    for path in artifacts.of_kind(dataset, "records"):
        with suppress(files.DamagedFile), files.reading(path):
            if seals.is_intact(path, thorough):
                stored = Stored.open(path)
                reading = Reading(path, stored, Provenance(**stored.description))
                found.append((-os.path.getmtime(path), path, reading))
    return [reading for *_, reading in sorted(found)]


def accepted(history: History, dataset: str, found: list[Reading]) -> list[Reading]:
    """Those from exports that no row has left since, the latest export's first.

    Any other is a candidate that did not pass, or came back from a backup.
    """
    order = {fingerprint: at for at, fingerprint in enumerate(history.accepted[dataset])}
    requests, declared = history.reaching(dataset), history.datasets.get(dataset)
    if declared and any(one.is_listed for one in requests):
        found = [one for one in found if one.said.column == declared.column]
    if dataset not in history.last_export and all(one.is_listed for one in requests):
        return found  # the journal is lost
    known = (one for one in found if one.said.fingerprint in order)
    return sorted(known, key=lambda one: -order[one.said.fingerprint])
