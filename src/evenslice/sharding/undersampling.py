"""Random undersampling: the largest classes are thinned to one common size."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.config.arm import Undersample
from evenslice.datasets.records.sampling import lots_of
from evenslice.sharding.coarse import round_to_two_digits
from evenslice.sharding.synthesis import Sample
from evenslice.store.hashing import uniform


def common_size(counts: np.ndarray, total: float) -> float:
    """The size m for which the sum of min(count, m) is `total`."""
    ascending = np.sort(counts)
    smaller = np.cumsum(ascending) - ascending
    return float(((total - smaller) / np.arange(len(counts), 0, -1)).max())


def kept_rows(sample: Sample, undersample: Undersample) -> np.ndarray:
    if undersample.per_class:
        return _kept_by_rank(sample, undersample.per_class)
    return _kept_by_rate(sample, undersample.kept_fraction)


def _kept_by_rate(sample: Sample, fraction: float) -> np.ndarray:
    labels = sample.rows["label"].astype("str")
    counts = labels.value_counts()
    size = common_size(counts.to_numpy(), fraction * len(labels))
    rates = labels.map(
        {label: round_to_two_digits(size / count) for label, count in counts.items()}
    )
    random_numbers = uniform(
        sample.rows["id_hash"].to_numpy(), sample.seed, sample.repeat, "undersample"
    )
    return random_numbers < rates.to_numpy()


def _kept_by_rank(sample: Sample, per_class: int) -> np.ndarray:
    """Keep each class's lowest-hashed records. Deleting any other record then changes nothing."""
    kept = np.ones(len(sample.rows), bool)
    for rows, random_numbers in _classes_larger_than(sample, per_class):
        kept[rows] = random_numbers <= np.partition(random_numbers, per_class - 1)[per_class - 1]
    return kept


def successors(sample: Sample, per_class: int) -> tuple[np.ndarray, np.ndarray]:
    """Pair each sampled row with the row that enters the sample when its subject leaves."""
    leaving, entering = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for rows, random_numbers in _classes_larger_than(sample, per_class):
        inside, waiting = np.split(rows[random_numbers.argsort()], [per_class])
        subjects = pd.Series(sample.subjects[0][inside])
        # A subject's second record in the class lets in the second in line, and so on.
        turns = subjects.groupby(subjects).cumcount().to_numpy()
        is_replaced = turns < len(waiting)
        leaving.append(inside[is_replaced])
        entering.append(waiting[turns[is_replaced]])
    return np.concatenate(leaving), np.concatenate(entering)


def _classes_larger_than(sample: Sample, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the positions and the hashes of the rows of each class that has more than `size`."""
    labels, ids = sample.rows["label"].factorize()[0], sample.rows["id_hash"].to_numpy()
    for label in np.flatnonzero(np.bincount(labels) > size):
        rows = np.flatnonzero(labels == label)
        yield rows, lots_of(ids[rows], sample.seed, sample.repeat)
