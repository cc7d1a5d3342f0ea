"""What the survivors' classes and groups must be like, and the notes on them."""

from collections.abc import Collection, Mapping

import pandas as pd

from evenslice.config.base import MOST_CLASSES, MOST_GROUP_VALUES
from evenslice.config.dataset import Dataset
from evenslice.datasets.images.folders import split_in_name
from evenslice.errors import EvensliceError, listing


def _where(settings: Dataset) -> str:
    return f'column "{settings.label}" of {settings.source}' if settings.label else settings.source


def _numbers(labels: Collection[str]) -> pd.Series:
    plain = pd.Series(labels, dtype="str").str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce")


def check_is_a_label(cells: pd.Series, common: pd.Series, settings: Dataset) -> None:
    """`common` lacks the labels that are too rare to be classes. They must be the exception."""
    distinct, classes = cells.unique().tolist(), len(common.cat.categories)
    is_numeric = len(distinct) > 20 and (numbers := _numbers(distinct)).notna().all()
    if is_numeric and ((numbers % 1 != 0).any() or 2 * classes < len(distinct)):
        raise EvensliceError(
            f"label: {_where(settings)} is continuous, with {len(distinct):,} distinct numbers. "
            "evenslice classifies: bin the values into classes, or name another column."
        )
    if common.isna().mean() > 0.5:
        raise EvensliceError(
            f"label: in {_where(settings)}, most rows have a label that fewer than "
            f"{settings.smallest_class} subjects have. Merge classes, name another column, or "
            "lower smallest_class."
        )


def checked_classes(labels: Collection[str], records: int, settings: Dataset) -> list[str]:
    """The classes in order, from the distinct labels of this many training records."""
    classes = sorted(labels)
    if len(classes) > MOST_CLASSES or len(classes) > max(20, records / 2):
        raise EvensliceError(
            f"label: {_where(settings)} has {len(classes):,} classes in {records:,} training "
            f"records. The limit is {MOST_CLASSES:,}, with two records a class. "
            "Merge classes, or name another column."
        )
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}," if classes else "no labelled record"
        size = ""
        if settings.has_columns:
            size = f", of at least {settings.smallest_class} subjects each (smallest_class)"
        raise EvensliceError(
            f"label: {_where(settings)} has {found} to train on. It needs two classes{size}."
        )
    if (numbers := _numbers(classes)).notna().all():
        return [classes[position] for position in numbers.argsort(kind="stable")]
    return classes


def check_group(name: str, cells: pd.Series) -> None:
    if len(cells.cat.categories) > MOST_GROUP_VALUES < (count := cells.nunique()):
        raise EvensliceError(
            f'groups: column "{name}" has {count:,} values, and the limit is '
            f"{MOST_GROUP_VALUES}. If they are numbers, set bins: {{{name}: [cut, cut]}} "
            "(init --bins); otherwise merge them in a new column."
        )


def class_notes(labels: Collection[str], classes: list[str], settings: Dataset) -> list[str]:
    notes = []
    if unseen := sorted(set(labels) - set(classes)):
        notes.append(
            f"No training record has the class {listing(unseen)}, so it is never predicted."
        )
    is_folder = settings.images and not settings.has_columns
    if is_folder and {"train", "test"} <= set(map(split_in_name, classes)):
        notes.append(
            f"The classes {listing(c for c in classes if split_in_name(c))} look like splits. "
            "If they are, rename their folders to train and test."
        )
    return notes


def count_notes(counts: Mapping[str, int]) -> list[str]:
    return [f"{what}: {count:,}." for what, count in sorted(counts.items()) if count]
