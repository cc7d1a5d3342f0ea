"""Seeded records of each kind, with an `id` and a `label` that can be learned."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

CLASSES = 10


def customers(rows, first=0):
    """An id, 20 columns (14 of numbers, 6 of categories), and a label that about 8% have."""
    random = np.random.default_rng(first)
    numbers = random.normal(size=(rows, 14))
    kinds = random.integers(0, [2, 3, 5, 8, 12, 50], (rows, 6))
    risk = numbers[:, 0] + 0.7 * numbers[:, 1] * numbers[:, 2] + np.sin(2 * numbers[:, 3])
    risk += 0.4 * (kinds[:, 2] == 1) + random.logistic(size=rows)
    table = pd.DataFrame((numbers * 10.0 ** (np.arange(14) % 4)).round(2)).add_prefix("x")
    for column, values in enumerate(kinds.T):
        table[f"kind{column}"] = pd.Categorical.from_codes(values, [f"k{n}" for n in range(50)])
    table.insert(0, "id", "c" + pd.Series(np.arange(rows) + first + 10**8).astype("str"))
    return table.assign(left=np.where(risk > 3.2, "yes", "no"))


def tickets(rows, first=0):
    """Texts of 5 to 19 words, by Zipf's law. A quarter of the words are typical of the class."""
    syllables = [c + v for c in "bdfgklmnprst" for v in "aeiou"]
    words = np.array([*syllables, *(one + two for one in syllables for two in syllables)])
    random = np.random.default_rng(first)
    labels, lengths = random.integers(CLASSES, size=rows), random.integers(5, 20, rows)
    ranks = random.zipf(1.2, (rows, 20))
    is_typical = random.random((rows, 20)) < 0.25
    ranks = np.where(is_typical, ranks + 300 * (labels[:, None] + 1), ranks) % len(words)
    return pd.DataFrame(
        {
            "id": [f"t{first + row:08d}" for row in range(rows)],
            "text": [" ".join(words[own[:n]]) for own, n in zip(ranks, lengths, strict=True)],
            "label": [f"queue{label}" for label in labels],
        }
    )


def write_photos(folder, count, first=0):
    """JPEG files of 320 by 240 pixels, in a folder for each class. Returns their ids."""
    patterns = np.random.default_rng(0).integers(0, 128, (CLASSES, 6, 8, 3))
    random, ids = np.random.default_rng(first + 1), []
    for number in range(first, first + count):
        coarse = patterns[number % CLASSES] + random.integers(0, 128, (6, 8, 3))
        ids.append(f"class{number % CLASSES}/{number:06d}.jpg")
        (path := Path(folder, ids[-1])).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(coarse.astype(np.uint8)).resize((320, 240)).save(path)
    return ids
