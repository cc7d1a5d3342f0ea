"""The kinds of model. The rest of evenslice knows them only through `interface.Learner`."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from evenslice.learners.interface import Learner

if TYPE_CHECKING:
    from evenslice.config.arm import Model


@cache
def learner_named(name: str) -> Learner:
    """Return `LEARNER` from `<name>/learner.py`. Importing that loads no heavy library."""
    return import_module(f"{__name__}.{name}.learner").LEARNER


def is_portable(model: "Model") -> bool:
    """Whether equal stored records give it equal bytes on any processor, with any threads."""
    return learner_named(model.learner).is_portable and not model.has_cached_features
