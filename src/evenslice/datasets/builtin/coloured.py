"""Digits whose colour nearly gives the class away in training, and says nothing in the test."""

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.digits import read_mnist, read_mnist_5k
from evenslice.datasets.source import GROUP, Inputs, Source, array_inputs
from evenslice.store.hashing import hash_texts, uniform

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "magenta": (255, 0, 255),
    "cyan": (0, 255, 255),
    "orange": (255, 128, 0),
    "violet": (128, 0, 255),
    "mint": (0, 255, 128),
    "white": (255, 255, 255),
}


def read_even_odd(settings: Dataset, seed: int) -> Source:
    return _colour(settings, seed, ["even", "odd"], 0.99)


def read_cmnist(settings: Dataset, seed: int) -> Source:
    return _colour(settings, seed, list("0123456789"), 0.98)


def _colour(settings: Dataset, seed: int, classes: list[str], usual_bias: float) -> Source:
    digits = (read_mnist if settings.digits == "mnist" else read_mnist_5k)(settings, seed)
    count = len(classes)
    own_colour = digits.rows["label"].astype(int).to_numpy() % count
    bias = usual_bias if settings.bias is None else settings.bias

    def inputs(kept: pd.DataFrame) -> Inputs:
        ids, own = hash_texts(kept["id"]), own_colour[kept.index]
        draw = uniform(ids, seed, "colour")
        other = (own + 1 + (draw * (count - 1)).astype(int)) % count
        colour = np.where(uniform(ids, seed, "bias") < bias, own, other)
        colour = np.where(kept["split"] == "test", (draw * count).astype(int), colour)
        grey = digits.inputs(kept).load(np.arange(len(kept)))
        shades = np.array(list(COLOURS.values()))[:, None] * np.arange(256)[:, None] // 255
        pixels = shades.astype(np.uint8)[colour[:, None, None], grey[..., 0]]
        names = np.array(list(COLOURS))[colour]
        return array_inputs(pixels, "image", columns={f"{GROUP}colour": names})

    return Source(digits.rows.assign(label=np.array(classes)[own_colour]), inputs)
