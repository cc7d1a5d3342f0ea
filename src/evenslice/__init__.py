"""Exact machine unlearning with SISA, without making rare classes pay for it.

The names in `__all__` are the public Python interface. They load on first use, because every
job of a cluster run imports this package and must not pay for torch.
"""

from importlib import import_module
from typing import Any

__all__ = [
    "Batch",
    "DataWarning",
    "EvensliceError",
    "Examples",
    "Method",
    "Project",
    "Stage",
    "StaleModelWarning",
    "Subjects",
    "load",
    "load_shard",
    "predict",
]

_HOMES = {
    "Batch": "learners.neural.stage",
    "DataWarning": "datasets.tables.seen",
    "EvensliceError": "errors",
    "Examples": "learners.neural.unlearning.examples",
    "Method": "learners.neural.methods.base",
    "Project": "project",
    "Stage": "learners.neural.stage",
    "StaleModelWarning": "errors",
    "Subjects": "sharding.placement",
    "load": "serving.following",
    "load_shard": "commands.load_shard",
    "predict": "commands.predict",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenslice' has no attribute {name!r}")
    return getattr(import_module(f"evenslice.{_HOMES[name]}"), name)
