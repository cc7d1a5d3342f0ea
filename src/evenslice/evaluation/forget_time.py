"""An estimate of how long the whole `forget` command takes on one core, if an arm is served.

The command cannot be run for every arm of a study. So the arm's training, which is measured, is
added to the command's other work, which is priced by the constants here.
`benchmarks/forget_estimate.py` compares the estimate with the real command, and fits them anew.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.config.arm import Model
from evenslice.config.learners import NEURAL
from evenslice.datasets.records.sampling import HELD_OUT
from evenslice.datasets.records.selection import Records
from evenslice.learners.trees.settings import TreeSettings

# Starting, importing the learner's libraries, planning and publishing.
START_SECONDS = {"tally": 3.8, "trees": 5.0, NEURAL: 8.0}
# Scheduling one training job, and reading and writing its files.
JOB_SECONDS = 0.1
# Writing the stored records again without the forgotten ones, for each byte of their inputs.
BYTE_SECONDS = 7e-9
# To calibrate and measure the new model, every shard scores held-out records. A tree takes this
# long for a record, and a network this share of its time to train on one. A tally is too quick
# to count.
TREE_SECONDS, FORWARD_SHARE = 5e-8, 1 / 3
# A record outside a served sample has only a line of the index.
INDEX_BYTES = 35


@dataclass
class Training:
    """One arm's measured training."""

    # The models that vote, and the seconds that training took for each sample.
    voters: int
    seconds_a_sample: float
    # For each size of batch: the expected seconds of retraining, and the jobs that they are in.
    seconds: np.ndarray
    jobs: np.ndarray


def forget_seconds(
    model: Model, records: Records, training: Training, per_class: int | None = None
) -> pd.DataFrame:
    """A row for each size of batch: the parts of the estimate, and their sum."""
    scored = training.voters * _scored_records(records)
    parts = {
        # A pretrained backbone needs torch, whatever learns from its features.
        "start": START_SECONDS[NEURAL if model.pretrained else model.learner],
        "rewriting": BYTE_SECONDS * _stored_bytes(records, per_class),
        "training": training.seconds,
        "jobs": JOB_SECONDS * training.jobs,
        "scoring": scored * _scoring_seconds(model, records, training),
    }
    return pd.DataFrame(parts | {"forget_seconds": sum(parts.values())})


def _stored_bytes(records: Records, per_class: int | None) -> int:
    shape, dtype = records.description["layout"]["shape"], records.description["dtype"]
    whole = len(records.index)
    if per_class:
        whole = int(records.class_sizes("train").clip(upper=per_class).sum()) + _scored_records(
            records
        )
    others = len(records.index) - whole
    return whole * math.prod(shape) * np.dtype(dtype).itemsize + others * INDEX_BYTES


def _scored_records(records: Records) -> int:
    held_out = records.index.loc[records.index["split"] != "train", ["split", "label"]]
    return int(held_out.value_counts().clip(upper=HELD_OUT).sum())


def _scoring_seconds(model: Model, records: Records, training: Training) -> float:
    """For one record and one voter."""
    if model.learner == "trees":
        classes = len(records.classes)
        return (
            TREE_SECONDS * (model.rounds or TreeSettings.rounds) * (classes if classes > 2 else 1)
        )
    return FORWARD_SHARE * training.seconds_a_sample if model.learner == NEURAL else 0.0
