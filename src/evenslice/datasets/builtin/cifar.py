"""CIFAR-10 and CIFAR-100, from the archives of their binary version, which hold no pickle."""

import io
import tarfile
from pathlib import PurePath

import numpy as np

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import checked_files
from evenslice.datasets.source import Source, array_inputs, make_rows
from evenslice.errors import EvensliceError

# An image is stored channel by channel, after its labels.
PLANES, PIXEL_BYTES = (3, 32, 32), 3 * 32 * 32


def read_cifar_10(settings: Dataset, seed: int) -> Source:
    training = [f"data_batch_{number}.bin" for number in range(1, 6)]
    return _read(settings, {"train": training, "test": ["test_batch.bin"]}, "batches.meta.txt", 1)


def read_cifar_100(settings: Dataset, seed: int) -> Source:
    """Each record starts with two labels: its superclass, and then the class that is used."""
    return _read(
        settings, {"train": ["train.bin"], "test": ["test.bin"]}, "fine_label_names.txt", 2
    )


def _read(settings: Dataset, members: dict[str, list[str]], names: str, labels: int) -> Source:
    (path,) = checked_files(settings)
    try:
        with tarfile.open(fileobj=io.BytesIO(path.read_bytes())) as archive:
            opened = ((one.name, archive.extractfile(one)) for one in archive if one.isfile())
            files = {PurePath(name).name: file.read() for name, file in opened if file}
        joined = {split: b"".join(map(files.__getitem__, own)) for split, own in members.items()}
        splits = {
            split: np.frombuffer(content, np.uint8).reshape(-1, labels + PIXEL_BYTES)
            for split, content in joined.items()
        }
        records = np.concatenate([*splits.values()])
        classes = np.array(files[names].decode().split())[records[:, labels - 1]]
    except (tarfile.TarError, EOFError, LookupError, ValueError):
        raise EvensliceError(
            f"{path} is not a whole archive of {settings.name}'s binary version. "
            "Remove it and run again."
        ) from None
    ids = [f"{split}-{index:05d}" for split, own in splits.items() for index in range(len(own))]
    rows = make_rows(ids, classes, [name.partition("-")[0] for name in ids])
    pixels = records[:, labels:].reshape(-1, *PLANES).transpose(0, 2, 3, 1)
    return Source(rows, lambda kept: array_inputs(pixels[kept.index].copy(), "image"))
