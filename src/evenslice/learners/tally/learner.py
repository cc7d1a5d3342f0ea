"""The tally as a `Learner`. Its checkpoint holds the sums, and the head solved from them."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from evenslice.config.methods import MethodSettings
from evenslice.learners import checkpoints
from evenslice.learners.hardware import cpu_with_kernels
from evenslice.learners.interface import (
    Estimate,
    Fitted,
    Layout,
    Learner,
    Materials,
    RecipeOptions,
    Rows,
    Scorer,
    Setup,
    Update,
)
from evenslice.learners.tally.choosing import fit_head, validation_rows_a_class
from evenslice.learners.tally.estimates import estimate
from evenslice.learners.tally.feature_map import FeatureMap, chunks
from evenslice.learners.tally.head import Head
from evenslice.learners.tally.sums import (
    PREFIX,
    Stratum,
    Sums,
    bands_for,
    check_limits,
    rows_by_stratum,
)

# Rows are read in batches of about this many values.
VALUES_AT_ONCE = 2**24
# Before it has run, the width of a frozen backbone's features is a guess.
GUESSED_WIDTH = 1_024


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    classes: list[str]
    setup: Setup
    seed: int
    on_backbone: bool
    methods: list[tuple[str, MethodSettings]] = field(default_factory=list)

    def unfitted_map(self) -> FeatureMap:
        layout = self.layout
        if self.on_backbone and layout.kind == "image":
            layout = Layout("features", [GUESSED_WIDTH])
        return FeatureMap.unfitted(**asdict(layout), seed=self.seed)


class Tally(Learner[Recipe]):
    numerics, libraries = "TALLY", ()
    is_portable = True

    def recipe(self, options: RecipeOptions) -> Recipe:
        recipe = Recipe(
            options.layout, options.classes, options.setup, options.seed, options.model.frozen
        )
        recipe.unfitted_map()  # raises if the input is too wide
        check_limits(options.rows, options.strata)
        return recipe

    def read_recipe(self, stored: Mapping[str, object]) -> Recipe:
        return checkpoints.from_dict(Recipe, stored, layout=Layout, setup=Setup)

    def validation_rows(self, classes: int) -> int:
        return validation_rows_a_class(classes)

    def estimate(
        self, recipe: Recipe, rows: int, weights_bytes: int = 0, strata: Sequence[int] = ()
    ) -> Estimate:
        return estimate(recipe.unfitted_map().width, len(recipe.classes), strata or [rows])

    def fit(self, recipe: Recipe, materials: Materials, key: str) -> Fitted:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(materials.threads):
            return self._fit(recipe, materials, key)

    def _fit(self, recipe: Recipe, materials: Materials, key: str) -> Fitted:
        rows, validation, started = materials.rows, materials.validation, time.perf_counter()
        assert validation is not None
        feature_map = _fitted_map(recipe, rows)
        sums, missing = Sums(feature_map), np.arange(len(rows))
        if start := materials.head_start:
            earlier = Sums.from_arrays(checkpoints.arrays_in(start.checkpoint))
            if earlier.feature_map == feature_map:
                sums, missing = earlier, start.missing
        summing_started = time.perf_counter()
        members = dict(rows_by_stratum(rows.labels, rows.groups))
        sizes = list(map(len, members.values()))
        bands = dict(zip(members, bands_for(sizes, feature_map.width), strict=True))
        moving = _in_other_bands(sums, bands, members, missing)
        for batch in _batches(rows, moving, recipe.layout):
            sums = sums.minus(*batch)
        missing = np.sort(np.concatenate([missing, moving]))
        for batch in _batches(rows, missing, recipe.layout):
            sums = sums.plus(*batch, bands)
        summing_seconds = time.perf_counter() - summing_started
        inputs = validation.inputs()
        head = fit_head(sums, len(recipe.classes), inputs, validation.labels, validation.groups)
        checkpoint = checkpoints.serialize(sums.to_arrays() | head.to_arrays(), recipe, key)
        update = Update(
            len(moving) + len(missing) + len(validation),
            time.perf_counter() - started - summing_seconds,
        )
        return Fitted(checkpoint, cpu_with_kernels(), update=update)

    def without(self, checkpoint: bytes, departed: Rows) -> bytes:
        sums = Sums.from_arrays(checkpoints.arrays_in(checkpoint))
        if len(departed):
            sums = sums.minus(departed.inputs(), departed.labels, departed.groups)
        recipe = self.read_recipe(checkpoints.recipe_in(checkpoint))
        return checkpoints.serialize(sums.to_arrays(), recipe, "")

    def open(self, checkpoint: bytes, setup: Setup) -> Scorer:
        return Head.from_arrays(checkpoints.arrays_in(checkpoint)).logits

    def is_for_scoring(self, array: str) -> bool:
        return not array.startswith(PREFIX)


def _in_other_bands(
    sums: Sums,
    bands: dict[Stratum, int],
    members: dict[Stratum, np.ndarray],
    missing: np.ndarray,
) -> np.ndarray:
    """Find the summed rows whose stratum has changed in size, and so moves to another matrix."""
    moved = [members[name] for name, one in sums.strata.items() if one.band != bands[name]]
    return np.setdiff1d(np.concatenate(moved), missing) if moved else missing[:0]


def _batches(
    rows: Rows, positions: np.ndarray, layout: Layout
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for batch in chunks(len(positions), max(VALUES_AT_ONCE // math.prod(layout.shape), 1)):
        at = positions[batch]
        yield rows.load(at), rows.labels[at], rows.groups[at]


def _fitted_map(recipe: Recipe, rows: Rows) -> FeatureMap:
    unfitted = recipe.unfitted_map()
    sample = rows.lowest_hashed(unfitted.sample_rows)
    return unfitted.fitted(rows.load(sample), rows.subjects[sample]) if len(sample) else unfitted


LEARNER = Tally()
