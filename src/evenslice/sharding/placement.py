"""Which shard and slice each subject goes to. Position in the file never plays a part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.code import load_reference
from evenslice.errors import EvensliceError
from evenslice.sharding.coarse import cut_in_order
from evenslice.sharding.synthesis import Sample
from evenslice.store.hashing import uniform

_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
MOST_PARTS = 1_000


@dataclass(frozen=True)
class Subjects:
    """What a placement function sees. Each array has one entry per subject."""

    likelihood: np.ndarray
    # The class of the subject's first record.
    label: np.ndarray
    _hashes: np.ndarray
    _stream: tuple[int, int]

    def uniform(self, purpose: str) -> np.ndarray:
        """A number in (0, 1) for each subject, which no other subject's deletion changes."""
        return uniform(self._hashes, *self._stream, purpose)

    def at_random(self, parts: int, purpose: str) -> np.ndarray:
        return (self.uniform(purpose) * parts).astype(np.int64)

    def by_likelihood(self, parts: int) -> np.ndarray:
        """Parts of roughly equal size, with the likeliest subjects in the last."""
        return _cut(self, np.ones(len(self.likelihood)), len(self.likelihood) / parts)


def _cut(subjects: Subjects, weights: np.ndarray, part: float) -> np.ndarray:
    ties, random_numbers = subjects.uniform("ties"), subjects.uniform("cuts")
    return cut_in_order(subjects.likelihood, ties, random_numbers, weights, part)


Places = tuple[np.ndarray, np.ndarray]


def random(subjects: Subjects, arm: Arm) -> Places:
    return subjects.at_random(arm.shards, "shard"), subjects.at_random(arm.slices, "slice")


def fewer_shards(subjects: Subjects, arm: Arm) -> Places:
    """Gather the subjects who are likely to ask in the same few shards."""
    return subjects.by_likelihood(arm.shards), subjects.at_random(arm.slices, "slice")


def later_slices(subjects: Subjects, arm: Arm) -> Places:
    """Put the subjects who are likely to ask in the last slices, which are cheap to retrain."""
    return subjects.at_random(arm.shards, "shard"), subjects.by_likelihood(arm.slices)


def threshold(subjects: Subjects, arm: Arm) -> Places:
    """Fill each shard, in order of likelihood, until it expects `threshold` requests."""
    expected = subjects.likelihood.sum()
    requests = arm.threshold or expected / arm.shards
    if expected / requests > MOST_PARTS:
        raise EvensliceError(f"threshold: this makes more than {MOST_PARTS:,} shards. Raise it.")
    return _cut(subjects, subjects.likelihood, requests), subjects.at_random(arm.slices, "slice")


PLACEMENTS: dict[str, Callable[[Subjects, Arm], Places]] = {
    "random": random,
    "fewer-shards": fewer_shards,
    "later-slices": later_slices,
    "threshold": threshold,
    # Only its shards are random: `place` sets each record's slice from its date.
    "by-date": random,
}


def periods(rows: pd.DataFrame, arm: Arm) -> np.ndarray:
    """Each record's calendar period, counted from 1970."""
    days = np.floor(rows[f"date:{arm.date or ''}"].to_numpy()).astype("int64").astype("M8[D]")
    return np.asarray(pd.DatetimeIndex(days).to_period(_PERIODS[arm.period]).asi8)


def place(sample: Sample, arm: Arm, likelihood: np.ndarray) -> Places:
    """Return each row's shard and slice. `strategy: even` may later copy it to more shards."""
    subject, hashes = sample.subjects
    if arm.placement == "random" and arm.shards == arm.slices == 1:
        return np.zeros(len(subject), np.int64), np.zeros(len(subject), np.int64)
    labels = sample.rows["label"].to_numpy()[np.unique(subject, return_index=True)[1]]
    subjects = Subjects(likelihood, labels, hashes, (sample.seed, sample.repeat))
    if arm.placement in PLACEMENTS:
        shards, slices = PLACEMENTS[arm.placement](subjects, arm)
    else:
        shards, slices = _own_placement(subjects, arm)
    if arm.placement != "by-date":
        return shards[subject], slices[subject]
    present, slices = np.unique(periods(sample.rows, arm), return_inverse=True)
    if len(present) > MOST_PARTS:
        raise EvensliceError(
            f"period: this makes more than {MOST_PARTS:,} slices. Use a longer one."
        )
    return shards[subject], slices


def _own_placement(subjects: Subjects, arm: Arm) -> Places:
    shards, slices = map(
        np.asarray, load_reference(arm.placement)(subjects, arm.shards, arm.slices)
    )
    for values, limit in [(shards, arm.shards), (slices, arm.slices)]:
        if values.shape != subjects.likelihood.shape or not np.isin(values, range(limit)).all():
            raise EvensliceError(
                f"placement: {arm.placement} must return (shard, slice), two arrays with a whole "
                f"number for each subject, below {arm.shards} and {arm.slices}."
            )
    return shards.astype(np.int64), slices.astype(np.int64)
