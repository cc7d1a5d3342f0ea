"""Writes the folder of photos that the preset `open-questions` reads, from CIFAR-100.

python benchmarks/reproduction/cut_cifar.py ../runs/open-questions/CIFAR-100-LT
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.cifar import read_cifar_100
from evenslice.datasets.builtin.downloads import builtin_files
from evenslice.sharding.long_tail import long_tail

LARGEST, RATIO, TEST_RECORDS = 500, 100, 40


def main(folder, dataset):
    builtin_files(dataset, download=True)
    source = read_cifar_100(dataset, seed=0)
    rows = source.rows
    sizes = long_tail(sorted(set(rows["label"])), LARGEST, RATIO, repeat=0)
    quotas = rows["label"].map(sizes).where(rows["split"] == "train", TEST_RECORDS)
    kept = rows[rows.groupby(["split", "label"]).cumcount() < quotas]
    folder.mkdir(parents=True)
    images = source.inputs(kept).load(np.arange(len(kept)))
    for row, pixels in zip(kept.itertuples(), images, strict=True):
        (own := folder / row.split / row.label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(own / f"{row.id}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Dataset(name="cifar-100"))
