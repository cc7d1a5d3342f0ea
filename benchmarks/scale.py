"""CPU time and peak memory of each job as the data grows.

python benchmarks/scale.py [tables] [images]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from workspace import patients, profile_jobs, workspace

from evenslice.datasets.builtin.downloads import EMNIST_MEMBERS

BRIEF = {"training": {"epochs": 0.002}}


def compare(profiles):
    small, large = profiles.values()
    growth = (large / small)[["CPU s", "peak MB"]].round(1)
    print(
        pd.concat(
            {f"{n:,}": one for n, one in profiles.items()} | {"growth": growth}, axis=1
        ).to_string()
    )


def tables():
    profiles = {}
    for rows in (100_000, 1_000_000):
        with workspace() as project:
            noise = np.random.default_rng(0).normal(size=(rows, 20)).round(3)
            project.write_table(patients(rows).join(pd.DataFrame(noise).add_prefix("x")))
            project.configure({"sisa": {"shards": 5}}, model={}, training={"epochs": 1})
            profiles[rows] = profile_jobs()
            if rows == 1_000_000:
                project.configure({"monolith": {}}, model={}, **BRIEF)
                monolith = profile_jobs("train").loc["train_slice", "peak MB"]
    compare(profiles)
    print(f"train_slice of a monolith, on all 1,000,000 rows: {monolith:.0f} MB")


def write_digits(folder, sizes):
    folder.mkdir()
    random, arrays = np.random.default_rng(0), []
    for size in sizes:
        arrays += [random.integers(256, size=(size, 28, 28), dtype=np.uint8), np.arange(size) % 10]
    for name, array in zip(EMNIST_MEMBERS, arrays, strict=True):
        with open(folder / name.removesuffix(".gz"), "wb") as file:
            file.write(bytes([0, 0, 8, array.ndim]) + b"".join(n.to_bytes(4) for n in array.shape))
            array.astype(np.uint8, copy=False).tofile(file)


def images():
    """EMNIST's 240,000 training images, and ten times that, up to training."""
    profiles = {}
    for rows in (240_000, 2_400_000):
        with workspace() as project:
            os.environ["EVENSLICE_DATA"] = str(project.folder)
            write_digits(Path("emnist"), [rows, 1_000])
            source = {"name": "emnist-digits", "checksums": False, "validation": 0}
            project.configure({"sisa": {"shards": 5}}, source=source, model={}, **BRIEF)
            profiles[rows] = profile_jobs("train")
    compare(profiles)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["tables", "images"]:
        globals()[name]()
