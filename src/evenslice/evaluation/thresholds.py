"""The probability from which a binary model flags a record, chosen on validation records."""

import numpy as np

from evenslice.config.serve import Target

# A recall or a precision that rests on fewer records than this says nothing.
FEWEST_RECORDS = 5


def threshold_for(
    target: Target, risks: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[float, str | None]:
    """The threshold that comes nearest to the target, and a message if it falls short.

    `truth` marks the records of the rarer class.
    """
    shortfall = None
    if truth.sum() < FEWEST_RECORDS:
        shortfall = (
            f"target: only {truth.sum()} validation records have the rarer class, and setting a "
            f"threshold needs {FEWEST_RECORDS}. Raise the dataset's validation, or remove target."
        )
    # A risk's last bits depend on the processor, and the threshold's must not.
    risks = risks.astype(np.float32).astype(np.float64)
    # Each distinct risk, from the highest down, with what flagging from there on would catch.
    levels, level = np.unique(-risks, return_inverse=True)
    caught = np.bincount(level, weights * truth).cumsum()
    if target.recall:
        chosen = int(np.argmax(caught / caught[-1] >= target.recall - 1e-12))
    else:
        is_enough = np.bincount(level).cumsum() >= FEWEST_RECORDS
        precisions = np.where(is_enough, caught / np.bincount(level, weights).cumsum(), 0)
        reaching = np.flatnonzero(precisions >= (target.precision or 0) - 1e-12)
        if not len(reaching):
            reaching = np.flatnonzero(precisions == precisions.max())
            shortfall = shortfall or (
                f"target: a precision of {target.precision:.0%} cannot be reached. The best on "
                f"validation records is {precisions.max():.1%}. Lower it, or serve another arm."
            )
        chosen = int(reaching[caught[reaching].argmax()])
    # Midway to the next level, so that the threshold is no one record's risk.
    below = levels[chosen + 1] if chosen + 1 < len(levels) else 0
    return -float(levels[chosen] + below) / 2, shortfall
