"""A study's summary: what the report and `predict` need to know besides the tables."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.base import Given
from evenslice.config.methods import reads_groups
from evenslice.config.settings import Settings
from evenslice.datasets.records.selection import Description
from evenslice.datasets.tables.seen import Seen
from evenslice.evaluation.measurement import Measurement
from evenslice.plan.specs import EnsembleEntry, MadeWith
from evenslice.sharding.assignment import Facts, SharedStratum
from evenslice.sharding.synthesis import Sample


class ArmSummary(TypedDict):
    # monolith, sharded, undersampled, even or tally
    kind: str
    shards: int
    slices: int
    methods: list[str]
    aggregation: str
    model: Given
    training: Given
    settings: Given
    # The grid's candidates, and the number of the one that each repeat chose.
    candidates: list[Given]
    chosen: list[int]
    diverged: bool
    shared: list[SharedStratum]
    rate_factor: float
    # Whether its training was told each record's group.
    reads_groups: bool
    # Added on publishing. Format 1 has no hashes of the user's own code.
    made_with: NotRequired[MadeWith]
    own_code: NotRequired[dict[str, str]]


class Summary(TypedDict):
    study: str
    dataset: str
    seed: int
    dataset_settings: Given
    deletions: str
    settings: Given
    repeats: int
    records: Description
    # What `predict` warns by. Format 1 lacks it.
    seen_values: NotRequired[Seen]
    splits: dict[str, int]
    # By class, as a mean over the repeats.
    training_records: dict[str, float]
    # For each repeat, each class's size group.
    sizes: list[dict[str, str]]
    groups: list[str]
    # In a binary task: the rarer class, the favourable one, and each group's privileged value.
    positive: str | None
    favourable: str | None
    privileged: dict[str, str]
    # Why a fairness metric is undefined.
    undefined: dict[str, str]
    arms: dict[str, ArmSummary]
    tables: list[str]
    # Added on publishing.
    versions: NotRequired[dict[str, str]]
    hardware: NotRequired[list[str]]
    weights: NotRequired[dict[str, dict[str, str]]]


@dataclass
class Evaluated:
    """An ensemble of the plan, with what its jobs found."""

    entry: EnsembleEntry
    facts: Facts
    # The candidate that each rule of selection chose.
    chosen: dict[str, int]
    diverged: bool


def summarise(
    settings: Settings,
    name: str,
    measurement: Measurement,
    samples: list[Sample],
    ensembles: list[Evaluated],
) -> Summary:
    study, records = measurement.study, measurement.records
    counts = pd.DataFrame([sample.rows["label"].value_counts() for sample in samples]).fillna(0)
    by_arm = {arm: [one for one in ensembles if one.entry["arm"] == arm] for arm in study.arms}
    return Summary(
        study=name,
        dataset=study.dataset,
        seed=settings.seed,
        dataset_settings=measurement.dataset.given(),
        deletions=measurement.dataset.list_for(study.dataset),
        settings=study.given(),
        repeats=study.repeats,
        records=records.description,
        splits=records.index["split"].value_counts().to_dict(),
        training_records=counts.mean().to_dict(),
        sizes=[sample.sizes for sample in samples],
        groups=records.group_columns,
        positive=measurement.positive,
        favourable=measurement.favourable,
        privileged=measurement.privileged,
        undefined=measurement.undefined,
        arms={arm: _of_arm(study.arms[arm], measurement, by_arm[arm]) for arm in study.arms},
        tables=[],
    )


def _of_arm(arm: Arm, measurement: Measurement, repeats: list[Evaluated]) -> ArmSummary:
    study, dataset, first = measurement.study, measurement.dataset, repeats[0]
    checkpoints, model = first.entry["checkpoints"], study.model_of(arm, dataset)
    shards = max(one["shard"] for one in checkpoints) + 1 if arm.threshold else arm.shards
    periods = max(one["slice"] for one in checkpoints) + 1
    if arm.strategy == "even" or arm.undersample:
        kind = "undersampled" if arm.undersample else "even"
    elif model.learner == "tally" and shards == 1:
        kind = "tally"
    else:
        kind = "sharded" if shards > 1 else "monolith"
    candidates = list(study.candidates_of(arm, dataset))
    protects = arm.protect_groups and (model.info.balances or first.facts.get("adjusts", False))
    wants_groups = protects or any(reads_groups(one.methods) for one in candidates)
    return ArmSummary(
        kind=kind,
        shards=shards,
        slices=periods if arm.placement == "by-date" or not model.info.resumes else arm.slices,
        methods=first.entry["methods"],
        aggregation=arm.aggregation_rule,
        model=model.model_dump(),
        training=study.training_of(arm, dataset).model_dump(),
        settings=arm.given(),
        candidates=[candidate.choices for candidate in candidates],
        chosen=[one.chosen["mean"] for one in repeats],
        diverged=any(one.diverged for one in repeats),
        shared=first.facts.get("shared", []),
        rate_factor=first.facts.get("rate_factor", 1),
        reads_groups=wants_groups and bool(measurement.records.group_columns),
    )
