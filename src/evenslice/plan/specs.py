"""What the plan tells each job. Texts that end in a file's suffix are paths of artifacts."""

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


# By library, and whatever else `BuildContext.versions_of` names.
Versions = dict[str, Any]


class MadeWith(TypedDict):
    setup: StoredSetup
    versions: Versions


class StoredContext(TypedDict):
    """A `BuildContext` whose settings are not validated, which may need the user's code."""

    settings: Given
    # Of its build targets.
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
    # Its name in the build context.
    encoder: str


class ModelSpec(TypedDict):
    learner: str
    setup: StoredSetup
    records: str
    # The records' own file, or that of a frozen backbone's features.
    inputs: str


class TrainingSpec(ModelSpec):
    # The rows: those of this shard and range of slices, in this row group of the assignments.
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


class Judged(TypedDict):
    # For each candidate of the grid and each shard.
    voters: list[list[str]]
    scores: list[list[str]]
    predictions: str


class AuditSpec(ModelSpec):
    # By `before`, `after` and `retrained`.
    ensembles: dict[str, Judged]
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
    # For a learner that subtracts records: the samples of an update besides those records, and
    # the estimated seconds that each of the records takes.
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
    return cast(ModelSpec, {k: v for k, v in training.items() if k in ModelSpec.__annotations__})


def all_checkpoints(entry: EnsembleEntry) -> list[CheckpointEntry]:
    """Beside an approximate arm's own models, its exact ones have the role `retrained`."""
    unlearned = entry["audit"]["unlearned"] if "audit" in entry else []
    exact = [one.copy() for one in entry["checkpoints"]]
    for one in exact:
        if unlearned and one["role"] == "model":
            one["role"] = "retrained"
    return [*unlearned, *exact]


def with_rounds(entries: list[EnsembleEntry]) -> list[EnsembleEntry]:
    return [*entries, *(later for entry in entries for later in entry.get("rounds", []))]


def voters_in(listed: list[CheckpointEntry]) -> list[list[str]]:
    """For each candidate of the grid, the checkpoint that votes for each shard."""
    return [
        [one["path"] for one in listed if one["votes"] and one["candidate"] == candidate]
        for candidate in range(listed[-1]["candidate"] + 1)
    ]
