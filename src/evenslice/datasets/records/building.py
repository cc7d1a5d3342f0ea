"""From a source to the rows to store. Each depends only on its source row and the settings."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.problems import Problems
from evenslice.datasets.records import checks, splits
from evenslice.datasets.records.row_batches import id_order
from evenslice.datasets.records.selection import Records, select_records
from evenslice.datasets.source import GROUP, Inputs, Source
from evenslice.datasets.tables.notation import folded
from evenslice.errors import EvensliceError
from evenslice.store.hashing import combine, hash_texts


def build_records(
    source: Source, settings: Dataset, seed: int, forgotten: Collection[str] = ()
) -> tuple[Records, Inputs]:
    """The records that a plan would use, without storing any."""
    rows, inputs = build_rows(source, settings, seed, forgotten)
    notes = [*inputs.notes, *checks.count_notes(source.counts(forgotten))]
    return select_records(rows, inputs.described(), notes, settings, seed), inputs


def build_rows(
    source: Source, settings: Dataset, seed: int, forgotten: Collection[str], is_part: bool = False
) -> tuple[pd.DataFrame, Inputs]:
    """Drop the forgotten first, and only then look at what is left. Rows are sorted by id."""
    order = id_order(source.rows["id"])
    rows = source.rows.take(order[source.surviving(forgotten)[order]])
    for role in ("id", "subject"):
        if f"{role}_hash" not in rows:
            rows[f"{role}_hash"] = hash_texts(rows[role])
    rows["line"] = source.lines()[rows.index].astype(np.int32)
    named, problems = splits.split_codes(rows["split"]), Problems()
    with problems.collected():
        _check_ids(rows, source, settings)
    with problems.collected():
        _check_named_splits(rows, named, source, settings)
    drawn = splits.draw_splits(named, rows["subject_hash"].to_numpy(), settings, seed)
    if not (is_part or (drawn == splits.TRAIN).any()):
        with problems.collected():
            checks.checked_classes([], 0, settings)
        problems.raise_any()
    with problems.collected():
        inputs = source.inputs(rows.assign(split=splits.split_names(drawn)))
    problems.raise_any()

    inputs.notes = [*source.notes, *inputs.notes]
    return _with_hashes(rows.assign(content=inputs.content, **inputs.columns)), inputs


def _with_hashes(rows: pd.DataFrame) -> pd.DataFrame:
    """`digest` covers all that any model reads of a record, and `origin` all that is stored."""
    texts = ["label", "split", *(name for name in rows if name.startswith(GROUP))]
    rows = rows.reset_index(drop=True).astype(dict.fromkeys(texts, "category"))
    label = rows["label"].cat
    labels = hash_texts(pd.Series(map(folded, label.categories), dtype="str"))[label.codes]
    read = {"id": rows["id_hash"].to_numpy(), "label": labels, "input": rows["content"].to_numpy()}
    rows["digest"] = combine(read.items(), len(rows))
    stored = {name: hash_texts(rows[name]) for name in texts}
    stored |= {name: rows[name].to_numpy() for name in ("digest", "subject_hash")}
    stored |= {name: rows[name].to_numpy().view(np.uint64) for name in rows.select_dtypes(float)}
    return rows.assign(origin=combine(stored.items(), len(rows)))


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
