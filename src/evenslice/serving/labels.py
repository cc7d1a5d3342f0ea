"""From a caller's labels, of any type and spelling, to a model's classes."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from evenslice.datasets.tables.notation import folded


def as_classes(labels: Any, classes: Sequence[str]) -> np.ndarray:
    """None for a label that is no class."""
    # The closer match comes first, because "07" and "7" may both be classes.
    by_text = {folded(name): name for name in classes} | {name: name for name in classes}
    longest_first = sorted(classes, key=len, reverse=True)
    by_number = {number: name for name in longest_first if (number := _number(name)) is not None}

    def class_of(text: str) -> str | None:
        if found := by_text.get(text) or by_text.get(folded(text)):
            return found
        return None if (number := _number(text)) is None else by_number.get(number)

    texts, places = np.unique(np.ravel(labels).astype(str), return_inverse=True)
    return np.array([class_of(text) for text in texts.tolist()], object)[places]


def _number(text: str) -> Decimal | None:
    """Not a float, which would take two long codes for one."""
    try:
        return number if (number := Decimal(text)).is_finite() else None
    except InvalidOperation:
        return None
