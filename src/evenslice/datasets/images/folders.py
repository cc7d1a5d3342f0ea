"""How the folders of an image dataset name its splits and classes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from evenslice.datasets.records.splits import SPLITS
from evenslice.errors import EvensliceError, listing


def splits_and_labels(ids: Sequence[str]) -> list[tuple[str, str]]:
    """Each image's (split, label), from its path. Either is empty if the path does not say."""
    paths = [name.split("/") for name in ids]
    # Top folders are splits only if one has subfolders: "test" beside "control" is a class.
    has_splits = any(len(parts) > 2 and parts[0].lower() in SPLITS for parts in paths)
    found = []
    for top, *rest in paths:
        if has_splits and rest and top.lower() in SPLITS:
            found.append((SPLITS[top.lower()], rest[0] if len(rest) > 1 else ""))
        else:
            found.append(("", top if rest else ""))
    return found


def split_in_name(folder: str) -> str | None:
    """The split in a name such as seg_train, TestSet or training images."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", folder)
    return next(
        filter(None, (SPLITS.get(word.lower().removesuffix("set")) for word in words)), None
    )


def check_layout(folder: str, ids: Sequence[str]) -> list[str]:
    """Refuse a layout that would make classes of other folders, and return any lesser doubts."""
    below: dict[str, set[str]] = defaultdict(set)
    has_splits = False
    for name, (split, label) in zip(ids, splits_and_labels(ids), strict=True):
        has_splits |= bool(split)
        if label and not split:
            below[label].update(name.split("/")[1:-1][:1])
    named = {split_in_name(top): top for top in sorted(below)}
    if "train" in named and (named.keys() & {"test", "validation"} or has_splits):
        tops = [top for top in sorted(below) if split_in_name(top)]
        raise EvensliceError(
            f"{folder}: the folders {listing(tops)} look like splits, but would become classes. "
            "Lay the images out as train/<class>/<image> and test/<class>/<image>, or give "
            f"{Path(folder, named['train'])} as the source and the test folder with --test-file."
        )
    if has_splits and below:
        raise EvensliceError(
            f"{folder}: {listing(sorted(below))} would be read as a class, but stands beside the "
            "folders of splits. Move it into one of them, or out of the dataset."
        )
    if len(below) == 1 and all(below.values()):
        (top,) = below
        raise EvensliceError(f"{folder} holds only the folder {top}. Give {Path(folder, top)}.")
    if len(below) > 1 and len(shared := set.intersection(*below.values())) > 1:
        return [
            f"The classes are {listing(sorted(below))}, and each holds the folders "
            f"{listing(sorted(shared))}. If those are the classes, move them to the top."
        ]
    return []
