"""Drops records from a records file, with the result that reading the source again would give."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.records import checks, splits, storage
from evenslice.datasets.records.evidence import SHARED, Evidence, current_versions
from evenslice.datasets.source import GROUP

category_values: Any = None
in_input_order: Any = None
from evenslice.errors import EvensliceError
from evenslice.store import tables
from evenslice.store.columns import read_shared
from evenslice.store.hashing import among, hash_strings


class _MayDiffer(Exception):
    """Reading the source again might give another result, so that must be done instead."""


def narrow(
    reading: str,
    output: str,
    forgotten: Collection[str],
    settings: Dataset,
    extra_description: dict[str, Any],
) -> bool:
    """Write `reading` without the forgotten subjects, or write nothing and return False.

    The caller vouches that `reading` is intact, and was made from the same source, settings and
    seed, with a deletion list that `forgotten` includes.
    """
    with suppress(_MayDiffer):
        try:
            description, stored = tables.read_description(reading), storage.read_evidence(reading)
            if not stored or stored["versions"] != current_versions(description["layout"]["kind"]):
                raise _MayDiffer
            gone = hash_strings(pa.array(list(forgotten), pa.large_string()))
            file = pq.ParquetFile(reading, memory_map=True, pre_buffer=False)
            survivors = _Survivors.of(reading, gone, settings)
            description |= _describe(survivors, Evidence(**stored), gone, settings)
        except (EvensliceError, pa.ArrowException, OSError, KeyError, TypeError) as error:
            raise _MayDiffer from error
        parts = _surviving_parts(file, survivors, description, stored["witnesses"])
        storage.write_records(output, parts, description | extra_description)
        return True
    return False


@dataclass
class _Survivors:
    # For each stored row: whether it stays, and the code of its split.
    stays: np.ndarray
    codes: np.ndarray
    rows: pd.DataFrame

    @classmethod
    def of(cls, reading: str, gone: np.ndarray, settings: Dataset) -> "_Survivors":
        groups = (GROUP + name for name in settings.group_columns)
        rows = read_shared(reading, ["subject_hash", "split", "label", *groups])
        stays, named = ~among(rows["subject_hash"].to_numpy(), gone), rows["split"].array
        codes = splits.split_codes(pd.Series(named.categories, dtype="str"))[named.codes]
        if not all((stays & (codes == code)).any() for code in np.unique(codes[~stays])):
            raise _MayDiffer  # with a split emptied, a fresh reading might draw it anew
        return cls(stays, codes, rows)

    @property
    def training(self) -> np.ndarray:
        return self.stays & (self.codes == splits.TRAIN)

    def values(self, column: str, only_training: bool = False) -> set[str]:
        return set(self.rows[column].array[self.training if only_training else self.stays].unique())


def _describe(
    survivors: _Survivors,
    evidence: Evidence,
    gone: np.ndarray,
    settings: Dataset,
) -> dict[str, Any]:
    labels = survivors.values("label", only_training=True)
    classes = checks.checked_classes(labels, int(survivors.training.sum()), settings)
    for name in settings.group_columns:
        checks.check_group(name, survivors.values(GROUP + name), settings)
    shared = 0
    if evidence.shares_subjects:
        subjects = survivors.rows["subject_hash"].to_numpy()[survivors.stays]
        shared = splits.count_shared(subjects, survivors.codes[survivors.stays])
    listed = set(gone.tolist())
    counted = {
        what: staying
        for what, subjects in evidence.counted.items()
        if (staying := [subject for subject in subjects if subject not in listed])
    }
    counts = {what: len(subjects) for what, subjects in counted.items()} | {SHARED: shared}
    return {
        "classes": classes,
        "notes": evidence.notes
        + checks.count_notes(counts)
        + checks.class_notes(survivors.values("label"), classes, settings),
        storage.EVIDENCE: replace(evidence, counted=counted, shares_subjects=shared > 0).to_dict(),
    }


def _surviving_parts(
    file: pq.ParquetFile,
    survivors: _Survivors,
    description: dict[str, Any],
    witnesses: dict[str, list[int]],
) -> Iterator[pa.Table]:
    """Yields the surviving rows, then raises `_MayDiffer` if the training rows lack a witness."""
    types, nothing = description["types"], hash_strings(pa.array([""]))
    positions = {name: position for position, name in enumerate(in_input_order(types))}
    sought = {name: np.array(values, np.float64) for name, values in witnesses.items()}
    rows = slice(0, 0)
    for group in progress.tracked("Dropping records", range(file.num_row_groups)):
        try:
            part = file.read_row_group(group, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise _MayDiffer from error
        rows = slice(rows.stop, rows.stop + len(part))
        stays = survivors.stays[rows]
        part = part if stays.all() else part.filter(stays)
        if sought and len(part):
            inputs = storage.inputs_of(part, description)
            training = survivors.codes[rows][stays] == splits.TRAIN
            for name in list(sought):
                values = inputs[training, positions[name]]
                values = values[~np.isnan(values) & (values != category_values(nothing, name))]
                sought[name] = sought[name][~np.isin(sought[name], values)]
                if len(values) and not len(sought[name]):
                    del sought[name]
        yield part
    if sought:
        raise _MayDiffer
