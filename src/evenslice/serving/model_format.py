"""The one file that holds a served model, so that replacing it is a single rename.

It is a safetensors file. Its arrays are the bytes of other files: a checkpoint for each shard, and
a frozen backbone's weights or a sentence encoder's files if there are any.
"""

import hashlib

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from evenslice.config.base import Given
from evenslice.config.code import is_reference
from evenslice.datasets.records.selection import Learnt
from evenslice.datasets.tables.seen import Seen
from evenslice.learners.checkpoints import ENTRY, description_in, recipe_in
from evenslice.learners.interface import Setup
from evenslice.store import files
from evenslice.store.keys import canonical

MODEL_FILE, REQUIREMENTS_FILE = "model.safetensors", "requirements.txt"
REQUIREMENTS_MARK = "# What evenslice.load needs for this model"
# A version is the beginning of the file's SHA-256.
VERSION_DIGITS = 16
SHARD, BACKBONE, ENCODER = "shard/", "backbone", "encoder/"


class BackboneManifest(BaseModel):
    name: str
    setup: Setup


class Manifest(BaseModel):
    """Describes the model. Nothing in it may depend on its history, a path or a single record."""

    dataset: str
    # The dataset's settings that say how it writes numbers, dates and missing values, and a table's
    # id column.
    notation: Given
    records: Learnt
    seen_values: Seen
    learner: str
    setup: Setup
    aggregation: str
    backbone: BackboneManifest | None
    # The source of the user's own code, by file name.
    own_code: dict[str, str]
    # The calibration's factors and offsets.
    calibration: tuple[list[float], list[float]]
    # In a binary task: the rarer class's index, and the least probability at which it is predicted.
    positive: int | None
    threshold: float | None
    requirements: list[str]


def pack(manifest: Manifest, parts: dict[str, bytes]) -> bytes:
    arrays = {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}
    return safetensors.numpy.save(
        arrays, {ENTRY: canonical(files.versioned(manifest.model_dump()))}
    )


def manifest_of(content: bytes, name: str) -> Manifest:
    with files.reading(name):
        return Manifest(**description_in(content, name))


def parts_of(content: bytes, name: str) -> dict[str, bytes]:
    try:
        return {part: array.tobytes() for part, array in safetensors.numpy.load(content).items()}
    except safetensors.SafetensorError:
        raise files.DamagedFile(name) from None


def shards_in(parts: dict[str, bytes]) -> list[bytes]:
    """Each shard's checkpoint, in order."""
    return [parts[name] for name in sorted(parts) if name.startswith(SHARD)]


def encoder_in(parts: dict[str, bytes]) -> dict[str, bytes]:
    """By name, the files of its sentence encoder. Empty if it has none."""
    return {name.removeprefix(ENCODER): parts[name] for name in parts if name.startswith(ENCODER)}


def references_in(manifest: Manifest, parts: dict[str, bytes]) -> list[str]:
    """Each `module:name` that the model is made with."""
    names = [manifest.aggregation]
    for recipe in map(recipe_in, shards_in(parts)):
        names += [recipe.get("architecture", {}).get("name", "")]
        names += [name for name, _ in recipe["methods"]]
    return sorted(set(filter(is_reference, names)))


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:VERSION_DIGITS]


def requirements_of(manifest: Manifest) -> bytes:
    heading = f"{REQUIREMENTS_MARK}, besides `pip install --no-deps` of evenslice."
    return "".join(f"{line}\n" for line in [heading, *manifest.requirements]).encode()
