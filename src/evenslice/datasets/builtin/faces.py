"""UTKFace and CelebA."""

import re
from pathlib import Path

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import checked_files
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.images.pixels import WHOLE
from evenslice.datasets.images.reading import file_hashes, files_source
from evenslice.datasets.source import GROUP, Source
from evenslice.errors import EvensliceError
from evenslice.store.hashing import hash_texts, uniform

TRAINING_FACES = {"white": 2_700, "black": 270}
TEST_FACES = 330


def read_utkface(settings: Dataset, seed: int) -> Source:
    folder = checked_files(settings)[0]
    faces, malformed = [], 0
    for path in list_images(folder)[0]:
        if not (fields := re.match(r"(\d+)_[01]_([0-4])_\d", path.name)):
            malformed += 1
        elif 24 <= int(fields[1]) <= 62 and fields[2] in "01":
            age = "young" if int(fields[1]) <= 37 else "old"
            faces.append((path, path.name, age, "white" if fields[2] == "0" else "black"))
    if not faces:
        raise EvensliceError(f"{folder} holds no UTKFace images. Unpack them there.")
    paths, ids, labels, races = zip(*faces, strict=True)
    # Identical images are one subject, so that they are forgotten together.
    columns = {f"{GROUP}race": races, "subject": [f"{h:016x}" for h in file_hashes(paths).tolist()]}
    source = files_source(paths, ids, labels, settings.image_size, 3, WHOLE, **columns)
    source.notes.append(f"Images skipped because their name lacks a field: {malformed}.")
    return source


def fill_quotas(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Keep one of each set of identical images, and none where their labels conflict."""
    cell = ["label", f"{GROUP}race"]
    rows = rows.sort_values("id").drop_duplicates(["subject", *cell])
    rows = rows.drop_duplicates("subject", keep=False)
    rows = rows.iloc[uniform(hash_texts(rows["subject"]), seed, "quota").argsort()]
    parts = []
    for (_, race), faces in rows.groupby(cell, observed=True):
        # From opposite ends, so that replacing a test face leaves the training faces alone.
        tested = min(TEST_FACES, len(faces) // 2)
        parts.append(faces[:tested].assign(split="test"))
        parts.append(faces[tested:][-TRAINING_FACES[race] :].assign(split="train"))
    return pd.concat(parts)


def read_celeba(settings: Dataset, seed: int) -> Source:
    folder = checked_files(settings)[0]
    attributes = _celeba_list(folder / "list_attr_celeba", skiprows=1)
    partition = _celeba_list(folder / "list_eval_partition", header=None, index_col=0).iloc[:, 0]
    images = folder / "img_align_celeba"
    if (images / images.name).is_dir():  # as the .csv distribution nests it
        images /= images.name
    columns = {
        "split": partition[attributes.index].map({0: "train", 1: "validation", 2: "test"}),
        f"{GROUP}gender": attributes["Male"].map({1: "male", -1: "female"}),
    }
    labels = attributes["Blond_Hair"].map({1: "blond", -1: "not blond"})
    paths = [images / name for name in attributes.index]
    return files_source(paths, attributes.index, labels, settings.image_size, 3, WHOLE, **columns)


def _celeba_list(stem: Path, **text_options: object) -> pd.DataFrame:
    if stem.with_suffix(".csv").is_file():
        return pd.read_csv(stem.with_suffix(".csv"), index_col=0)
    return pd.read_csv(stem.with_suffix(".txt"), sep=r"\s+", **text_options)
