"""A spec is what the plan tells one job. Strings that name an artifact are its path."""

from typing import Any, NotRequired, cast

from pydantic import JsonValue
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from evenslice.config.base import Given
from evenslice.learners.text.encoder_files import FoundEncoder


class StoredSetup(TypedDict):
    device: str
    precision: str
    threads: int
    cuda_graphs: bool


# The version of each library, and all else that `BuildContext.versions_of` lists.
Versions = dict[str, Any]


class MadeWith(TypedDict):
    setup: StoredSetup
    versions: Versions


class StoredContext(TypedDict):
    """A `BuildContext` as JSON. It can be read without the user's code, which validation needs."""

    settings: Given
    # The stored names of its studies and served models.
    names: list[str]
    schemas: dict[str, Given]
    weights: dict[str, dict[str, str]]
    code: dict[str, str]
    numerics: dict[str, int]
    versions: dict[str, str]
    device: str
    has_bf16: bool
    encoders: NotRequired[dict[str, FoundEncoder]]
    older_bases: NotRequired[dict[str, str]]
    lists: NotRequired[dict[str, str]]


class FeatureSpec(TypedDict):
    records: str
    # A timm backbone, and the file of its weights.
    name: str
    weights: str


class EmbeddingSpec(TypedDict):
    records: str
    # The encoder's name, as the config gives it.
    encoder: str


class ModelSpec(TypedDict):
    learner: str
    setup: StoredSetup
    records: str
    # The records' own file, or that of a frozen backbone's features.
    inputs: str


class TrainingSpec(ModelSpec):
    # It trains on this shard and range of slices, in row group `part` of the assignments' file.
    assignments: str
    part: int
    shard: int
    slices: tuple[int, int]
    rows_digest: str
    grouped: bool
    # The hash of the validation rows, for a learner that reads them.
    validation_digest: str | None
    # Only the learner knows its recipe's fields.
    recipe: dict[str, Any]
    versions: Versions
    previous: str | None
    helper: str | None
    history: str | None
    weights: str | None
    traced: bool
    at_epoch_ends: bool


class ScoringSpec(ModelSpec):
    checkpoint: str


class ServingSpec(ModelSpec):
    name: str
    # For each candidate of the grid, the checkpoint of each shard.
    candidates: list[list[str]]
    aggregation: str
    discard: list[str]


class UnlearningSpec(ModelSpec):
    parent: str
    method: str
    settings: dict[str, JsonValue]
    # The parent's rows, and the positions of those that it is to forget.
    assignments: str
    part: int
    shard: int
    forgotten: list[int]
    grouped: bool
    forgotten_digest: str
    kept_digest: str
    validation_digest: str | None


class AuditedEnsemble(TypedDict):
    # Both have one list for each candidate of the grid, with one path for each shard.
    voters: list[list[str]]
    scores: list[list[str]]
    predictions: str


class AuditSpec(ModelSpec):
    # The ensemble `before` the deletion, the one `after` it, and the exactly `retrained` one.
    ensembles: dict[str, AuditedEnsemble]
    aggregation: str
    forgotten: list[int]
    forgotten_digest: str
    # A sample of the training records that stay.
    kept: list[int]
    kept_digest: str


class SelectionSpec(TypedDict):
    records: str
    # For each candidate of the grid, the scores of each shard.
    scores: list[list[str]]
    aggregation: str


class EvaluationSpec(SelectionSpec):
    selection: str | None
    # With `keep: final`, the checkpoints to delete once the ensemble is evaluated.
    discard: list[str]


class CheckpointEntry(TypedDict):
    candidate: int
    role: str
    shard: int
    slice: int
    path: str
    rows: int
    steps: int
    samples: int
    # Only for a learner that subtracts records in place of retraining: how many samples an update
    # reads besides those records, and the estimated seconds for each subtracted record.
    update: tuple[int, float] | None
    # Whether it is its shard's final model, and whether it stays on the disk.
    votes: bool
    kept: bool
    # The helper's loss history that it was trained from.
    history: str | None


class AuditEntry(TypedDict):
    path: str
    # The predictions after exact retraining.
    retrained: str
    # For an approximate arm: the models that vote instead of the retrained ones.
    unlearned: list[CheckpointEntry]


class EnsembleEntry(TypedDict):
    arm: str
    repeat: int
    methods: list[str]
    checkpoints: list[CheckpointEntry]
    selection: str | None
    predictions: str
    # In a rehearsed study. Its `checkpoints` are always those of exact retraining.
    audit: NotRequired[AuditEntry]
    # In a study that is rehearsed in rounds: the ensemble after each of them.
    rounds: NotRequired[list["EnsembleEntry"]]


class SummarySpec(TypedDict):
    ensembles: list[EnsembleEntry]


Spec = (
    FeatureSpec
    | EmbeddingSpec
    | TrainingSpec
    | UnlearningSpec
    | AuditSpec
    | ScoringSpec
    | SelectionSpec
    | EvaluationSpec
    | SummarySpec
    | ServingSpec
)


def model_spec_in(training: Spec) -> ModelSpec:
    """Copy the fields that all jobs of one model have in common."""
    return cast(ModelSpec, {k: v for k, v in training.items() if k in ModelSpec.__annotations__})


def all_checkpoints(entry: EnsembleEntry) -> list[CheckpointEntry]:
    """List an approximate arm's unlearned models, if any, and then the exactly trained ones.

    Where there are both, the exact models get the role `retrained`.
    """
    unlearned = entry["audit"]["unlearned"] if "audit" in entry else []
    exact = [one.copy() for one in entry["checkpoints"]]
    for one in exact:
        if unlearned and one["role"] == "model":
            one["role"] = "retrained"
    return [*unlearned, *exact]


def with_rounds(entries: list[EnsembleEntry]) -> list[EnsembleEntry]:
    """List the ensembles, and then each of them after every round of a rehearsal."""
    return [*entries, *(later for entry in entries for later in entry.get("rounds", []))]


def voters_in(checkpoints: list[CheckpointEntry]) -> list[list[str]]:
    """For each candidate of the grid, list the checkpoint that votes for each shard."""
    return [
        [one["path"] for one in checkpoints if one["votes"] and one["candidate"] == candidate]
        for candidate in range(checkpoints[-1]["candidate"] + 1)
    ]
