"""`strategy: even`: into how many shards the records of each class go.

A stratum is a class, or a (class, group) pair. If the average record is in L shards, a shard is L
times as large; if the average subject is in T shards, a request retrains T of them. So a
deletion costs L * T times what it does under SISA, and that product is kept within the budget.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm
from evenslice.datasets.records.selection import group_hashes
from evenslice.sharding.coarse import coarse_counts
from evenslice.sharding.synthesis import Sample
from evenslice.store.hashing import hash_texts, uniform

# A stratum is rare when it has less than this fraction of the largest stratum's records.
RARE_BELOW = 0.5
# The share of the budget for copies that is spent. Rounding and hashing can add to the cost.
SPENDABLE = 0.9
# Extra copies come in steps of this factor, so that a deletion seldom changes their number.
COPY_STEP = 1.12
MOST_RATE_FACTOR = 3.0


@dataclass
class Copies:
    # For each row: its stratum, and the number of shards that it goes to.
    stratum: np.ndarray
    of_row: np.ndarray
    # For each stratum: the mean number of shards per record, with the budget and without it.
    granted: np.ndarray
    wanted: np.ndarray
    is_balanced: bool


def allocate(
    records: np.ndarray, subjects: np.ndarray, shards: int, budget: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each stratum's shards per record: within the budget, and with no budget.

    Rare strata are copied until they all have about the same number of records per shard, which is
    as high as the budget allows. `subjects` counts each subject under their rarest stratum.
    """
    rare = records < RARE_BELOW * records.max()

    def copies(level: float) -> np.ndarray:
        exact = np.where(rare, np.clip(level / records, 1, shards), 1.0)
        steps = np.floor(np.log(np.maximum(exact - 1, 1e-9)) / np.log(COPY_STEP))
        return np.where((exact == shards) | (exact == 1), exact, 1 + COPY_STEP**steps)

    def cost(copies: np.ndarray) -> float:
        return float(np.average(copies, weights=records) * np.average(copies, weights=subjects))

    allowed = 1 + SPENDABLE * (budget - 1)
    level = records.max()
    while cost(copies(level)) > allowed:
        level /= 1.01
    return copies(level), copies(records.max())


def rate_factor(shards: int) -> float:
    """The factor on the learning rate, which makes up for a shard's fewer training steps.

    With too few steps at the usual rate, the logit-adjusted loss underfits.
    """
    return min(float(np.sqrt(shards)), MOST_RATE_FACTOR)


def decide_copies(sample: Sample, arm: Arm, shards: int) -> Copies:
    keys = hash_texts(sample.rows["label"])
    stratum = pd.factorize(keys ^ group_hashes(sample.rows) if arm.protect_groups else keys)[0]
    records = coarse_counts(np.bincount(stratum))
    subject, hashes = sample.subjects
    by_rarity = np.argsort(-records, kind="stable")
    rarest = by_rarity[sample.per_subject(np.argsort(by_rarity)[stratum])]
    subjects = coarse_counts(np.bincount(rarest, minlength=len(records)))
    granted, wanted = allocate(records, subjects, shards, arm.cost_budget)
    random_numbers = uniform(hashes, sample.seed, sample.repeat, "copies")[subject]
    copies = np.floor(granted[stratum] + random_numbers).astype(np.int64)
    return Copies(stratum, copies, granted, wanted, records.min() >= RARE_BELOW * records.max())
