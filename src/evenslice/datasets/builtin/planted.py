"""A small, imbalanced MNIST into which someone has slipped a few mislabelled records.

The group `origin` says which they are, so a study can choose their likelihood, and a rehearsal can
take them out again.
"""

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.digits import read_mnist
from evenslice.datasets.source import GROUP, Source

# The genuine training records of each digit.
SIZES = dict.fromkeys("012345", 1_000) | dict.fromkeys("6789", 50)
# From a planted image's digit to its false label. Two rare digits are passed off as common ones,
# and two common ones as the other two rare ones.
FALSE_LABELS = {"6": "0", "7": "1", "2": "8", "3": "9"}
PLANTED_A_DIGIT = 10


def read_planted_digits(settings: Dataset, seed: int) -> Source:
    digits = read_mnist(settings, seed)
    rows, is_test = digits.rows, digits.rows["split"] == "test"
    place_after_genuine = rows.groupby(["split", "label"]).cumcount() - rows["label"].map(SIZES)
    is_planted = (
        ~is_test
        & rows["label"].isin(FALSE_LABELS)
        & place_after_genuine.between(0, PLANTED_A_DIGIT - 1)
    )
    origin = pd.Series(np.where(is_planted, "planted", "genuine"), dtype="str")
    labels = rows["label"].mask(is_planted, rows["label"].map(FALSE_LABELS))
    kept = rows.assign(label=labels, **{f"{GROUP}origin": origin})[
        is_test | is_planted | (place_after_genuine < 0)
    ]
    positions = kept.index.to_numpy()
    return Source(
        kept.reset_index(drop=True), lambda own: digits.inputs(own.set_axis(positions[own.index]))
    )
