"""Imports a library without the optional ones that it would bring, in a process of our own."""

import sys
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module


def import_without(module: str, optional: Collection[str]) -> None:
    """The `optional` modules seem not to be installed meanwhile. They can be imported later."""
    hidden = [name for name in optional if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]


def preload_lightgbm() -> None:
    """LightGBM imports scikit-learn if it can, which takes a second and serves nothing here."""
    with suppress(ImportError, OSError):  # whatever needs LightGBM will explain
        import_without("lightgbm", ["sklearn"])
