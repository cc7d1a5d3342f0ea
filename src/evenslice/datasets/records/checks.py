"""What the survivors' classes and groups must be like, and the notes on them."""

from collections.abc import Collection, Mapping

import pandas as pd

from evenslice.config.base import MOST_CLASSES, MOST_GROUP_VALUES
from evenslice.config.dataset import Dataset
from evenslice.datasets.images.folders import split_in_name
from evenslice.datasets.guessing.doubts import spelt_alike
from evenslice.errors import EvensliceError, listing, suggestion


def checked_classes(labels: Collection[str], records: int, settings: Dataset) -> list[str]:
    """The classes in order, from the distinct labels of this many training records."""
    classes = sorted(labels)
    where = f'column "{settings.label}" of {settings.source}' if settings.label else settings.source
    numbers = pd.to_numeric(pd.Series(classes, dtype="str").str.replace(",", "."), errors="coerce")
    is_numeric = len(classes) > 20 and numbers.notna().all()
    if is_numeric and ((numbers % 1 != 0).any() or len(classes) > records / 5):
        raise EvensliceError(
            f"label: {where} is continuous, with {len(classes):,} distinct numbers. "
            "evenslice classifies: bin the values into classes, or name another column."
        )
    if len(classes) > MOST_CLASSES or len(classes) > max(20, records / 2):
        raise EvensliceError(
            f"label: {where} has {len(classes):,} classes in {records:,} training records. The "
            f"limit is {MOST_CLASSES:,}, with two records a class. "
            "Merge classes, or name another column."
        )
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}," if classes else "no labelled record"
        raise EvensliceError(f"label: {where} has {found} to train on. It needs two classes.")
    if settings.favourable and settings.favourable not in classes:
        hint = suggestion(settings.favourable, classes)
        raise EvensliceError(f'favourable: there is no class "{settings.favourable}". {hint}')
    if numbers.notna().all():
        return [classes[position] for position in numbers.argsort(kind="stable")]
    return classes


def check_group(name: str, values: Collection[str], settings: Dataset) -> None:
    if len(values) > MOST_GROUP_VALUES:
        raise EvensliceError(
            f'groups: column "{name}" has {len(values):,} values, and the limit is '
            f"{MOST_GROUP_VALUES}. If they are numbers, set bins: {{{name}: [cut, cut]}} "
            "(init --bins); otherwise merge them in a new column."
        )
    if (privileged := settings.privileged.get(name)) and privileged not in values:
        hint = suggestion(privileged, values)
        raise EvensliceError(f'privileged: column "{name}" has no "{privileged}". {hint}')


def class_notes(labels: Collection[str], classes: list[str], settings: Dataset) -> list[str]:
    notes = []
    if unseen := sorted(set(labels) - set(classes)):
        notes.append(
            f"No training record has the class {listing(unseen)}, so it is never predicted."
        )
    if alike := spelt_alike(classes):
        notes.append(f"The classes {listing(alike)} differ only in spelling, and stay apart.")
    is_folder = settings.images and not settings.has_columns
    if is_folder and {"train", "test"} <= set(map(split_in_name, classes)):
        notes.append(
            f"The classes {listing(c for c in classes if split_in_name(c))} look like splits. "
            "If they are, rename their folders to train and test."
        )
    return notes


def count_notes(counts: Mapping[str, int]) -> list[str]:
    return [f"{what}: {count:,}." for what, count in sorted(counts.items()) if count]
