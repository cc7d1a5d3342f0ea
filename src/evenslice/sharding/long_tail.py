"""Classes that shrink exponentially, and the field's names for their sizes."""

import math

MANY, MEDIUM, FEW = SHOTS = ("many-shot", "medium-shot", "few-shot")


def long_tail(classes: list[str], largest: int, ratio: float, repeat: int) -> dict[str, int]:
    """Return each class's number of training records. Their order rotates by one each repeat."""
    last = max(len(classes) - 1, 1)
    shares = (ratio ** -((at - repeat) % len(classes) / last) for at in range(len(classes)))
    # The nudge keeps 500 / 100 from rounding down to 4.
    sizes = (max(math.floor(largest * share + 1e-9), 1) for share in shares)
    return dict(zip(classes, sizes, strict=True))


def shots(records: int) -> str:
    """Name the size group of a class with this many training records."""
    if records > 100:
        return MANY
    return MEDIUM if records >= 20 else FEW
