"""The work, and the rough time, memory and disk, of training one checkpoint of a network."""

import math
from itertools import pairwise

from evenslice.config.methods import describe
from evenslice.learners.interface import Estimate
from evenslice.learners.neural.recipe import Recipe, text_width

# What torch takes before it has any data.
_BASE_MB = 1_500


def _trunk(recipe: Recipe, weights_bytes: int) -> tuple[int, int, float]:
    """A model's parameters before its head, the head's input width, and CPU seconds a sample."""
    layout, architecture, name = recipe.layout, recipe.architecture, recipe.architecture.name
    pixels = math.prod(layout.shape[:2])
    if architecture.frozen:
        return 0, 1_024, 5e-6
    if name == "mlp" and layout.kind == "table":
        buckets = architecture.buckets if layout.columns > layout.numbers else 0
        texts = layout.texts * text_width(layout, architecture.buckets)
        return 0, 2 * layout.numbers + buckets + texts, 1.5e-5 + 4e-8 * texts
    if name == "mlp":
        return 0, math.prod(layout.shape), 2e-8 * math.prod(layout.shape)
    if name == "cnn":
        return (5_300, 512, 4e-8 * pixels) if pixels < 1_400 else (100_000, 2_304, 4e-8 * pixels)
    if name == "resnet18":
        return 4_230_000 if pixels <= 1_024 else 11_180_000, 512, 1.2e-6 * pixels
    if name == "resnet18-cifar":  # its maps have 16 times the pixels
        return 11_170_000, 512, 16 * 1.2e-6 * pixels
    parameters = weights_bytes // 4 or 1_000_000  # the size of a user's own model is a guess
    return parameters, 512, 1e-13 * parameters * max(pixels, 100)


def estimate(recipe: Recipe, rows: int, weights_bytes: int) -> Estimate:
    parameters, width, seconds = _trunk(recipe, weights_bytes)
    widths = [width, *recipe.architecture.hidden, len(recipe.classes)]
    parameters += sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    networks = max((describe(name).networks for name, _ in recipe.methods), default=1)
    if recipe.setup.device == "cuda":
        seconds = max(seconds / 200, 2e-5)
    moments = 2 if recipe.optimization.optimizer == "adam" else 1
    row_bytes = math.prod(recipe.layout.shape) * (1 if recipe.layout.kind == "image" else 8)
    row_bytes = 8_192 if recipe.architecture.frozen else row_bytes
    activations = recipe.optimization.batch_size * row_bytes * 800
    memory = 1.2 * rows * (row_bytes + 300) + networks * (40 * parameters + activations)
    return Estimate(
        steps=recipe.steps,
        samples=recipe.samples,
        seconds=recipe.samples * seconds * networks,
        memory_mb=_BASE_MB + round(memory / 2**20),
        disk_bytes=4 * parameters * (1 if recipe.final else networks * (1 + moments)),
    )
