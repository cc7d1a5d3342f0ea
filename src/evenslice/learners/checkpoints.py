"""Every checkpoint is a safetensors file that describes itself, with no time and no pickle."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, TypeVar, cast

import numpy as np
import safetensors.numpy

from evenslice.config.methods import MethodSettings
from evenslice.learners.interface import Recipe
from evenslice.store.files import check_version
from evenslice.store.keys import canonical

if TYPE_CHECKING:
    from pydantic import JsonValue

    from evenslice.config.arm import NetworkSettings
    from evenslice.datasets.source import StoredLayout

R = TypeVar("R")
# The one key of a checkpoint's metadata. safetensors would write several in random order.
ENTRY = "evenslice"
# The version of a checkpoint's own format. It is part of the bytes, which must not change while the
# key stays the same, so it does not follow the folder's format.
FORMAT = 2


class StoredRecipe(TypedDict):
    """The fields that are read outside `Learner.read_recipe`."""

    layout: "StoredLayout"
    classes: list[str]
    methods: list[tuple[str, MethodSettings]]
    architecture: "NotRequired[NetworkSettings]"


def as_dict(recipe: Recipe) -> "dict[str, JsonValue]":
    """Turn a recipe into JSON.

    Unused fields for texts and for a budget are left out, so that adding them changed no other
    model's key.
    """
    stored = asdict(recipe)  # type: ignore[call-overload]
    if not recipe.layout.texts:
        stored["layout"] = {key: stored["layout"][key] for key in ("kind", "shape", "numbers")}
    if stored.get("budget") is None:
        stored.pop("budget", None)
    return stored


def from_dict(kind: Callable[..., R], stored: Mapping[str, object], **nested: type) -> R:
    """The inverse of `as_dict`. `nested` gives the class of each field that is a dataclass."""
    parts = {name: part(**cast(dict, stored[name])) for name, part in nested.items()}
    return kind(**{**stored, **parts})


def metadata(recipe: Recipe, key: str) -> dict[str, str]:
    return {ENTRY: canonical({"key": key, "recipe": as_dict(recipe), "format_version": FORMAT})}


def serialize(arrays: dict[str, np.ndarray], recipe: Recipe, key: str) -> bytes:
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save(packed, metadata(recipe, key))


def arrays_in(checkpoint: bytes) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(checkpoint)


def description_in(content: bytes, name: str) -> dict[str, Any]:
    """Parse the metadata from the file's header: eight bytes of length, and then JSON.

    safetensors itself reads metadata only from a path.
    """
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return check_version(json.loads(header["__metadata__"][ENTRY]), name)


def recipe_in(checkpoint: bytes) -> StoredRecipe:
    return description_in(checkpoint, "A checkpoint")["recipe"]


def only(checkpoint: bytes, is_kept: Callable[[str], bool]) -> bytes:
    """Return the checkpoint with only some arrays, and without its key, which hashes records."""
    arrays = {name: array for name, array in arrays_in(checkpoint).items() if is_kept(name)}
    description = description_in(checkpoint, "A checkpoint") | {"key": ""}
    return safetensors.numpy.save(arrays, {ENTRY: canonical(description)})
