"""BAR, Waterbirds and CUB."""

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import checked_files
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.images.pixels import FRAMINGS
from evenslice.datasets.images.reading import files_source, image_id
from evenslice.datasets.source import GROUP, Source


def read_bar(settings: Dataset, seed: int) -> Source:
    folder = checked_files(settings)[0]
    paths = [path for split in ("train", "test") for path in list_images(folder / split)[0]]
    ids = [image_id(path, folder) for path in paths]
    labels = [path.stem.rpartition("_")[0] for path in paths]
    splits = [name.partition("/")[0] for name in ids]
    return files_source(paths, ids, labels, settings.image_size, split=splits)


def read_waterbirds(settings: Dataset, seed: int) -> Source:
    folder = checked_files(settings)[0]
    birds = pd.read_csv(folder / "metadata.csv")
    columns = {
        "split": birds["split"].map({0: "train", 1: "validation", 2: "test"}),
        f"{GROUP}place": birds["place"].map({0: "land", 1: "water"}),
    }
    ids, labels = birds["img_filename"], birds["y"].map({0: "landbird", 1: "waterbird"})
    paths = [folder / name for name in ids]
    return files_source(
        paths, ids, labels, settings.image_size, 3, FRAMINGS["waterbirds"], **columns
    )


def read_cub(settings: Dataset, seed: int) -> Source:
    folder = checked_files(settings)[0]
    ids, numbers, is_training = (
        pd.read_csv(folder / f"{name}.txt", sep=" ", header=None, index_col=0)[1]
        for name in ("images", "image_class_labels", "train_test_split")
    )
    # An image's folder names its class, as in 001.Black_footed_Albatross.
    labels = numbers.map(ids.str.partition("/")[0].groupby(numbers).first())[ids.index]
    splits = is_training[ids.index].map({1: "train", 0: "test"})
    paths = [folder / "images" / name for name in ids]
    return files_source(paths, ids, labels, settings.image_size, 3, FRAMINGS["cub"], split=splits)
