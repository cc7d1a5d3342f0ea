"""Neural networks as a `Learner`. Planning uses it too, so torch loads only to fit or to open."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from evenslice.config.code import is_reference
from evenslice.learners.interface import (
    Deletion,
    Estimate,
    Fitted,
    Learner,
    Materials,
    RecipeOptions,
    Scorer,
    Setup,
    Unlearned,
)
from evenslice.learners.neural.estimates import estimate
from evenslice.learners.neural.recipe import Architecture, Optimization, Recipe, steps_for

if TYPE_CHECKING:
    from evenslice.config.arm import Model, Training


class Neural(Learner[Recipe]):
    numerics, libraries = "NEURAL", ("torch", "scipy")
    heavy_import, scores_with = "torch", ("torch",)

    def recipe(self, options: RecipeOptions) -> Recipe:
        return Recipe(
            layout=options.layout,
            classes=options.classes,
            architecture=Architecture(**options.model.architecture()),
            optimization=Optimization(**options.training.model_dump(exclude={"epochs"})),
            setup=options.setup,
            methods=list(options.methods.items()),
            steps=steps_for(options.samples, options.training.batch_size),
            seed=options.seed,
            final=options.final,
            budget=options.samples if any(map(is_reference, options.methods)) else None,
        )

    def read_recipe(self, stored: Mapping[str, object]) -> Recipe:
        return Recipe.from_dict(stored)

    def estimate(
        self, recipe: Recipe, rows: int, weights_bytes: int = 0, strata: Sequence[int] = ()
    ) -> Estimate:
        return estimate(recipe, rows, weights_bytes)

    def import_libraries(self, recipe: Recipe) -> None:
        import_module("evenslice.learners.neural.fitting")
        import_module("torch._dynamo")  # which torch's optimizers import on first use
        if recipe.architecture.name.startswith("timm/") and not recipe.architecture.frozen:
            import_module("evenslice.learners.neural.networks.pretrained")

    def fit(self, recipe: Recipe, materials: Materials, key: str) -> Fitted:
        from evenslice.learners.neural.fitting import fit

        return fit(recipe, materials, key)

    def open(self, checkpoint: bytes, setup: Setup) -> Scorer:
        from evenslice.learners.neural.fitting import open_scorer

        return open_scorer(checkpoint, setup)

    def unlearn(self, checkpoint: bytes, deletion: Deletion, key: str) -> Unlearned:
        from evenslice.learners.neural.unlearning.applying import unlearn

        return unlearn(checkpoint, deletion, key)

    def monolith_samples(self, model: "Model", training: "Training", rows: int) -> int:
        return steps_for(training.epochs * rows, training.batch_size) * training.batch_size

    def is_for_scoring(self, array: str) -> bool:
        return array.startswith("network/model.")


LEARNER = Neural()
