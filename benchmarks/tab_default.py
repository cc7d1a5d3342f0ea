"""Compares TAB's variants on validation digits, across models, batch sizes and shard sizes.

    python benchmarks/tab_default.py [SEED...]

No test record is read. The validation digits are recoloured at random, because those of a study are
as biased as its training digits, and hold too few off-colour ones to tell the variants apart.
"""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from evenslice.config.arm import Model
from evenslice.config.dataset import Dataset
from evenslice.config.methods import with_defaults
from evenslice.datasets.builtin.coloured import read_cmnist, read_even_odd
from evenslice.datasets.source import GROUP
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.neural import checkpoint
from evenslice.learners.neural.loop import train_stage
from evenslice.learners.neural.recipe import Architecture, Optimization, Recipe
from evenslice.learners.neural.runtime import configure
from evenslice.learners.neural.scoring import logits_of
from evenslice.learners.neural.snapshots import doubling_steps, epoch_ends
from evenslice.learners.neural.stage import History, Stage

READERS = {"even-odd": read_even_odd, "cmnist": read_cmnist}
VALIDATION, EPOCHS = 6_000, 4
# Model, batch size and training records.
CASES = [("cnn", 128, 10_800), ("cnn", 32, 10_800), ("cnn", 32, 2_700), ("mlp", 128, 10_800)]
# Whether losses are taken at epoch ends, the margin, and the steps over the helper's.
VARIANTS = {
    "as published": (True, 0, 1),
    "doubling steps": (False, 0, 1),
    "... for twice the steps": (False, 0, 2),
    "... with the margin": (False, 1, 1),
}


def digits(name, seed):
    """Biased training digits, and validation digits whose colour says nothing."""
    source = READERS[name](Dataset(name=name), seed)
    rows = source.rows[source.rows["split"] != "test"].sample(frac=1, random_state=seed)
    for part in rows[VALIDATION:], rows[:VALIDATION].assign(split="test"):
        inputs = source.inputs(part)
        pixels = torch.from_numpy(inputs.load(np.arange(len(part))))
        labels = torch.from_numpy(part["label"].factorize(sort=True)[0])
        yield pixels, labels, inputs.columns[f"{GROUP}colour"]


@dataclass
class Trained:
    # Its worst-group and its mean accuracy on the validation digits.
    scores: dict[str, float]
    network: torch.nn.Module
    history: History | None

    def history_at(self, snapshots):
        return History(self.history.losses[:, snapshots], self.history.wrong[:, snapshots])


class Trial:
    """Trains on the first `rows` training digits, and scores on the validation digits."""

    def __init__(self, training, validation, seed, setup, rows=None):
        self.pixels, self.labels = training[0][:rows], training[1][:rows]
        self.validation, self.seed, self.setup = validation, seed, setup

    def recipe(self, model, batch_size, learning_rate=1e-3):
        return Recipe(
            Layout("image", list(self.pixels.shape[1:])),
            [str(label) for label in self.labels.unique().tolist()],
            Architecture(**Model(name=model).architecture()),
            Optimization(batch_size, learning_rate),
            self.setup,
            methods=[],
            steps=math.ceil(EPOCHS * len(self.labels) / batch_size),
            seed=self.seed,
            final=True,
        )

    def train(self, recipe, history=None, helper=None, snapshots=()):
        ids, no_groups = torch.arange(len(self.labels)), torch.zeros_like(self.labels)
        stage = Stage(recipe, self.pixels, self.labels, ids, no_groups, history, helper)
        outcome = train_stage(stage, snapshots=snapshots)
        stored = checkpoint.serialize(outcome.tensors, recipe, "")
        network = checkpoint.load_model(stored, torch.device("cpu"))
        pixels, labels, colours = self.validation
        right = logits_of(network, pixels, recipe.setup).argmax(1) == labels
        groups = pd.Series(right).groupby([labels.numpy(), colours]).mean()
        return Trained({"worst": groups.min(), "mean": groups.mean()}, network, outcome.history)


def compare(trial, model, batch_size):
    plain = trial.recipe(model, batch_size)
    schedules = {True: epoch_ends(plain.steps, EPOCHS), False: doubling_steps(plain.steps)}
    taken = sorted({*schedules[True], *schedules[False]})
    helper = trial.train(plain, snapshots=taken)
    yield "ERM", helper.scores
    for variant, (at_epoch_ends, margin, length) in VARIANTS.items():
        history = helper.history_at([taken.index(step) for step in schedules[at_epoch_ends]])
        methods = list(with_defaults({"tab": {"margin": margin}}).items())
        recipe = replace(plain, methods=methods, steps=length * plain.steps)
        yield variant, trial.train(recipe, history).scores


def main(seeds):
    configure(Setup())
    found = []
    for name in READERS:
        for seed in seeds:
            training, validation = digits(name, seed)
            for model, batch_size, rows in CASES:
                trial = Trial(training, validation, seed, Setup(), rows)
                case = name, model, batch_size, rows
                for variant, scores in compare(trial, model, batch_size):
                    found.append({"case": case, "variant": variant, **scores})
    means = 100 * pd.DataFrame(found).groupby(["case", "variant"], sort=False).mean()
    cells = means.apply(lambda row: f"{row['worst']:.0f} ({row['mean']:.0f})", axis=1)
    print("Worst-group (and mean) accuracy, by dataset, model, batch size and records:")
    print(cells.unstack(sort=False).to_string())


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [101, 102])
