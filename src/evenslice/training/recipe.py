"""Everything, besides its rows and its parent checkpoint, that decides a checkpoint's bytes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Layout:
    """One record's input: an `image` (height, width, channels), a `table` row or `features`."""

    kind: str
    shape: list[int]
    # A table row holds this many numbers, and then the hashes of its categories.
    numbers: int = 0


@dataclass(frozen=True)
class Architecture:
    name: str
    hidden: list[int] = field(default_factory=list)
    dropout: float = 0.0
    frozen: bool = False
    buckets: int = 1024


@dataclass(frozen=True)
class Optimization:
    batch_size: int = 128
    learning_rate: float = 6e-4
    weight_decay: float = 0.0
    optimizer: str = "adam"
    schedule: str = "constant"


@dataclass(frozen=True)
class Setup:
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    cuda_graphs: bool = False


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    classes: list[str]
    architecture: Architecture
    optimization: Optimization
    setup: Setup
    methods: list[tuple[str, dict[str, Any]]]
    steps: int
    # Derived from (seed, repeat, shard, slice); each random stream adds its purpose.
    seed: int
    # No stage follows, so the checkpoint needs nothing but the model.
    final: bool

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Recipe":
        nested = {
            "layout": Layout(**values["layout"]),
            "architecture": Architecture(**values["architecture"]),
            "optimization": Optimization(**values["optimization"]),
            "setup": Setup(**values["setup"]),
        }
        return cls(**{**values, **nested})
