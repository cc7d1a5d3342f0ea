"""Boosted trees as a `Learner`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, cast

from evenslice.config.methods import MethodSettings
from evenslice.learners import checkpoints
from evenslice.learners.hardware import cpu_with_kernels
from evenslice.learners.interface import (
    Estimate,
    Explainer,
    Fitted,
    Layout,
    Learner,
    Materials,
    RecipeOptions,
    Scorer,
    Setup,
)
from evenslice.learners.trees import scoring
from evenslice.learners.trees.fitting import fit
from evenslice.learners.trees.library import import_lightgbm
from evenslice.learners.trees.settings import Rebalancing, TreeSettings, TunedSettings

if TYPE_CHECKING:
    from evenslice.config.arm import Model, Training

# CPU seconds for one cell of the table and one tree.
_SECONDS = 4e-9
_NGRAMS_A_TEXT = 200


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    classes: list[str]
    setup: Setup
    methods: list[tuple[str, MethodSettings]]
    trees: TreeSettings
    seed: int


class Trees(Learner[Recipe]):
    numerics, libraries, heavy_import = "TREES", ("lightgbm",), "lightgbm"
    is_portable = True
    scores_with = ("lightgbm",)

    def recipe(self, options: RecipeOptions) -> Recipe:
        model = options.model
        given = {"rounds": model.rounds, "leaves": model.leaves, "learning_rate": model.shrinkage}
        trees = TreeSettings(**{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
        if model.params:
            trees = TunedSettings(**asdict(trees), params=model.params)
        methods = list(options.methods.items())
        return Recipe(options.layout, options.classes, options.setup, methods, trees, options.seed)

    def read_recipe(self, stored: Mapping[str, object]) -> Recipe:
        trees = TunedSettings if "params" in cast(dict, stored["trees"]) else TreeSettings
        return checkpoints.from_dict(Recipe, stored, layout=Layout, setup=Setup, trees=trees)

    def estimate(
        self, recipe: Recipe, rows: int, weights_bytes: int = 0, strata: Sequence[int] = ()
    ) -> Estimate:
        classes, layout = len(recipe.classes), recipe.layout
        cells = rows * (layout.columns + layout.texts * (layout.embedding or _NGRAMS_A_TEXT))
        trees = recipe.trees.rounds * (classes if classes > 2 else 1)
        return Estimate(
            steps=recipe.trees.rounds,
            samples=rows * recipe.trees.rounds,
            seconds=trees * (cells * _SECONDS + 3e-4),
            memory_mb=500 + round((40 * cells + 40 * rows * classes) / 2**20),
            disk_bytes=110 * trees * min(recipe.trees.leaves, rows // 10 + 1),
        )

    def fit(self, recipe: Recipe, materials: Materials, key: str) -> Fitted:
        import_lightgbm()  # for its clear error
        rows, methods = materials.rows, dict(recipe.methods)
        adjustment = methods.get("logit-adjustment", {})
        arrays = fit(
            rows.inputs(),
            rows.labels,
            rows.groups,
            rows.subjects,
            numbers=recipe.layout.numbers,
            classes=len(recipe.classes),
            seed=recipe.seed,
            settings=recipe.trees,
            methods=Rebalancing(
                costs="costs" in methods,
                tau=adjustment.get("tau", 0.0),
                by_group=adjustment.get("by_group", False),
            ),
            threads=materials.threads,
            texts=recipe.layout if recipe.layout.texts else None,
        )
        return Fitted(checkpoints.serialize(arrays, recipe, key), cpu_with_kernels())

    def open(self, checkpoint: bytes, setup: Setup) -> Scorer:
        return _scorer(checkpoint, setup).logits

    def explainer(self, checkpoint: bytes, setup: Setup) -> Explainer:
        trees = _scorer(checkpoint, setup)
        return Explainer(trees.present, trees.baselines(), trees.contributions)

    def monolith_samples(self, model: "Model", training: "Training", rows: int) -> int:
        return rows * (model.rounds or TreeSettings.rounds)


def _scorer(checkpoint: bytes, setup: Setup) -> scoring.Scorer:
    layout = Layout(**checkpoints.recipe_in(checkpoint)["layout"])
    texts = layout if layout.texts else None
    return scoring.Scorer(checkpoints.arrays_in(checkpoint), setup.threads, texts)


LEARNER = Trees()
