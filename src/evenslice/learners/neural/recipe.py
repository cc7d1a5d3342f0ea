"""Everything, besides its rows and its parent checkpoint, that decides a checkpoint's bytes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from evenslice.config.methods import MethodSettings
from evenslice.learners import checkpoints
from evenslice.learners.interface import Layout, Setup


@dataclass(frozen=True)
class Architecture:
    name: str
    hidden: list[int] = field(default_factory=list)
    dropout: float = 0.0
    frozen: bool = False
    buckets: int = 1024


def text_width(layout: Layout, buckets: int) -> int:
    """The inputs that one text gives. A text has many more n-grams than a row has categories."""
    return layout.embedding or 4 * buckets


def steps_for(samples: float, batch_size: int) -> int:
    return max(math.ceil(samples / batch_size - 1e-9), 1)


@dataclass(frozen=True)
class Optimization:
    batch_size: int = 128
    learning_rate: float = 6e-4
    weight_decay: float = 0.0
    optimizer: str = "adam"
    schedule: str = "constant"


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    classes: list[str]
    architecture: Architecture
    optimization: Optimization
    setup: Setup
    methods: list[tuple[str, MethodSettings]]
    steps: int
    # Derived from (seed, repeat, shard, slice); each random stream adds its purpose.
    seed: int
    # Whether it is the shard's last stage. Its checkpoint then needs nothing but the model.
    final: bool
    # Only with a method of the user's own: the number of samples to draw. That method's resampling
    # scales the number, so `steps` is only a guess.
    budget: float | None = None

    @property
    def samples(self) -> int:
        return self.steps * self.optimization.batch_size

    @classmethod
    def from_dict(cls, stored: Mapping[str, object]) -> "Recipe":
        return checkpoints.from_dict(
            cls,
            stored,
            layout=Layout,
            architecture=Architecture,
            optimization=Optimization,
            setup=Setup,
        )
