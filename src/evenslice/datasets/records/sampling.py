"""Chooses the records to store when the models train on a fixed number from each class.

Each row draws a *lot*, which is a keyed hash of its id, and a model reads the rows with the lowest
lots. Rows with the same label and split are a *stratum*. A sample holds the lowest lots of each
stratum: those that the model reads, and a reserve to replace people who leave. So a deletion is
still a filter, and the reserve changes no model.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.row_batches import RowBatch
from evenslice.datasets.records.splits import TEST, TRAIN, VALIDATION, possible_splits, split_codes
from evenslice.store.hashing import combine, hash_texts, mix

# A served model is calibrated, and measured, on at most this many records of a class.
HELD_OUT = 20_000
SMALLEST_RESERVE = 200
_LAST_LOT = np.iinfo(np.uint64).max

# By stratum: how many of its rows are not in the sample.
LeftOut = Mapping[int, int]


@dataclass(frozen=True)
class Quota:
    """How many training records of each class the served models read."""

    per_class: int
    trains_on_test: bool = False


def lots_of(ids: np.ndarray, seed: int, repeat: int = 0) -> np.ndarray:
    return mix(ids, seed, repeat, "undersample")


@dataclass
class Strata:
    quota: Quota
    settings: Dataset
    seed: int

    def of(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's stratum, and how many rows of that stratum a model may read."""
        named, subjects = split_codes(rows["split"]), rows["subject_hash"].to_numpy()
        may_be = possible_splits(named, subjects, self.settings, self.seed)
        trains = may_be[TRAIN] | (may_be[TEST] & self.quota.trains_on_test)
        needs = np.maximum(
            trains * self.quota.per_class, (may_be[VALIDATION] | may_be[TEST]) * HELD_OUT
        )
        splits = sum((may_be[code].astype(np.uint64) << code for code in may_be), named * 8)
        known = {"label": hash_texts(rows["label"]), "splits": splits.astype(np.uint64)}
        return combine(known.items(), len(rows)).astype(np.uint32), needs

    def would_thin(self, rows: pd.DataFrame) -> bool:
        strata, needs = self.of(rows)
        return any(len(at) > _with_reserve(needs[at[0]]) for at in _positions(strata).values())

    def are_covered(self, rows: pd.DataFrame, left_out: LeftOut) -> bool:
        """Whether this sample gives the same model as all of the records would."""
        strata, needs = self.of(rows)
        held, subjects = _positions(strata), rows["subject_hash"].to_numpy()
        labels = rows["label"].cat.codes.to_numpy()
        return all(
            len(at := held.get(stratum, labels[:0])) > 0
            and len(at) >= needs[at[0]]
            # Or the label could pass for too rare to be a class.
            and len(pd.unique(subjects[at])) >= self.settings.smallest_class
            # Or two strata have the same hash.
            and np.ptp(labels[at]) == 0
            for stratum in left_out
        )


def _with_reserve(need: int) -> int:
    return need + max(need // 10, SMALLEST_RESERVE)


def _positions(strata: np.ndarray) -> dict[int, np.ndarray]:
    codes, distinct = pd.factorize(strata)
    # NumPy sorts small integers in linear time.
    order = codes.astype(np.min_scalar_type(len(distinct))).argsort(kind="stable")
    ends = np.bincount(codes).cumsum()
    return dict(zip(distinct.tolist(), np.split(order, ends), strict=False))


class Sampler:
    """Takes row batches one by one, and never holds much more than the sample."""

    def __init__(self, strata: Strata) -> None:
        self.strata = strata
        self.row_batches: list[RowBatch] = []
        # By stratum: the lowest lots so far, and the lot above which a row is left out.
        self._lowest: dict[int, np.ndarray] = {}
        self._cuts: dict[int, int] = {}

    def continue_from(self, sample: pd.DataFrame, left_out: LeftOut) -> None:
        """Where an earlier sample ended, this one must too, or it would have gaps."""
        lots = pd.Series(lots_of(sample["id_hash"].to_numpy(), self.strata.seed))
        last = lots.groupby(self.strata.of(sample)[0]).max()
        for stratum in left_out:
            self._lower_cut(stratum, last.get(stratum, 0))

    def _lower_cut(self, stratum: int, lot: int) -> None:
        self._cuts[stratum] = min(int(lot), self._cuts.get(stratum, _LAST_LOT))

    def add(self, row_batch: RowBatch) -> pd.DataFrame:
        """Returns all of its rows, each with its stratum."""
        strata, needs = self.strata.of(row_batch.rows)
        lots = lots_of(row_batch.rows["id_hash"].to_numpy(), self.strata.seed)
        for stratum, at in _positions(strata).items():
            size = _with_reserve(needs[at[0]])
            lowest = np.concatenate([self._lowest.get(stratum, lots[:0]), lots[at]])
            if len(lowest) > size:
                lowest = np.partition(lowest, size - 1)[:size].copy()
                self._lower_cut(stratum, lowest[-1])
            self._lowest[stratum] = lowest
        held = sum(len(one.rows) for one in self.row_batches)
        if held > 1.5 * sum(map(len, self._lowest.values())):
            self.thin()
        rows = row_batch.rows.assign(stratum=strata)
        self.row_batches.append(self._below_the_cuts(RowBatch(rows, row_batch.load)).in_memory())
        return rows

    def thin(self) -> None:
        """Drop the rows that later ones have pushed out of the sample."""
        for number, row_batch in enumerate(self.row_batches):
            if (thinned := self._below_the_cuts(row_batch)) is not row_batch:
                self.row_batches[number] = thinned.in_memory()

    def _below_the_cuts(self, row_batch: RowBatch) -> RowBatch:
        strata = pd.Index(self._cuts, dtype=np.uint32).get_indexer(row_batch.rows["stratum"])
        highest = np.array([*self._cuts.values(), _LAST_LOT], np.uint64)[strata]
        stays = lots_of(row_batch.rows["id_hash"].to_numpy(), self.strata.seed) <= highest
        return row_batch if stays.all() else row_batch.only(stays)


def represented(rows: pd.DataFrame, left_out: LeftOut) -> np.ndarray:
    """How many records each row stands for. A stratum's first row takes all that are left out."""
    counts = np.ones(len(rows), np.int64)
    for stratum, at in _positions(rows["stratum"].to_numpy()).items():
        counts[at[0]] += left_out.get(stratum, 0)
    return counts
