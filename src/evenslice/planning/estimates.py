"""Rough disk, time and memory of a job: for the progress bar, and for a cluster's scheduler."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from evenslice.methods.catalog import describe
from evenslice.planning.graph import Job

JOB_SECONDS = 0.15
# Scoring a record takes about this share of the time that training on it does.
SCORING_SHARE = 0.3
# It reads the held-out records in large batches, however small the shard was.
SCORING_MB = 1_000
_BASE_MB = 1_500


@dataclass
class Estimate:
    seconds: float
    memory_mb: int
    disk_bytes: int


def _trunk(recipe: dict[str, Any], weights_bytes: int) -> tuple[int, int, float]:
    """A model's parameters before its head, the head's input width, and CPU seconds a sample."""
    name, (layout, architecture) = recipe["architecture"]["name"], _parts(recipe)
    pixels = math.prod(layout["shape"][:2])
    if architecture["frozen"]:
        return 0, 1_024, 5e-6
    if name == "mlp" and layout["kind"] == "table":
        buckets = architecture["buckets"] * (layout["shape"][0] > layout["numbers"])
        return 0, 2 * layout["numbers"] + buckets, 1.5e-5
    if name == "mlp":
        return 0, math.prod(layout["shape"]), 2e-8 * math.prod(layout["shape"])
    if name == "cnn":
        return (5_300, 512, 4e-8 * pixels) if pixels < 1_400 else (100_000, 2_304, 4e-8 * pixels)
    if name == "resnet18":
        return 4_230_000 if pixels <= 1_024 else 11_180_000, 512, 1.2e-6 * pixels
    parameters = weights_bytes // 4 or 1_000_000  # the size of a user's own model is a guess
    return parameters, 512, 1e-13 * parameters * max(pixels, 100)


def _parts(recipe: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    return recipe["layout"], recipe["architecture"]


def estimate(job: Job, weights_bytes: int = 0) -> Estimate:
    recipe = job.recipe
    layout, architecture = _parts(recipe)
    parameters, width, seconds = _trunk(recipe, weights_bytes)
    widths = [width, *architecture["hidden"], len(recipe["classes"])]
    parameters += sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    networks = max((describe(name).networks for name, _ in recipe["methods"]), default=1)
    if recipe["setup"]["device"] == "cuda":
        seconds = max(seconds / 200, 2e-5)
    moments = 2 if recipe["optimization"]["optimizer"] == "adam" else 1
    row_bytes = math.prod(layout["shape"]) * (1 if layout["kind"] == "image" else 8)
    row_bytes = 8_192 if architecture["frozen"] else row_bytes
    activations = recipe["optimization"]["batch_size"] * row_bytes * 800
    memory = 1.2 * job.rows * (row_bytes + 300) + networks * (40 * parameters + activations)
    return Estimate(
        seconds=JOB_SECONDS + job.samples * seconds * networks,
        memory_mb=_BASE_MB + round(memory / 2**20),
        disk_bytes=4 * parameters * (1 if recipe["final"] else networks * (1 + moments)),
    )
