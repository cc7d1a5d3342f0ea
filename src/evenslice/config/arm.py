"""The settings of an arm: one way to train on a study's data."""

import re
from typing import Any, Literal, Self, TypedDict, cast

from pydantic import Field, JsonValue, field_validator, model_validator

from evenslice.config.base import Given, Section, Text, WrongKey, check_name
from evenslice.config.code import is_reference
from evenslice.config.learners import LEARNERS, NEURAL, LearnerInfo
from evenslice.config.methods import METHODS, Methods, MethodSettings, describe
from evenslice.config.tree_params import MODEL_KEYS, Params, Value, check_params
from evenslice.config.unlearning import EXACT, UNLEARNING
from evenslice.errors import listing, suggestion

PLACEMENTS = ("random", "fewer-shards", "later-slices", "threshold", "by-date")
BY_LIKELIHOOD = ("fewer-shards", "later-slices", "threshold")
AGGREGATIONS = ("softmax", "vote", "logits")
RESNETS = ("resnet18", "resnet18-cifar")
# For each network: the default widths of its hidden layers, and its default dropout.
_HEADS: dict[str, tuple[list[int], float]] = {
    "resnet18": ([256, 128], 0.2),
    "resnet18-cifar": ([], 0.0),
    "cnn": ([128], 0.0),
    "mlp": ([128, 64], 0.1),
}


def _is_absent(value: Any) -> bool:
    """Whether to leave a setting out of dumps, so that adding it to the code changed no key."""
    return not value


class NetworkSettings(TypedDict):
    name: str
    hidden: list[int]
    dropout: float
    frozen: bool
    buckets: int


def _not_a_timm_name(name: str) -> str:
    """Word the error for a name from Hugging Face, such as facebook/dinov2-small."""
    import timm

    words = re.findall("[a-z0-9]+", name.rpartition("/")[2].lower())
    alike = [
        known
        for known in timm.list_pretrained()
        if all(word in known.replace("_", "") for word in words)
    ]
    nearest = listing((f"timm/{known}" for known in sorted(alike, key=len)), 3)
    return (
        f'there is no model "{name}". A pretrained image model goes by its name in timm, as in '
        + (f"{nearest}." if alike else '"timm/resnet18.a1_in1k"; timm.list_pretrained() has all.')
        + " A model of text goes under encoder."
    )


class Model(Section):
    name: str | None = None
    """`trees`, `tally`, `mlp`, `cnn`, `resnet18[-cifar]`, `timm/<name>` or `module:function`."""
    hidden: list[int] | None = Field(None, max_length=16)
    """Widths of the hidden dense layers: `resnet18` [256, 128], `cnn` [128], `mlp` [128, 64]."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """Dropout after each of them: 0.2, 0 and 0.1 for those models."""
    frozen: bool = False
    """Train only a head on a timm backbone's cached features."""
    weights: str | None = None
    """A local file of a timm backbone's weights, instead of a download."""
    buckets: int = Field(1024, ge=16, le=65_536)
    """How many inputs a table's categories are hashed into. A text gets four times as many."""
    encoder: str | Literal[False] | None = Field(None, exclude_if=lambda value: value is None)
    """A frozen sentence encoder for [text](text.md), as a name on Hugging Face or a folder."""

    backbone: str | None = Field(None, pattern="^timm/")
    """For `tally`: a frozen `timm/<name>` to take features from. The default is the study's."""
    rounds: int | None = Field(None, ge=1, le=100_000)
    """For `trees`: the rounds of boosting, 100 unless set."""
    leaves: int | None = Field(None, ge=2, le=65_536)
    """For `trees`: the most leaves of a tree, 31 unless set."""
    shrinkage: float | None = Field(None, gt=0, le=1)
    """For `trees`: the weight of each tree, 0.1 unless set."""
    params: Params = Field({}, exclude_if=_is_absent)
    """For `trees`: LightGBM's own settings, by any of their names. See [methods](methods.md)."""

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="before")
    @classmethod
    def _check_params(cls, given: Any) -> Any:
        """Move `rounds`, `leaves` and `shrinkage` out of `params`, so that each has one place."""
        if not isinstance(given, dict) or not isinstance(given.get("params"), dict):
            return given
        own = {key: given[key] for key in MODEL_KEYS if given.get(key) is not None}
        checked = check_params(own)
        try:
            params = check_params(checked | given["params"])
        except WrongKey as error:
            raise WrongKey(f"params.{error.key}", str(error)) from None
        if set_twice := own.keys() & given["params"].keys():
            raise WrongKey(f"params.{min(set_twice)}", "is set beside params too. Keep one.")
        return given | _split_model_keys_from_params(params)

    @field_validator("name")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is None or name.startswith("timm/"):
            return name
        if "/" in name and not is_reference(name):
            raise ValueError(_not_a_timm_name(name))
        return check_name(name, [*_HEADS, *LEARNERS.keys() - {NEURAL}, "timm/<name>"], "model")

    @field_validator("encoder", mode="before")
    @classmethod
    def _is_a_name_or_false(cls, encoder: Any) -> Any:
        is_name = isinstance(encoder, str) and encoder != ""
        if not (is_name or encoder is None or encoder is False):
            raise ValueError("give a name on Hugging Face, a folder, or false for none.")
        return encoder

    @field_validator("hidden")
    @classmethod
    def _sane_widths(cls, widths: list[int] | None) -> list[int] | None:
        if not all(1 <= width <= 16_384 for width in widths or []):
            raise ValueError("each width must be from 1 to 16,384.")
        return widths

    @property
    def pretrained(self) -> str | None:
        """The name of its timm backbone, if it has one."""
        return self.name if str(self.name).startswith("timm/") else self.backbone

    @property
    def has_cached_features(self) -> bool:
        return bool(self.frozen or self.encoder)

    @property
    def learner(self) -> str:
        return str(self.name) if self.name in LEARNERS else NEURAL

    @property
    def info(self) -> LearnerInfo:
        return LEARNERS[self.learner]

    @property
    def is_convolutional(self) -> bool:
        return self.name in {"cnn", *RESNETS} or bool(self.pretrained and not self.frozen)

    def with_params(self, params: Params) -> Self:
        return self.model_copy(update=_split_model_keys_from_params(self.params | params))

    def architecture(self) -> NetworkSettings:
        hidden, dropout = _HEADS.get(str(self.name), ([], 0.0))
        return {
            "name": str(self.name),
            "hidden": hidden if self.hidden is None else self.hidden,
            "dropout": dropout if self.dropout is None else self.dropout,
            "frozen": self.frozen,
            "buckets": self.buckets,
        }


def _split_model_keys_from_params(params: Params) -> dict[str, Value | Params]:
    rest = {name: value for name, value in params.items() if name not in MODEL_KEYS}
    return {key: params[key] for key in MODEL_KEYS if key in params} | {"params": rest}


class Training(Section):
    epochs: float = Field(5.0, gt=0, le=10_000)
    """The training budget, in passes over the data."""
    batch_size: int = Field(128, ge=2, le=65_536)
    """Samples in a step."""
    learning_rate: float = Field(6e-4, gt=0)
    """The optimizer's step size."""
    weight_decay: float = Field(0.0, ge=0)
    """Decoupled with `adam`, an L2 penalty with `sgd`."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """`sgd` has momentum 0.9."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """`linear` and `cosine` take the learning rate to zero within each stage."""


class Undersample(Section):
    like_shards: int | None = Field(None, ge=1)
    """Keep N / sqrt(this) records, so a deletion costs what it does with this many shards."""
    fraction: float | None = Field(None, gt=0, le=1)
    """Or keep this share of the records."""
    per_class: int | None = Field(None, ge=1, exclude_if=_is_absent)
    """Or keep this many of each class, or all of a smaller one, however large the data grows."""

    @model_validator(mode="after")
    def _one_of_three(self) -> Self:
        if [self.like_shards, self.fraction, self.per_class].count(None) != 2:
            raise ValueError("give exactly one of like_shards, fraction and per_class.")
        return self

    @property
    def kept_fraction(self) -> float:
        return self.fraction or (self.like_shards or 1) ** -0.5


class Likelihood(Section):
    column: Text | None = None
    """A column of numbers, zero or more: how likely each subject is to ask for deletion."""
    shift: dict[Text, float] = {}
    """Or simulate it, moving `minority`, `class=<label>` or `<group>=<value>` by deviations."""

    @model_validator(mode="after")
    def _one_of_two(self) -> Self:
        if self.column and self.shift:
            raise ValueError("give either column or shift, not both.")
        return self


class Origin(Section):
    """Where a swept arm or study came from."""

    name: str
    values: Given


class Arm(Section):
    title: Text | None = Field(None, exclude_if=lambda title: title is None)
    """What figures and LaTeX tables call it. The default is its name."""
    shards: int = Field(1, ge=1, le=1_000)
    """Models in the ensemble, each on its own part of the data."""
    slices: int = Field(1, ge=1, le=1_000)
    """Stages of each shard's training, with a checkpoint after each."""
    union: bool = True
    """Whether a stage trains on all slices so far, or on its own alone."""
    methods: list[str | Given] = []
    """Names, or `{name: {setting: value}}`. See [methods](methods.md)."""
    strategy: Literal["sisa", "even"] = "sisa"
    """`even` copies rare records into several shards. See [even](even.md)."""
    cost_budget: float = Field(1.2, ge=1)
    """For `even`: the most that a deletion may cost, as a multiple of SISA's."""
    protect_groups: bool = True
    """For `even` and `tally`: protect rare (class, group) pairs, where the dataset names groups."""
    scale_learning_rate: bool = True
    """For `even`: multiply the learning rate by sqrt(shards), at most 3, on imbalanced data."""
    undersample: Undersample | None = None
    """Thin the largest classes, for a lone shard."""
    placement: str = "random"
    """`random`, `fewer-shards`, `later-slices`, `threshold`, `by-date` or `module:function`."""
    likelihood: Likelihood | None = None
    """Replaces the study's."""
    threshold: float | None = Field(None, gt=0)
    """For `threshold`: a shard's expected requests. The default makes `shards` shards."""
    date: Text | None = None
    """For `by-date`: the date column. The default is the table's only one."""
    period: Literal["day", "week", "month", "quarter", "year"] = "month"
    """For `by-date`: how long a slice is."""
    aggregation: str | None = None
    """`softmax` (summed; the default), `vote`, `logits` (averaged) or `module:function`."""
    unlearning: str | Given = EXACT
    """How a rehearsal deletes: a name, or `{name: {setting: value}}`. See [the audit](audit.md)."""
    model: Model = Model()
    """Overrides the study's, key by key. A new `name` starts afresh."""
    training: Training = Training()
    """Overrides the study's, key by key."""
    grid: dict[str, list[Any]] = {}
    """Values to try on validation data, by `training` key, `params` key or `<method>.<setting>`."""
    sweep: dict[str, list[Any]] = {}
    """Makes one arm for each combination of these values of the other keys."""
    swept_from: Origin | None = None

    @property
    def aggregation_rule(self) -> str:
        return self.aggregation or "softmax"

    @property
    def is_approximate(self) -> bool:
        return self.unlearning != EXACT

    @property
    def unlearning_method(self) -> tuple[str, dict[str, JsonValue]]:
        """The method's name, and all of its settings."""
        return parse_unlearning(self.unlearning)

    @field_validator("unlearning", mode="before")
    @classmethod
    def _known_unlearning(cls, given: Any) -> Any:
        return EXACT if parse_unlearning(given)[0] == EXACT else given

    @field_validator("placement")
    @classmethod
    def _known_placement(cls, name: str) -> str:
        return check_name(name, PLACEMENTS, "placement")

    @field_validator("aggregation")
    @classmethod
    def _known_aggregation(cls, name: str | None) -> str | None:
        return name and check_name(name, AGGREGATIONS, "aggregation rule")

    @field_validator("methods")
    @classmethod
    def _sensible_methods(cls, entries: list[Any]) -> list[Any]:
        purposes: dict[str, str] = {}
        for name in parse_methods(entries):
            purpose = describe(name).purpose or name
            if purposes.setdefault(purpose, name) != name:
                raise ValueError(f"{purposes[purpose]} and {name} both {purpose}. Keep one.")
        return entries

    @model_validator(mode="after")
    def _sensible_layout(self) -> Self:
        if self.undersample and self.shards > 1:
            raise WrongKey("undersample", "is the alternative to sharding. Remove shards.")
        if self.undersample and self.strategy == "even":
            raise WrongKey("undersample", "does not combine with strategy: even. Keep one.")
        if self.placement == "by-date" and self.slices > 1:
            raise WrongKey("slices", "with by-date the calendar makes the slices. Set period.")
        if self.placement == "later-slices" and self.slices == 1:
            raise WrongKey("slices", "later-slices needs at least 2.")
        orders_shards = self.placement in {"fewer-shards", "threshold"}
        if orders_shards and self.shards == 1 and self.threshold is None:
            raise WrongKey("shards", f"{self.placement} needs at least 2.")
        needs = {
            "threshold": ("placement", "threshold"),
            "date": ("placement", "by-date"),
            "period": ("placement", "by-date"),
            "cost_budget": ("strategy", "even"),
            "scale_learning_rate": ("strategy", "even"),
        }
        for key, (other, value) in needs.items():
            if key in self.model_fields_set and getattr(self, other) != value:
                raise WrongKey(key, f"applies only with {other}: {value}.")
        return self


def parse_methods(entries: list[Any]) -> Methods:
    methods: Methods = {}
    for entry in entries:
        for name, settings in ({entry: {}} if isinstance(entry, str) else entry).items():
            if check_name(name, METHODS, "method") in methods:
                raise ValueError(f"{name} is listed twice. Remove one of them.")
            if not isinstance(settings, dict | None):
                raise ValueError(f"write settings as {{{name}: {{setting: value}}}}.")
            methods[name] = check_method_settings(name, settings or {})
    return methods


def check_method_settings(method: str, given: Given) -> MethodSettings:
    checked = {key: check_setting(method, key, value) for key, value in given.items()}
    return cast(MethodSettings, checked)


def parse_unlearning(given: Any) -> tuple[str, dict[str, JsonValue]]:
    entry = {given: {}} if isinstance(given, str) else given
    if not isinstance(entry, dict) or len(entry) != 1:
        raise ValueError("give one name, such as none or fine-tune, or {name: {setting: value}}.")
    ((name, settings),) = entry.items()
    check_name(str(name), UNLEARNING, "way to unlearn")
    if not isinstance(settings, dict | None):
        raise ValueError(f"write settings as {{{name}: {{setting: value}}}}.")
    defaults = {key: setting.default for key, setting in UNLEARNING.get(name, {}).items()}
    return name, defaults | {k: check_setting(name, k, v) for k, v in (settings or {}).items()}


def check_setting(method: str, key: str, value: Any) -> Any:
    if is_reference(method):
        return value
    settings = METHODS[method].settings if method in METHODS else UNLEARNING[method]
    if key not in settings:
        raise ValueError(f'{method} has no setting "{key}". {suggestion(key, settings)}')
    setting, kind = settings[key], type(settings[key].default)
    if kind is bool:
        if not isinstance(value, bool):
            raise ValueError(f"{method}.{key} must be true or false.")
    elif type(value) not in {int, kind} or not setting.low <= value <= setting.high:
        number = "a whole number" if kind is int else "a number"
        raise ValueError(
            f"{method}.{key} must be {number} from {setting.low:g} to {setting.high:g}."
        )
    return kind(value)
