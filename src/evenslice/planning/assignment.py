"""An arm's assignment for one repeat: which records each shard's slices hold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.study import Study
from evenslice.datasets.source import GROUP
from evenslice.errors import EvensliceError
from evenslice.planning import even
from evenslice.planning.placement import place
from evenslice.planning.synthesis import Sample
from evenslice.planning.undersampling import kept_rows


@dataclass
class Assignment:
    # `row` (the position in `Records.index`), shard and slice; ascending in `row`.
    places: pd.DataFrame
    # What `even` decided: to adjust the logits, a factor on the rate, and each rare cell's copies.
    facts: dict[str, Any] = field(default_factory=dict)


def assign(sample: Sample, study: Study, arm: Arm) -> Assignment:
    subjects = len(sample.subjects[1])
    if arm.shards > 1 and arm.shards > subjects / 2:
        raise EvensliceError(
            f"shards: {subjects:,} training subjects cannot fill {arm.shards} shards. "
            f"Use at most {max(subjects // 2, 1)}."
        )
    shard, slice_ = place(sample, arm, sample.likelihoods(arm.likelihood or study.likelihood))
    places = pd.DataFrame({"row": sample.rows.index, "shard": shard, "slice": slice_})
    if arm.undersample:
        places = places[kept_rows(sample, arm.undersample.share)]
        if places.empty:
            raise EvensliceError("undersample: this keeps no record. Keep a larger share.")
    if arm.strategy != "even":
        return Assignment(places)

    shards = int(shard.max()) + 1 if arm.threshold else arm.shards
    sharing = even.share(sample, arm, shards)
    places = places.loc[places.index.repeat(sharing.copies)]
    # Copies follow the home shard in a ring, so a subject's records touch few shards between them.
    places["shard"] = (places["shard"] + places.groupby("row").cumcount()) % shards
    facts = {"adjusts": not sharing.is_balanced, "shared": _describe(sample, arm, sharing)}
    if arm.scale_learning_rate and not sharing.is_balanced:
        facts["rate_factor"] = even.rate_factor(shards)
    return Assignment(places, facts)


def _describe(sample: Sample, arm: Arm, sharing: even.Sharing) -> list[dict[str, Any]]:
    groups = [name for name in sample.rows if name.startswith(GROUP) and arm.protect_groups]
    described = []
    for cell in np.flatnonzero(sharing.wanted > 1):
        first = sample.rows.iloc[int((sharing.cell == cell).argmax())]
        described.append(
            {
                "label": first["label"],
                "group": ", ".join(f"{name.removeprefix(GROUP)}={first[name]}" for name in groups),
                "records": int((sharing.cell == cell).sum()),
                "shards": float(sharing.granted[cell]),
                "wanted": float(sharing.wanted[cell]),
            }
        )
    return described
