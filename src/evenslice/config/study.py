"""The settings of a study: arms compared on one dataset."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from evenslice.config import sweeps
from evenslice.config.arm import (
    BY_LIKELIHOOD,
    RESNETS,
    Arm,
    Likelihood,
    Model,
    Origin,
    Training,
    check_method_settings,
    parse_methods,
)
from evenslice.config.base import Given, Section, Text, WrongKey
from evenslice.config.code import is_reference
from evenslice.config.dataset import Dataset
from evenslice.config.methods import Methods, describe, reads_groups, with_defaults
from evenslice.config.signatures import check_own_settings
from evenslice.config.tree_params import MODEL_KEYS, OPEN, check_params, check_together
from evenslice.errors import EvensliceError, suggestion

# Where an `mlp` reads text, these replace its defaults. They were chosen on validation records.
NGRAM_HEAD = {"hidden": [128], "dropout": 0.5}
EMBEDDING_HEAD = {"hidden": [512], "dropout": 0.5}
TEXT_TRAINING = {"epochs": 20, "learning_rate": 1e-3, "schedule": "linear"}

# A record's variance needs three repeats, besides the one that is tested.
FEWEST_REPEATS_BY_RECORD = 4
ALL = "all"


class Rehearsal(Section):
    requests: int | float | str
    """How many subjects ask, in each round. Or a share below 1, `all`, or a file of their ids."""
    rounds: int | None = Field(None, ge=1, le=1_000, exclude_if=lambda rounds: rounds is None)
    """Retrain after each of this many rounds of requests, and write `series.parquet`."""
    by: Literal["random", "likelihood"] = "random"
    """How they are drawn."""
    among: Text | None = None
    """Draw only from `minority`, `majority`, `class=<label>` or `<group>=<value>`."""
    by_record: bool = Field(False, exclude_if=lambda by_record: not by_record)
    """Delete the same records in every repeat, and [test each of them](audit.md#by-record)."""

    @field_validator("requests", mode="before")
    @classmethod
    def _known_form(cls, given: object) -> object:
        if isinstance(given, str) and given.isdecimal():
            given = int(given)
        if isinstance(given, float) and given.is_integer():
            given = int(given)
        is_count = type(given) is int and given >= 1
        is_share = isinstance(given, float) and 0 < given < 1
        if not (is_count or is_share or (isinstance(given, str) and given)):
            raise ValueError(
                "give a whole number from 1, a share between 0 and 1, all, or a file of ids."
            )
        return given

    @model_validator(mode="after")
    def _check_requests(self) -> Self:
        if self.rounds and not isinstance(self.requests, int):
            raise WrongKey("requests", "with rounds, give the number of subjects in each.")
        if self.requests == ALL and not self.among:
            raise WrongKey("requests", "all would leave no record. Add among, as in class=3.")
        return self

    @property
    def file(self) -> str | None:
        """The file that lists who asks, if `requests` names one."""
        return self.requests if isinstance(self.requests, str) and self.requests != ALL else None

    def count(self, can_ask: int) -> int:
        """Return how many subjects ask in all, given how many of them can."""
        if isinstance(self.requests, str):
            return can_ask
        if isinstance(self.requests, float):
            return max(round(self.requests * can_ask), 1)
        return self.after_round(self.rounds or 1)

    def after_round(self, number: int) -> int:
        assert isinstance(self.requests, int)
        return number * self.requests


class LongTail(Section):
    long_tail: float = Field(gt=1)
    """Cut the classes exponentially, until the largest is this many times the smallest."""


Ratios = list[Annotated[float, Field(gt=1)]]


@dataclass(frozen=True)
class Candidate:
    """One point of an arm's grid."""

    training: Training
    methods: Methods
    choices: dict[str, object]
    model: Model


class Study(Section):
    dataset: Text
    """One of `datasets`."""
    arms: dict[Text, Arm] = Field(min_length=1)
    """The arms, by name."""
    imbalance: Ratios | LongTail = []
    """Cut one class to each of these ratios, or all to a `long_tail`. They rotate by repeat."""
    class_size: int | None = Field(None, ge=1)
    """First cut every class to this. With `imbalance`, the default is about the smallest class."""
    minority_size: int | None = Field(None, ge=1)
    """Or give the size of the first cut class, or of a long tail's last. The others' follow."""
    model: Model = Model()
    """The model of every arm."""
    training: Training = Training()
    """The training settings of every arm. A built-in dataset may change the defaults."""
    repeats: int = Field(1, ge=1, le=1_000)
    """How often to train each arm, with fresh placements and initial weights."""
    likelihood: Likelihood | None = None
    """Who is likely to ask for deletion. `deletion_cost` weighs requests by it."""
    rehearsal: Rehearsal | None = None
    """Also train as if these requests had come, as the study `<name>-rehearsed`."""
    keep: Literal["all", "final"] = "all"
    """`final` drops the checkpoints that only forgetting needs, so a deletion retrains a shard."""
    show_examples: bool | None = None
    """Show records from TAB's small cluster in the report. The default: only of built-in data."""
    sweep: dict[str, list[Any]] = {}
    """Makes one study for each combination of these values of the other keys."""
    swept_from: Origin | None = None
    rehearses: str | None = None
    trains_on_test: bool = False

    @field_validator("arms", mode="before")
    @classmethod
    def _expand_sweeps(cls, arms: Any) -> Any:
        return sweeps.expand(arms)

    @field_validator("imbalance", mode="before")
    @classmethod
    def _one_form(cls, given: Any) -> Any:
        """Choose the form first. Otherwise pydantic would report a mistake against both forms."""
        form = LongTail if isinstance(given, dict | LongTail) else Ratios
        return TypeAdapter(form).validate_python(given)

    @property
    def rounds(self) -> int:
        """The number of rehearsed rounds. `<name>-rehearsed` has none: it is just the last one."""
        return (self.rehearsal.rounds or 0) if self.rehearsal and not self.rehearses else 0

    @model_validator(mode="after")
    def _check_synthesis(self) -> Self:
        if self.minority_size and (self.class_size or not self.imbalance):
            raise WrongKey("minority_size", "needs imbalance, and replaces class_size.")
        if self.rehearsal and self.rehearsal.by == "likelihood" and not self.likelihood:
            raise WrongKey("rehearsal.by", "needs the study's likelihood.")
        if self.is_by_record and self.repeats < FEWEST_REPEATS_BY_RECORD:
            raise WrongKey(
                "repeats",
                f"by_record learns from the other repeats, and needs at least "
                f"{FEWEST_REPEATS_BY_RECORD}. Try 16.",
            )
        return self

    @property
    def is_by_record(self) -> bool:
        return bool(self.rehearsal and self.rehearsal.by_record)

    def model_of(self, arm: Arm, dataset: Dataset) -> Model:
        """Merge the model's settings: the dataset's defaults, then the study's, then the arm's."""
        values: Given = {"name": "mlp" if dataset.is_table else "cnn"}
        values = dataset.builtin.model if dataset.builtin else values
        for layer in (self.model, arm.model):
            renamed = layer.name not in {None, values["name"]}
            given = {key: value for key, value in layer.given().items() if value is not None}
            inherited = {} if renamed else values
            if renamed and layer.name == "tally" and values.get("frozen"):
                inherited = {"backbone": values["name"], "weights": values.get("weights")}
            if values.get("encoder"):
                inherited = inherited | {"encoder": values["encoder"]}
            values = inherited | given
            if "params" in inherited:
                values["params"] = inherited["params"] | layer.params
        if values.get("backbone"):
            values = values | {"frozen": True}
        if values["name"] == "mlp" and (dataset.has_text or values.get("encoder")):
            values = (EMBEDDING_HEAD if values.get("encoder") else NGRAM_HEAD) | values
        return Model.model_construct(**values)

    def training_of(self, arm: Arm, dataset: Dataset) -> Training:
        defaults = dataset.builtin.training if dataset.builtin else {}
        if dataset.has_text or self.model_of(arm, dataset).encoder:
            defaults = TEXT_TRAINING | defaults
        return Training.model_validate(defaults | self.training.given() | arm.training.given())

    def candidates_of(self, arm: Arm, dataset: Dataset) -> list[Candidate]:
        """List the points of the arm's grid. An arm without a grid has one."""
        candidates, model = [], self.model_of(arm, dataset)
        for choices in sweeps.combinations(arm.grid):
            training = self.training_of(arm, dataset).model_dump()
            methods = with_defaults(parse_methods(arm.methods))
            params = {}
            for key, value in choices.items():
                method, _, setting = key.rpartition(".")
                if method in methods:
                    methods[method] |= check_method_settings(method, {setting: value})
                elif _is_for_trees(key, model):
                    params[key] = value
                elif key in training:
                    training[key] = value
                elif method and method in {arm.unlearning_method[0], "unlearning"}:
                    example = f"{{{arm.unlearning_method[0]}: {{{setting}: ...}}}}"
                    raise ValueError(
                        f'cannot search "{key}": a grid chooses by accuracy, which favours '
                        f"forgetting nothing. Make an arm for each value with sweep: "
                        f"{{unlearning: [{example}, ...]}}."
                    )
                else:
                    own = [f"{name}.{setting}" for name in methods for setting in methods[name]]
                    raise ValueError(f'cannot search "{key}". {suggestion(key, [*training, *own])}')
            tuned = model.with_params(check_params(params)) if params else model
            candidates.append(Candidate(Training.model_validate(training), methods, choices, tuned))
        return candidates

    def check_arm(self, arm: Arm, dataset: Dataset) -> None:
        """Refuse what cannot work on this dataset."""
        try:
            candidates = self.candidates_of(arm, dataset)
        except ValidationError as error:
            detail = error.errors()[0]
            raise WrongKey(f"grid.{detail['loc'][0]}", f"{detail['msg']}.") from None
        except WrongKey as error:
            raise WrongKey(f"grid.{error.key}", str(error)) from None
        except ValueError as error:
            raise WrongKey("grid", str(error)) from None
        if not candidates:
            raise WrongKey("grid", "give each key at least one value.")
        model = self.model_of(arm, dataset)
        if dataset.is_table and (model.name in {"cnn", *RESNETS} or model.pretrained):
            raise WrongKey(
                "model",
                f"{model.pretrained or model.name} is for images. Use trees, tally or mlp.",
            )
        if model.encoder and not dataset.is_table:
            raise WrongKey("model.encoder", "is for a table's columns of text, and not for images.")
        if (model.frozen or model.weights) and not model.pretrained:
            raise WrongKey("model", "frozen and weights need a timm/<name> backbone.")
        _check_learner(arm, model, dataset, candidates[0].methods)
        for candidate in candidates:
            try:
                check_together(candidate.model.params, [one.model.params for one in candidates])
            except WrongKey as error:
                where = "model.params" if error.key in model.params else "grid"
                raise WrongKey(f"{where}.{error.key}", str(error)) from None
        if arm.is_approximate and not self.rehearsal:
            raise WrongKey(
                "unlearning",
                "applies only to a rehearsal, since a real deletion is always exact. "
                "Add rehearsal: {requests: 100} to the study.",
            )
        if arm.is_approximate and self.rounds:
            raise WrongKey(
                "unlearning", "approximate unlearning is rehearsed in one batch. Remove rounds."
            )
        _check_own_code(arm, candidates[0].methods)
        for name in candidates[0].methods:
            if describe(name).needs_pixels and (dataset.is_table or model.frozen):
                raise WrongKey("methods", f"{name} needs images, and a model that is not frozen.")
            if name == "masktune" and model.name == "mlp":
                raise WrongKey("methods", "masktune needs a convolutional model.")
        for name, settings in (method for c in candidates for method in c.methods.items()):
            if reads_groups({name: settings}) and not dataset.group_columns:
                raise WrongKey("methods", f"{name} needs the dataset to name its groups.")
        if arm.unlearning_method[1].get("by_group") and not dataset.group_columns:
            raise WrongKey("unlearning", "by_group needs the dataset to name its groups.")
        if arm.placement in BY_LIKELIHOOD and not (arm.likelihood or self.likelihood):
            raise WrongKey(
                "placement",
                f"{arm.placement} needs a likelihood. Add likelihood: {{column: <name>}} or "
                "likelihood: {shift: {minority: 1}} to the study.",
            )
        if arm.placement == "by-date" and not dataset.has_columns:
            raise WrongKey("placement", "by-date needs a table with a date column.")


def _is_for_trees(key: str, model: Model) -> bool:
    """Whether this key of a grid means one of LightGBM's settings."""
    is_for_something_else = "." in key or (key in Training.model_fields and key not in OPEN)
    return model.learner == "trees" and not is_for_something_else


def _check_own_code(arm: Arm, methods: Methods) -> None:
    used = [("methods", name, list(settings)) for name, settings in methods.items()]
    used.append(("unlearning", arm.unlearning_method[0], list(arm.unlearning_method[1])))
    for key, name, settings in used:
        if is_reference(name):
            try:
                check_own_settings(name, settings)
            except EvensliceError as error:
                raise WrongKey(key, str(error)) from None


def _check_learner(arm: Arm, model: Model, dataset: Dataset, methods: Methods) -> None:
    info = model.info
    if not dataset.is_table and not info.takes_images:
        raise WrongKey("model", f"{model.name} is for tables. For images, use tally or cnn.")
    for name in methods:
        if info.methods is not None and name not in info.methods:
            raise WrongKey("methods", f"{name} does not work with {model.name}: {info.why_not}.")
    for key, learner in [
        ("backbone", "tally"),
        *((k, "trees") for k in (*MODEL_KEYS, "params")),
    ]:
        if getattr(model, key) and model.learner != learner:
            raise WrongKey(f"model.{key}", f"applies only to {learner}.")
    searched = {k for k in arm.grid if k in Training.model_fields and not _is_for_trees(k, model)}
    if searched and not info.resumes:
        raise WrongKey("grid", f"{min(searched)} is for neural models, not for {model.name}.")
    if arm.is_approximate and not info.resumes:
        raise WrongKey("unlearning", f"is for neural models. {model.name} always forgets exactly.")
    if "protect_groups" in arm.model_fields_set and arm.strategy != "even" and not info.balances:
        raise WrongKey("protect_groups", "applies only with strategy: even, or model: tally.")
