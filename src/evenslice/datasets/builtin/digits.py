"""MNIST, its 5,000-image sample, and EMNIST Digits."""

import gzip
import math
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import EMNIST_MEMBERS, checked_files, decompressed
from evenslice.datasets.source import Source, array_inputs, make_rows
from evenslice.errors import EvensliceError


def read_mnist_5k(settings: Dataset, seed: int) -> Source:
    values = pd.read_csv(checked_files(settings)[0], header=None).to_numpy(np.uint8)
    ids = [f"digit-{index:04d}" for index in range(len(values))]
    return _source(ids, values[:, :-1].reshape(-1, 28, 28), values[:, -1], [""] * len(ids))


def read_mnist(settings: Dataset, seed: int) -> Source:
    return _from_idx([(path, decompressed(path)) for path in checked_files(settings)])


def read_emnist(settings: Dataset, seed: int) -> Source:
    paths = checked_files(settings)
    if len(paths) > 1:
        return _from_idx([(path, decompressed(path)) for path in paths], transposed=True)
    try:
        with zipfile.ZipFile(paths[0]) as archive:
            files = [(paths[0], gzip.decompress(archive.read(f"gzip/{m}"))) for m in EMNIST_MEMBERS]
    except (zipfile.BadZipFile, KeyError):
        raise EvensliceError(f"{paths[0]} is not EMNIST's archive. Replace it.") from None
    return _from_idx(files, transposed=True)


def _from_idx(files: list[tuple[Path, bytes]], transposed: bool = False) -> Source:
    arrays = [_parse_idx(*file, rank) for file, rank in zip(files, [3, 1, 3, 1], strict=True)]
    sizes = {"train": len(arrays[1]), "test": len(arrays[3])}
    if [len(arrays[0]), len(arrays[2])] != list(sizes.values()):
        raise EvensliceError(
            f"{files[0][0].parent}: the images and labels differ in number. Replace the files."
        )
    ids = [f"{split}-{index:06d}" for split, size in sizes.items() for index in range(size)]
    pixels = np.concatenate(arrays[::2])
    pixels = pixels.transpose(0, 2, 1) if transposed else pixels
    splits = [name.partition("-")[0] for name in ids]
    return _source(ids, pixels, np.concatenate(arrays[1::2]), splits)


def _parse_idx(path: Path, content: bytes, rank: int) -> np.ndarray:
    start = 4 + 4 * rank
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    if content[:4] != bytes([0, 0, 8, rank]) or len(content) != start + math.prod(shape):
        raise EvensliceError(f"{path} is not a whole IDX file. Replace it.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _source(ids: list[str], pixels: np.ndarray, labels: np.ndarray, splits: list[str]) -> Source:
    rows = make_rows(ids, labels, splits)
    return Source(rows, lambda kept: array_inputs(pixels[kept.index][..., None], "image"))
