"""The interface that every kind of model meets, and the values that pass through it.

Planning calls `Learner.recipe`, whose result enters the checkpoint's key. A job then calls `fit`,
which returns the checkpoint's bytes, and `open` turns those into a function that scores records.
tests/learners/test_learners.py checks each registered learner.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from evenslice.config.methods import MOST_VALIDATION_ROWS, Methods, MethodSettings, reads_validation
from evenslice.datasets.tables.texts import slots_for
from evenslice.learners.hardware import cpu_has_bf16

if TYPE_CHECKING:
    from pydantic import JsonValue

    from evenslice.config.arm import Model, Training

# From stored inputs to logits, as (records, classes). A record's logits ignore the other records.
Scorer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Explainer:
    """A model's logits in parts: each is its class's baseline plus each feature's contribution."""

    # The numbers of the classes that the model was trained on. It explains no other.
    classes: np.ndarray
    baselines: np.ndarray
    # From stored inputs to contributions, as (records, those classes, features).
    contributions: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Layout:
    """One record's input: an `image` (height, width, channels), a `table` row or `features`."""

    kind: str
    shape: list[int]
    # A table row holds this many numbers, and then the hashes of its categories.
    numbers: int = 0
    # Then come the hashes of this many texts, and then `text_bytes` bytes of each.
    texts: int = 0
    text_bytes: int = 0
    # If those bytes are an encoder's vector and not the text itself: the vector's width.
    embedding: int = 0

    @property
    def columns(self) -> int:
        """How many numbers and categories a table row holds."""
        return self.shape[0] - self.texts * (1 + slots_for(self.text_bytes))


@dataclass(frozen=True)
class Setup:
    """How the hardware is used. All of it can change a model's bits."""

    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    cuda_graphs: bool = False

    @classmethod
    def on_this_cpu(cls, trained: Mapping[str, Any]) -> "Setup":
        """Return the set-up for scoring here with a model that was trained with another one."""
        return cls("cpu", trained["precision"] if cpu_has_bf16() else "fp32", trained["threads"])


@dataclass(frozen=True)
class RecipeOptions:
    """All that the planner knows of one checkpoint. A learner copies what it uses to its recipe."""

    layout: Layout
    classes: list[str]
    model: "Model"
    training: "Training"
    setup: Setup
    methods: Methods
    seed: int
    # The number of rows. For a learner that balances them, also the number of strata, which are the
    # classes or the (class, group) pairs.
    rows: int
    strata: int
    # The budget of a learner that trains in steps: how many rows it may draw.
    samples: float
    # Whether this is the shard's last checkpoint, which nothing resumes from.
    final: bool


class Recipe(Protocol):
    """A dataclass of all that decides a checkpoint's bytes, besides its rows and its parents."""

    @property
    def layout(self) -> Layout: ...
    @property
    def classes(self) -> list[str]: ...
    @property
    def setup(self) -> Setup: ...
    @property
    def methods(self) -> list[tuple[str, MethodSettings]]: ...


@dataclass
class Rows:
    """Some records, in the order of their ids."""

    # Each row's class, as a position in the recipe's classes.
    labels: np.ndarray
    # Hashes. The groups are all zero unless the learner or one of its methods reads them.
    ids: np.ndarray
    subjects: np.ndarray
    groups: np.ndarray
    # Reads the inputs at these ascending positions among the rows.
    load: Callable[[np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return len(self.labels)

    def inputs(self) -> np.ndarray:
        return self.load(np.arange(len(self)))

    def lowest_hashed(self, count: int) -> np.ndarray:
        return lowest_hashed(self.ids, count)


def lowest_hashed(hashes: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the lowest hashes: a sample that no other row's deletion changes."""
    if count >= len(hashes):
        return np.arange(len(hashes))
    return np.flatnonzero(hashes < np.partition(hashes, count)[count])


@dataclass
class LossHistory:
    """Each row's loss at some steps of training, and whether the model then got it wrong."""

    # Both have the shape (rows, snapshots).
    losses: np.ndarray
    wrong: np.ndarray
    # The step after which each snapshot was taken.
    steps: list[int]


@dataclass
class HeadStart:
    """An earlier model that a fit can continue from, because it holds only current rows.

    After a deletion, it is what `Learner.without` left of the old model.
    """

    checkpoint: bytes
    # The positions of the rows that it lacks.
    missing: np.ndarray


@dataclass
class Materials:
    """All that a fit may read besides its recipe."""

    rows: Rows
    # The files of the shard's previous checkpoint, of a helper model and of pretrained weights.
    previous: str | None = None
    helper: str | None = None
    weights: str | None = None
    # The helper's history, for a method that reads that and not the helper itself.
    history: LossHistory | None = None
    # Whether to record a loss history, and whether at the ends of epochs or at doubling steps.
    wants_history: bool = False
    at_epoch_ends: bool = False
    # For a learner that asks for them with `validation_rows`, or a method that does.
    validation: Rows | None = None
    # Using it may save time, but must not change the bytes.
    head_start: HeadStart | None = None
    # Only a portable learner uses these threads. Other learners' bytes depend on the number, so
    # they take it from the recipe.
    threads: int = 1


@dataclass
class Update:
    """What a learner that subtracts records reports on a fit."""

    # The rows that this fit processed, and the seconds that any fit takes, even with no row
    # changed.
    samples: int
    fixed_seconds: float


@dataclass
class Fitted:
    checkpoint: bytes
    hardware: str
    history: LossHistory | None = None
    update: Update | None = None
    # From a learner that trains in steps: the loss of each step's batch.
    losses: np.ndarray | None = None
    # The steps and the samples, where the plan could only guess them.
    work: tuple[int, int] | None = None


@dataclass
class Deletion:
    """A rehearsed deletion that is to be carried out approximately, by this method."""

    method: str
    settings: "dict[str, JsonValue]"
    forgotten: Rows
    kept: Rows
    validation: Rows | None = None


@dataclass
class Unlearned:
    checkpoint: bytes
    hardware: str
    # The work that it took, in the unit of `Estimate.samples`.
    samples: int


@dataclass(frozen=True)
class Estimate:
    steps: int
    # The unit of deletion cost: how many rows are processed, each as often as it is drawn.
    samples: int
    # These three are rough. They serve the progress bar and a cluster's scheduler.
    seconds: float
    memory_mb: int
    disk_bytes: int
    # Only for a learner that subtracts records: the time that each of them takes.
    update_seconds_a_row: float | None = None


R = TypeVar("R", bound=Recipe)


class Learner(ABC, Generic[R]):
    # The name of its version number in store/numerics.py, and the libraries that its bytes depend
    # on.
    numerics: str
    libraries: tuple[str, ...]
    # Whether equal inputs give equal bytes on any processor, and with any number of threads.
    is_portable: bool = False
    # The slow import that it needs, if any. Only a learner that needs torch can use a GPU.
    heavy_import: str | None = None
    # What a served model of its kind needs installed, besides what all do.
    scores_with: tuple[str, ...] = ()

    @abstractmethod
    def recipe(self, options: RecipeOptions) -> R: ...

    @abstractmethod
    def read_recipe(self, stored: Mapping[str, object]) -> R:
        """Rebuild a recipe from what `dataclasses.asdict` made of it."""

    @abstractmethod
    def estimate(
        self, recipe: R, rows: int, weights_bytes: int = 0, strata: Sequence[int] = ()
    ) -> Estimate:
        """Estimate a fit. `strata` has each stratum's size, for a learner that balances them."""

    def import_libraries(self, recipe: R) -> None:
        """Import what `fit` would, so that its seconds in the report are those of training."""
        if self.heavy_import:
            with suppress(OSError):  # a missing system library, which `fit` explains
                import_module(self.heavy_import)

    @abstractmethod
    def fit(self, recipe: R, materials: Materials, key: str) -> Fitted:
        """Train one checkpoint, and store `key` in it. Equal arguments must give equal bytes."""

    @abstractmethod
    def open(self, checkpoint: bytes, setup: Setup) -> Scorer: ...

    def explainer(self, checkpoint: bytes, setup: Setup) -> Explainer | None:
        """Return None unless the learner's logits can be split into the features' contributions."""
        return None

    def monolith_samples(self, model: "Model", training: "Training", rows: int) -> int:
        """The work of one plain model on all the rows, which deletion costs are a fraction of."""
        return rows

    def validation_rows(self, classes: int) -> int:
        """How many of each class's validation records a fit reads. The model then holds them."""
        return 0

    def validation_rows_with(self, methods: Methods, classes: int) -> int:
        return MOST_VALIDATION_ROWS if reads_validation(methods) else self.validation_rows(classes)

    def without(self, checkpoint: bytes, departed: Rows) -> bytes:
        """Subtract departed rows from a model, as a head start for the next fit.

        Only a learner whose fits report an `Update` can do this.
        """
        raise NotImplementedError

    def unlearn(self, checkpoint: bytes, deletion: Deletion, key: str) -> Unlearned:
        """Unlearn approximately, and deterministically. Only a learner that trains in steps can."""
        raise NotImplementedError

    def is_for_scoring(self, array: str) -> bool:
        """Whether `open` needs the array of this name. A served model holds no other arrays."""
        return True
