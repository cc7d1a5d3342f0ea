"""The catalogue of built-in methods. `learners/neural/methods/` holds what they compute."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypedDict, cast

REBALANCE = "rebalance the classes"
RESHAPE = "reshape the loss"
PROTECT = "protect the worst-off group"
# A user's own code gets at most so many of each class's validation records.
MOST_VALIDATION_ROWS = 1_000


@dataclass(frozen=True)
class Setting:
    default: float | bool
    low: float = 0
    high: float = 1e6


@dataclass(frozen=True)
class MethodInfo:
    implementation: str
    settings: dict[str, Setting] = field(default_factory=dict)
    # Two methods with one purpose would correct the same thing twice.
    purpose: str | None = None
    # What it takes from a plain helper model that is trained first.
    helper: Literal["history", "network"] | None = None
    needs_pixels: bool = False
    needs_groups: bool = False
    equalises_classes: bool = False
    networks: int = 1


# Methods apply in this order, however a config lists them.
METHODS = {
    "ros": MethodInfo("imbalance:Oversampling", purpose=REBALANCE, equalises_classes=True),
    "rotation": MethodInfo(
        "rotation:Rotation", {"degrees": Setting(20.0, high=180)}, needs_pixels=True
    ),
    "crop-flip": MethodInfo(
        "crop_flip:CropFlip",
        {"padding": Setting(4, high=256), "flip": Setting(True)},
        needs_pixels=True,
    ),
    "ldam": MethodInfo(
        "imbalance:Ldam", {"margin": Setting(0.5), "scale": Setting(30.0, low=1)}, RESHAPE
    ),
    "logit-adjustment": MethodInfo(
        "imbalance:LogitAdjustment", {"tau": Setting(1.0), "by_group": Setting(False)}, REBALANCE
    ),
    "label-smoothing": MethodInfo("imbalance:LabelSmoothing", {"amount": Setting(0.1, high=1)}),
    "focal": MethodInfo("imbalance:Focal", {"gamma": Setting(1.0)}, RESHAPE),
    "costs": MethodInfo("imbalance:Costs", purpose=REBALANCE),
    "tab": MethodInfo(
        "resampling:Tab",
        {
            "epoch_ends": Setting(False),
            "margin": Setting(1.0, high=10),
            "helper_rate": Setting(1.0, 0.001, 10),
        },
        PROTECT,
        helper="history",
    ),
    "jtt": MethodInfo(
        "resampling:Jtt",
        {"epochs": Setting(1.0, low=0.01), "upweight": Setting(50, low=1, high=1000)},
        PROTECT,
        helper="history",
    ),
    "lff": MethodInfo(
        "lff:Lff",
        {"q": Setting(0.7, low=0.01, high=1), "smoothing": Setting(0.7, high=0.999)},
        PROTECT,
        networks=2,
    ),
    "group-dro": MethodInfo(
        "group_dro:GroupDro", {"step_size": Setting(0.01)}, PROTECT, needs_groups=True
    ),
    "masktune": MethodInfo(
        "masktune:MaskTune",
        {"deviations": Setting(2.0), "epochs": Setting(1.0, low=0.01)},
        PROTECT,
        helper="network",
        needs_pixels=True,
    ),
}


class MethodSettings(TypedDict, total=False):
    """The settings that planning and the trees read. All the others go only to their method."""

    epochs: float
    helper_rate: float
    epoch_ends: bool
    tau: float
    by_group: bool
    # For a user's own method.
    with_validation: bool


Methods = dict[str, MethodSettings]


def describe(name: str) -> MethodInfo:
    """A user's own method needs nothing first. Only training finds out how it resamples."""
    return METHODS.get(name) or MethodInfo(name)


def with_defaults(methods: Methods) -> Methods:
    """Fill in every setting, and put the built-in methods in order before the user's own."""
    names = [name for name in METHODS if name in methods]
    names += [name for name in methods if name not in METHODS]
    return {name: _defaults_of(name) | methods[name] for name in names}


def _defaults_of(name: str) -> MethodSettings:
    settings = describe(name).settings
    return cast(MethodSettings, {key: setting.default for key, setting in settings.items()})


def rebalances(names: Iterable[str]) -> bool:
    return any(describe(name).purpose == REBALANCE for name in names)


def reads_validation(methods: Methods) -> bool:
    return any(settings.get("with_validation") for settings in methods.values())


def reads_groups(methods: Methods) -> bool:
    return any(
        describe(name).needs_groups or settings.get("by_group")
        for name, settings in methods.items()
    )
