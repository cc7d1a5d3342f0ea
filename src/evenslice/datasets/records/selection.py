"""The records that a plan uses. Whatever depends on other rows is worked out here, from survivors.

That is: which labels are classes and how each is spelt, which group values are pooled, which
splits are drawn, and a built-in dataset's quota.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from itertools import islice
from typing import cast

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.records import checks, splits
from evenslice.datasets.records.sampling import LeftOut, represented
from evenslice.datasets.records.storage import INPUT, Stored
from evenslice.datasets.source import GROUP, Encoding
from evenslice.datasets.tables.notation import folded
from evenslice.datasets.tables.seen import Seen, seen_in
from evenslice.datasets.tables.texts import CUT, CUT_NOTE
from evenslice.errors import listing
from evenslice.store.hashing import combine, hash_texts

POOLED = "(rare)"
SEEN_ROWS = 20_000
# Rows with too rare a label are named in at most this many files.
MOST_FILES = 10
SHARED = "Subjects in more than one split, which flatters the results"
# Planning and training read none of these.
_UNREAD = {INPUT, "id", "subject", "origin", "content"}


class Learnt(Encoding):
    """What a model needs to know of its records."""

    classes: list[str]


class Description(Learnt):
    notes: list[str]


@dataclass
class Records:
    # Sorted by id. Columns: split, label and group:<name> as categories; likelihood:<name> and
    # date:<name>; id_hash, subject_hash and digest; and `stored_at`, the position in `stored`.
    # A sample also has `represents`: see `sampling.represented`.
    index: pd.DataFrame
    description: Description
    stored: Stored | None = field(default=None, repr=False)

    @property
    def classes(self) -> list[str]:
        return list(self.description["classes"])

    @property
    def group_columns(self) -> list[str]:
        return [name.removeprefix(GROUP) for name in self.index if name.startswith(GROUP)]

    def stored_at(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(self.index["stored_at"].to_numpy()[positions])

    def inputs(self, positions: np.ndarray) -> np.ndarray:
        assert self.stored
        return self.stored.inputs(self.stored_at(positions))

    def named(self, positions: np.ndarray) -> pd.DataFrame:
        """These rows with their ids and subjects, and with plain text for categories."""
        assert self.stored
        rows = self.index.iloc[positions]
        names = self.stored.table.select(["id", "subject"]).take(self.stored_at(positions))
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), "str"))
        return rows.assign(**names.to_pandas(use_threads=False).set_axis(rows.index))

    def with_names(self) -> "Records":
        return replace(self, index=self.named(np.arange(len(self.index))))

    def class_sizes(self, split: str) -> pd.Series:
        """The counts among all of the export's records, even if these are only a sample."""
        rows = self.index[self.index["split"] == split]
        counts = rows.get("represents", pd.Series(1, rows.index))
        return counts.groupby(rows["label"], observed=False).sum()

    def held_out(self) -> np.ndarray:
        return np.flatnonzero(self.index["split"] != "train")


def seen_values(records: Records, training: np.ndarray | None = None) -> Seen:
    """What `predict` warns by: the values of the training subjects with the lowest hashes."""
    if not records.description["types"]:
        return {}
    training = np.flatnonzero(records.index["split"] == "train") if training is None else training
    subjects = records.index["subject_hash"].to_numpy()[training]
    if len(training) > SEEN_ROWS:
        chosen = subjects <= np.partition(subjects, SEEN_ROWS)[SEEN_ROWS]
        training, subjects = training[chosen], subjects[chosen]
    return seen_in(records.inputs(training), subjects, records.description)


def group_hashes(index: pd.DataFrame) -> np.ndarray:
    columns = (name for name in index if name.startswith(GROUP))
    return combine(((name, hash_texts(index[name])) for name in columns), len(index))


def load_records(path: str) -> Records:
    """A process loads each file once, and the jobs that are forked from it share the result."""
    status = os.stat(path)
    return _load(os.path.abspath(path), status.st_ino, status.st_ctime_ns)


@lru_cache(maxsize=2)
def _load(path: str, inode: int, changed_at: int) -> Records:
    return records_in(Stored.open(path))


def records_in(stored: Stored, stays: np.ndarray | None = None) -> Records:
    """With `stays`, the result is that of a file which holds only those rows."""
    description = stored.description
    settings = Dataset.model_validate(description["settings"])
    unread = _UNREAD - {"id", "subject"} if settings.builtin else _UNREAD
    rows = stored.frame(name for name in stored.table.column_names if name not in unread)
    rows = rows if stays is None else rows[stays]
    notes = [*description["notes"], *checks.count_notes(description.get("counts", {}))]
    left_out = {int(stratum): count for stratum, count in description.get("left_out", {}).items()}
    parts = [part["name"] for part in description.get("parts", [])]
    found = select_records(
        rows, description["encoding"], notes, settings, description["seed"], left_out, parts
    )
    return replace(found, stored=stored)


def select_records(
    rows: pd.DataFrame,
    encoding: Encoding,
    notes: list[str],
    settings: Dataset,
    seed: int,
    left_out: LeftOut | None = None,
    parts: Sequence[str] = (),
) -> Records:
    """`left_out` is for a sample, and `parts` names the source's parts."""
    rows, notes = rows.assign(stored_at=rows.index), list(notes)
    counts = represented(rows, left_out) if left_out else None
    rows = rows if counts is None else rows.assign(represents=counts)
    if settings.builtin and settings.builtin.quota:
        module, _, function = settings.builtin.quota.partition(":")
        fill = getattr(import_module(f"evenslice.datasets.builtin.{module}"), function)
        rows = fill(rows, seed).sort_index().astype({"split": "category"})
    fewest = settings.smallest_class if settings.has_columns else 1
    labels = _common(rows["label"], rows["subject_hash"].to_numpy(), fewest, counts)
    checks.check_is_a_label(rows["label"], labels, settings)
    if labels.isna().any():
        notes += _too_rare(rows[labels.isna()], settings, parts)
    rows = rows.assign(label=labels)
    rows = (rows[labels.notna()] if labels.hasnans else rows).reset_index(drop=True)

    subjects = rows["subject_hash"].to_numpy()
    for column in (GROUP + name for name in settings.group_columns):
        checks.check_group(column.removeprefix(GROUP), rows[column])
        groups = _common(rows[column], subjects, fewest)
        if groups.hasnans:
            groups = groups.cat.set_categories(sorted({*groups.cat.categories, POOLED}))
        rows[column] = groups.fillna(POOLED) if groups.hasnans else groups

    named = splits.split_codes(rows["split"])
    codes = splits.draw_splits(named, subjects, settings, seed)
    rows["split"] = pd.Categorical.from_codes(codes, splits.NAMES[: splits.UNNAMED])
    training = rows["label"].array[codes == splits.TRAIN]
    classes = checks.checked_classes(list(training.unique()), len(training), settings)
    shared = splits.count_shared(subjects, codes) if (named != splits.UNNAMED).any() else 0
    notes += [] if settings.builtin else splits.drawn_although_named(named, settings)
    notes += checks.count_notes({SHARED: shared, CUT_NOTE: int(np.sum(rows.get(CUT, 0)))})
    notes += checks.class_notes(rows["label"].cat.categories, classes, settings)
    description = cast(Description, {**encoding, "classes": classes, "notes": notes})
    return Records(rows.drop(columns=["line", "part", "stratum"], errors="ignore"), description)


def _common(
    texts: pd.Series, subjects: np.ndarray, fewest: int, represents: np.ndarray | None = None
) -> pd.Series:
    """Each value in its commonest spelling, or missing if fewer than `fewest` subjects have it."""
    codes, spellings = texts.cat.codes.to_numpy(), texts.cat.categories
    value_of, values = pd.factorize(pd.Series(map(folded, spellings), dtype="str"))
    counts = np.bincount(codes, represents, len(spellings))
    is_quotable = _have_enough(codes, len(spellings), subjects, fewest)
    shown: dict[int, str] = {}
    for at in np.argsort(-counts, kind="stable"):
        if is_quotable[at]:
            shown.setdefault(value_of[at], spellings[at])
    if not is_quotable.all():
        # A value that is common only in several rare spellings is shown in none of them.
        for value in np.flatnonzero(_have_enough(value_of[codes], len(values), subjects, fewest)):
            shown.setdefault(int(value), values[value])
    names = pd.Categorical([shown.get(value) for value in value_of], sorted(shown.values()))
    return pd.Series(names.take(codes), texts.index)


def _have_enough(codes: np.ndarray, size: int, subjects: np.ndarray, fewest: int) -> np.ndarray:
    """For each code, whether `fewest` subjects have it. For most, the first rows are enough."""

    def among(rows: slice | np.ndarray) -> np.ndarray:
        pairs = pd.DataFrame({"code": codes[rows], "subject": subjects[rows]}).drop_duplicates()
        return np.bincount(pairs["code"], minlength=size) >= fewest

    enough = among(slice(10_000))
    return enough if enough.all() else enough | among(~enough[codes])


def _too_rare(rows: pd.DataFrame, settings: Dataset, parts: Sequence[str]) -> Iterator[str]:
    if len(parts) > 1:
        files = np.array(parts)[rows["part"]]
    else:
        is_test = (rows["split"] == "test") & bool(settings.test_file)
        files = np.where(is_test, str(settings.test_file), settings.source)
    for file, lines in islice(rows["line"].groupby(files), MOST_FILES):
        yield (
            f"Rows left out because fewer than {settings.smallest_class} subjects have their "
            f"label (smallest_class): {len(lines):,}, in {file} at line "
            + listing(sorted(lines), 20).replace('"', "")
            + "."
        )
