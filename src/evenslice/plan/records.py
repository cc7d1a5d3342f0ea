"""The keys of stored records, which are made before a plan and which its other keys build on."""

from collections.abc import Sequence

import numpy as np

from evenslice.datasets.sources.part import Part
from evenslice.store import paths
from evenslice.store.keys import digest_of_arrays, key_of


def snapshot_path(
    dataset: str, reader_key: str, fingerprint: str, subjects: np.ndarray, other_subjects: int
) -> str:
    """Name the records of one export by how it was read, its contents, and who is left in it.

    `subjects` has the subject's hash of each stored row. If those rows are only a sample,
    `other_subjects` is the sum of the other rows' hashes.
    """
    key = key_of(reader_key, fingerprint, digest_of_arrays(subjects), other_subjects)
    return paths.artifact("records", dataset, key)


def filter_key(reader_key: str, barred: Sequence[str], watched: Sequence[str]) -> str:
    """Hash how a source is read: its settings, and the ids that are dropped or looked out for."""
    return key_of(reader_key, barred, watched)


def row_batch_path(dataset: str, filter_key: str, part: Part) -> str:
    """Name the surviving rows of one part of a source."""
    return paths.artifact("pieces", dataset, key_of(filter_key, part.fingerprint, part.is_test))
