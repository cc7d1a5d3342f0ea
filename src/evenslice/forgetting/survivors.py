"""Before a reading is erased: saves its other records, and finds classes and groups that vanish."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.config.dataset import Dataset
from evenslice.datasets.records import storage
from evenslice.datasets.records.narrowing import narrow
from evenslice.evaluation.scopes import group_columns, group_key
from evenslice.forgetting.holdings import SubjectSearch, read_hashes, readings
from evenslice.forgetting.ledger import Ledger
from evenslice.plan.blueprint import records_name
from evenslice.plan.survey import list_digest
from evenslice.store import files, paths, seals, tables
from evenslice.store.columns import read_shared
from evenslice.store.keys import key_of

# The rest of a description, such as the classes and the notes, may quote a departed record.
_IMPERSONAL = {"layout", "dtype", "backbone", "source", "fingerprint", "column", "settings"}


def narrowed_name(reading: str, ids: list[str]) -> str | None:
    """The path that this reading would have under a longer deletion list, or None if unknown.

    `ids` is the longer list, in the ledger's order.
    """
    stored = tables.read_description(reading)
    if "basis" not in stored or not seals.is_intact(reading, thorough=False):
        return None
    dataset, basis = paths.dataset_of(reading), stored["basis"]
    if reading != records_name(dataset, basis, list_digest(ids[: stored["forgotten"]])):
        return None
    return records_name(dataset, basis, list_digest(ids))


def narrow_reading(reading: str, output: str, ids: list[str]) -> bool:
    """Write what reading the source again with this list would give, if that can be known."""
    stored = tables.read_description(reading)
    earlier, search = sorted(ids[: stored["forgotten"]]), SubjectSearch(ids[stored["forgotten"] :])
    search.is_free(reading)
    # Rows without a label are in no reading, but they are in the source.
    evidence = storage.read_evidence(reading) or {"counted": {}}
    unread = {subject for subjects in evidence["counted"].values() for subject in subjects}
    absent = {earlier[at] for at in stored["unmatched"]}
    absent |= {
        i for i, h in zip(search.ids, search.hashes.tolist(), strict=True) if h not in unread
    }
    absent -= search.found
    unmatched = [at for at, entry in enumerate(sorted(ids)) if entry in absent]
    settings = Dataset.model_validate(stored["settings"])
    return narrow(reading, output, ids, settings, {"forgotten": len(ids), "unmatched": unmatched})


def derive_reading(wanted: str, output: str, listed: Collection[str]) -> bool:
    """Make the reading `wanted` by dropping records from a stored one. False if none will do."""
    dataset = paths.dataset_of(wanted)
    ids = list(dict.fromkeys([*Ledger.load(dataset).ids, *listed]))
    earlier = (path for path in readings(dataset) if narrowed_name(path, ids) == wanted)
    return any(narrow_reading(path, output, ids) for path in earlier)


def keep_survivors(path: str, search: SubjectSearch) -> None:
    """Copy a reading or a file of features without the departed records.

    If possible, the copy is the next run's reading. If not, it still saves decoding the images
    again, and lets that run see which other records have left the source.
    """
    kind, dataset = paths.kind_of(path), paths.dataset_of(path)
    stored = tables.read_description(path)
    if stored.get("column", search.column) != search.column:
        return
    if (output := narrowed_name(path, search.ids)) and narrow_reading(path, output, search.ids):
        seals.seal(output, [output])
        return
    file = pq.ParquetFile(path)

    def parts() -> Iterator[pa.Table]:
        for part in map(file.read_row_group, range(file.num_row_groups)):
            yield part.filter(~search.among(part["subject_hash"].to_pandas()))

    copy = paths.artifact(kind, dataset, key_of(path, sorted(search.ids)))
    description = {name: stored[name] for name in _IMPERSONAL & stored.keys()}
    tables.write_parts(copy, parts(), description, compression="none", use_dictionary=False)
    if seals.is_intact(path, thorough=False):
        seals.seal(copy, [copy])


def worth_keeping(doomed: list[str]) -> list[str]:
    """The newest doomed reading or file of features for each dataset, settings and backbone."""
    latest = {}
    for path in sorted(doomed, key=os.path.getmtime):
        if paths.kind_of(path) in {"records", "features"} and path.endswith(".parquet"):
            with suppress(files.DamagedFile), files.reading(path):
                stored = tables.read_description(path)
                alike = [paths.dataset_of(path), stored.get("settings"), stored.get("backbone")]
                latest[key_of(alike)] = path
    return list(latest.values())


def loses_a_class(reading: str, search: SubjectSearch) -> bool:
    rows = read_hashes(reading, ["subject_hash", "split", "label"])
    if rows is None:
        return False
    leaving, labels = search.among(rows["subject_hash"]), rows["label"].array
    training = (rows["split"] == "train").to_numpy()
    return not set(labels[training & leaving].unique()) <= set(labels[training & ~leaving].unique())


def scope_keys(rows: pd.DataFrame) -> set[tuple[str, str]]:
    """The classes and groups of these records, as receipts name them."""
    groups = {group_key(name, v) for name in group_columns(rows) for v in rows[name].unique()}
    return {("class", label) for label in rows["label"].unique()} | {("group", k) for k in groups}


def vanishing_keys(reading: str, search: SubjectSearch) -> set[tuple[str, str]]:
    """The classes and groups that only the departed have."""
    rows = read_shared(reading, ["subject_hash", "label", *storage.groups_in(reading)])
    leaving = search.among(rows.pop("subject_hash"))
    return scope_keys(rows[leaving]) - scope_keys(rows[~leaving])
