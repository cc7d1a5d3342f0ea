"""From a source to records: drop the deleted first, and only then look at what is left."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NotRequired

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets.problems import Problems
from evenslice.datasets.reading import read_source  # noqa: F401
from evenslice.datasets.records import checks, splits
from evenslice.datasets.records.evidence import SHARED, UNLABELLED
from evenslice.datasets.source import GROUP, Encoding, Inputs, Source
from evenslice.errors import EvensliceError
from evenslice.store.hashing import combine, hash_texts


class Description(Encoding):
    classes: list[str]
    notes: list[str]
    evidence: NotRequired[dict[str, Any] | None]
    # Once it is stored: how many ids the deletion list had.
    forgotten: NotRequired[int]


@dataclass
class Records:
    # Sorted by id. Columns: id, subject, split, label, group:<name>, likelihood:<name>,
    # date:<name>, and the hashes id_hash, subject_hash, origin (of the source row), content (of the
    # input) and digest (of the id, label and input).
    index: pd.DataFrame
    description: Description

    @property
    def classes(self) -> list[str]:
        return list(self.description["classes"])

    @property
    def group_columns(self) -> list[str]:
        return [name.removeprefix(GROUP) for name in self.index if name.startswith(GROUP)]


def group_hashes(index: pd.DataFrame) -> np.ndarray:
    columns = (name for name in index if name.startswith(GROUP))
    return combine(((name, hash_texts(index[name])) for name in columns), len(index))


def build_records(
    source: Source, settings: Dataset, seed: int, forgotten: Collection[str] = ()
) -> tuple[Records, Inputs]:
    alive = ~source.listed(forgotten)
    labelled = (source.rows["label"] != "").to_numpy()
    rows = _sorted_survivors(source, alive & labelled)
    for role in ("id", "subject"):
        if f"{role}_hash" not in rows:
            rows[f"{role}_hash"] = hash_texts(rows[role])
    subjects, named = rows["subject_hash"].to_numpy(), splits.split_codes(rows["split"])
    problems = Problems()
    with problems.collected():
        _check_ids(rows, source, settings)
    with problems.collected():
        _check_named_splits(rows, named, source, settings)
    codes = splits.draw_splits(named, subjects, settings, seed)
    rows["split"] = splits.split_names(codes)
    with problems.collected():
        classes = _classes(rows, codes, settings)
    if not (codes == splits.TRAIN).any():
        problems.raise_any()
    with problems.collected():
        inputs = source.inputs(rows)
        rows = rows.assign(content=inputs.content, **inputs.columns)
    for name in settings.group_columns:
        # Some groups come with the inputs.
        if GROUP + name in rows and not (problems.messages and name in settings.bins):
            with problems.collected():
                checks.check_group(name, rows[GROUP + name].unique().tolist(), settings)
    problems.raise_any()

    hashed = {"id": rows["id_hash"].to_numpy(), "label": hash_texts(rows["label"])}
    rows["digest"] = combine([*hashed.items(), ("input", inputs.content)], len(rows))
    rows["origin"] = rows["digest"] ^ group_hashes(rows) ^ subjects
    counted = {UNLABELLED: np.flatnonzero(~labelled)} | source.counted
    counted = {what: found[alive[found]] for what, found in counted.items()}
    shared = splits.count_shared(subjects, codes) if (named != splits.UNNAMED).any() else 0
    counts = {what: len(found) for what, found in counted.items()} | {SHARED: shared}
    notes = source.notes + inputs.notes
    notes += [] if settings.builtin else splits.drawn_although_named(named, settings)
    description: Description = {
        **inputs.described(),
        "classes": classes,
        "notes": notes
        + checks.count_notes(counts)
        + checks.class_notes(rows["label"].unique(), classes, settings),
        "evidence": None,
    }
    return Records(rows.reset_index(drop=True), description), inputs


def _sorted_survivors(source: Source, surviving: np.ndarray) -> pd.DataFrame:
    if source.select:
        return source.select(source.rows[surviving]).sort_values("id", kind="stable")
    order = np.asarray(pc.sort_indices(pa.chunked_array(source.rows["id"]).combine_chunks()))
    return source.rows.take(order[surviving[order]].astype(np.intp))


def _check_ids(rows: pd.DataFrame, source: Source, settings: Dataset) -> None:
    for role in ("id", "subject"):
        if len(empty := rows.index[rows[role] == ""]):
            raise EvensliceError(
                f"{source.place(empty.min())}: the {role} is empty. Every record needs one."
            )
    ids = rows["id"].array
    if len(repeats := np.flatnonzero(ids[1:] == ids[:-1])):
        at = repeats[rows.index[repeats + 1].argmin()]
        first, second = (source.place(row) for row in rows.index[at : at + 2])
        raise EvensliceError(
            f'{second}: the id "{ids[at]}" is a duplicate of that in {first}. Ids must be '
            f'unique. If "{settings.id}" names a person with several records, make it the subject.'
        )


def _check_named_splits(
    rows: pd.DataFrame, named: np.ndarray, source: Source, settings: Dataset
) -> None:
    if len(unknown := rows.index[named == splits.UNKNOWN]):
        row = unknown.min()
        raise EvensliceError(
            f'{source.place(row)}: column "{settings.split}" says "{rows["split"][row].strip()}". '
            "A split column must say train, validation or test."
        )


def _classes(rows: pd.DataFrame, codes: np.ndarray, settings: Dataset) -> list[str]:
    labels = rows["label"].array[codes == splits.TRAIN]
    classes = checks.checked_classes(labels.unique().tolist(), len(labels), settings)
    if not (codes == splits.TEST).any():
        way = "Give it labelled records." if settings.test_file else "Raise test, or add rows."
        raise EvensliceError(
            f"test: {settings.test_file or settings.source} leaves no test record. {way}"
        )
    return classes
