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
START_SECONDS = {"tally": 2.7, "trees": 2.4, NEURAL: 6.0}
# Scheduling one training job, and reading and writing its files.
JOB_SECONDS = 0.13
# Filtering, writing and selecting the stored records, for each byte of their inputs.
BYTE_SECONDS = 1.7e-8
# To calibrate and measure the new model, every shard scores held-out records. A tree takes this
# long for a record, and a network this share of its time to train on one. A tally is too quick
# to count.
TREE_SECONDS, FORWARD_SHARE = 6e-8, 0.5
# A record outside a served sample has only a line of the index. See `benchmarks/nightly.py`.
INDEX_SECONDS = 1.6e-7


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
        "rewriting": _rewriting_seconds(records, per_class),
        "training": training.seconds,
        "jobs": JOB_SECONDS * training.jobs,
        "scoring": scored * _scoring_seconds(model, records, training),
    }
    return pd.DataFrame(parts | {"forget_seconds": sum(parts.values())})


def _rewriting_seconds(records: Records, per_class: int | None) -> float:
    shape, dtype = records.description["layout"]["shape"], records.description["dtype"]
    whole = len(records.index)
    if per_class:
        sampled = int(records.class_sizes("train").clip(upper=per_class).sum())
        whole = sampled + _scored_records(records)
    stored_bytes = whole * math.prod(shape) * np.dtype(dtype).itemsize
    return float(BYTE_SECONDS * stored_bytes + INDEX_SECONDS * (len(records.index) - whole))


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
