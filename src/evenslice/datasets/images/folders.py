"""How the folders of an image dataset name its splits and classes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evenslice.datasets.source import SPLITS
from evenslice.errors import EvensliceError, listing

# With this many folders below the classes, and no image outside them, `init` takes them for people.
FEWEST_SUBJECT_FOLDERS = 10


class Place(NamedTuple):
    """What an image's path says of it: <split>/<label>/<subfolder>/. Any of them may be empty."""

    split: str
    label: str
    subfolder: str


def places_of(ids: Sequence[str]) -> list[Place]:
    paths = [name.split("/")[:-1] for name in ids]
    # Top folders are splits only if one has subfolders: "test" beside "control" is a class.
    has_splits = any(len(folders) > 1 and folders[0].lower() in SPLITS for folders in paths)
    found = []
    for folders in paths:
        split = ""
        if has_splits and folders and folders[0].lower() in SPLITS:
            split = SPLITS[folders.pop(0).lower()]
        label, subfolder = [*folders, "", ""][:2]
        found.append(Place(split, label, subfolder.strip()))
    return found


def guess_subject(ids: Sequence[str]) -> tuple[str | None, list[str]]:
    """Guess the setting `subject` for a folder with these images, with remarks for the user."""
    names = {place.subfolder for place in places_of(ids) if place.label}
    if "" not in names and len(names) >= FEWEST_SUBJECT_FOLDERS:
        return "folder", [
            f"The folders below the classes, such as {listing(sorted(names)[:3])}, are taken as "
            "subjects: the images of each name stay in one split, and are forgotten together. If "
            "they name no person, remove subject from the config."
        ]
    if len(names - {""}) > 1:
        return None, [
            "Warning: each image is its own subject. If the folders below the classes name people, "
            "put every image in one, and give --subject folder."
        ]
    return None, []


def split_in_name(folder: str) -> str | None:
    """Find the split in a name such as seg_train, TestSet or training images."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", folder)
    return next(
        filter(None, (SPLITS.get(word.lower().removesuffix("set")) for word in words)), None
    )


def check_layout(folder: str, ids: Sequence[str]) -> list[str]:
    """Refuse a layout that would make classes of other folders, and return any lesser doubts."""
    below: dict[str, set[str]] = defaultdict(set)
    has_splits = False
    for split, label, subfolder in places_of(ids):
        has_splits |= bool(split)
        if label and not split:
            below[label].update({subfolder} - {""})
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
