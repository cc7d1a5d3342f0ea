"""An arm's assignment for one repeat: which records each shard's slices hold."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.study import Study
from evenslice.datasets.source import GROUP
from evenslice.errors import EvensliceError
from evenslice.sharding import even
from evenslice.sharding.placement import Places, place
from evenslice.sharding.synthesis import Sample
from evenslice.sharding.undersampling import kept_rows, successors


class SharedStratum(TypedDict):
    """A rare class, or (class, group) pair, whose records `even` copies."""

    label: str
    group: str
    records: int
    # How many shards a record goes to on average, and how many it would without a budget.
    shards: float
    wanted: float


class Facts(TypedDict, total=False):
    """What `strategy: even` decided. Other strategies leave it empty."""

    # Whether to train with logit adjustment, and the factor on the learning rate.
    adjusts: bool
    rate_factor: float
    shared: list[SharedStratum]


@dataclass
class Assignment:
    # Columns: `row` (the position in `Records.index`), `shard` and `slice`. Sorted by `row`.
    places: pd.DataFrame
    facts: Facts = field(default_factory=Facts)


def assign(sample: Sample, study: Study, arm: Arm, resumes: bool = True) -> Assignment:
    """Give each record of the sample its shards and its slice.

    `resumes` says whether the learner can continue from a checkpoint. If not, slices would save
    nothing, so each shard has only one.
    """
    subjects = len(sample.subjects[1])
    if arm.shards > 1 and arm.shards > subjects / 2:
        raise EvensliceError(
            f"shards: {subjects:,} training subjects cannot fill {arm.shards} shards. "
            f"Use at most {max(subjects // 2, 1)}."
        )
    shard, slice_ = _shards_and_slices(sample, study, arm, resumes)
    places = pd.DataFrame({"row": sample.rows.index, "shard": shard, "slice": slice_})
    if arm.undersample:
        places = places[kept_rows(sample, arm.undersample)]
        if places.empty:
            raise EvensliceError("undersample: this keeps no record. Keep a larger share.")
    if arm.strategy != "even":
        return Assignment(places)

    shards = int(shard.max()) + 1 if arm.threshold else arm.shards
    copies = even.decide_copies(sample, arm, shards)
    places = places.loc[places.index.repeat(copies.of_row)]
    # Copies go to the next shards after the home shard, wrapping round. So all of a subject's
    # records share the same few shards.
    places["shard"] = (places["shard"] + places.groupby("row").cumcount()) % shards
    facts = Facts(adjusts=not copies.is_balanced, shared=_describe(sample, arm, copies))
    if resumes and arm.scale_learning_rate and not copies.is_balanced:
        facts["rate_factor"] = even.rate_factor(shards)
    return Assignment(places, facts)


def replacements(sample: Sample, study: Study, arm: Arm, resumes: bool = True) -> pd.DataFrame:
    """List the records that enter a `per_class` sample when a subject's records leave it.

    Each row has the subject who leaves, and the shard and slice of the record that enters.
    """
    if not (arm.undersample and arm.undersample.per_class):
        return pd.DataFrame(columns=["subject", "shard", "slice"], dtype=np.int64)
    leaving, entering = successors(sample, arm.undersample.per_class)
    shard, slice_ = _shards_and_slices(sample, study, arm, resumes)
    places = {"shard": shard[entering], "slice": slice_[entering]}
    return pd.DataFrame({"subject": sample.subjects[0][leaving]} | places)


def _shards_and_slices(sample: Sample, study: Study, arm: Arm, resumes: bool) -> Places:
    shard, slice_ = place(sample, arm, sample.likelihoods(arm.likelihood or study.likelihood))
    return shard, slice_ if resumes else np.zeros_like(slice_)


def _describe(sample: Sample, arm: Arm, copies: even.Copies) -> list[SharedStratum]:
    groups = [name for name in sample.rows if name.startswith(GROUP) and arm.protect_groups]
    described: list[SharedStratum] = []
    for stratum in np.flatnonzero(copies.wanted > 1):
        first = sample.rows.iloc[int((copies.stratum == stratum).argmax())]
        described.append(
            {
                "label": first["label"],
                "group": ", ".join(f"{name.removeprefix(GROUP)}={first[name]}" for name in groups),
                "records": int((copies.stratum == stratum).sum()),
                "shards": float(copies.granted[stratum]),
                "wanted": float(copies.wanted[stratum]),
            }
        )
    return described
