"""Does TAB gain little on BAR only because no training photo is in an unusual place?

    python benchmarks/tab_on_bar.py FOLDER

FOLDER has a finished run of `tab-cpu`, whose features this reads. In each repeat, some of the test
photos, which are all unusual, join the training photos, and another half of them are scored.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from evenslice.config.methods import with_defaults
from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.neural import checkpoint
from evenslice.learners.neural.clustering import small_clusters
from evenslice.learners.neural.learner import steps_for
from evenslice.learners.neural.loop import train_stage
from evenslice.learners.neural.recipe import Architecture, Optimization, Recipe
from evenslice.learners.neural.runtime import configure
from evenslice.learners.neural.scoring import logits_of
from evenslice.learners.neural.snapshots import doubling_steps
from evenslice.learners.neural.stage import Stage
from evenslice.reporting.numbers import Number

ADDED, REPEATS, EPOCHS = (0, 30, 100, 300), 10, 30
OPTIMIZATION = Optimization(batch_size=64, learning_rate=1e-3, weight_decay=1e-2)


def compare(features, labels, usual, added, scored, seed):
    rows = np.concatenate([usual, added])
    plain = Recipe(
        Layout("features", [features.shape[1]]),
        [str(label) for label in labels.unique().tolist()],
        Architecture("mlp"),
        OPTIMIZATION,
        Setup(),
        methods=[],
        steps=steps_for(EPOCHS * len(rows), OPTIMIZATION.batch_size),
        seed=seed,
        final=True,
    )

    def train(recipe, history=None, snapshots=()):
        ids = torch.arange(len(rows))
        stage = Stage(recipe, features[rows], labels[rows], ids, ids * 0, history)
        outcome = train_stage(stage, snapshots=snapshots)
        stored = checkpoint.serialize(outcome.tensors, recipe, "")
        network = checkpoint.load_model(stored, torch.device("cpu"))
        right = logits_of(network, features[scored], recipe.setup).argmax(1) == labels[scored]
        return pd.Series(right).groupby(labels[scored].numpy()).mean(), outcome.history

    erm, history = train(plain, snapshots=doubling_steps(plain.steps))
    tab = train(replace(plain, methods=list(with_defaults({"tab": {}}).items())), history)[0]
    small = small_clusters(history.losses.numpy(), labels[rows].numpy())
    return {
        "ERM's worst class": erm.min(),
        "TAB's gain there": tab.min() - erm.min(),
        "its gain in the mean": tab.mean() - erm.mean(),
        "usual photos copied": small[: len(usual)].mean(),
        "unusual photos copied": small[len(usual) :].mean() if len(added) else np.nan,
    }


def main(folder):
    configure(Setup())
    (records,), (stored,) = (
        Path(folder).glob(f"artifacts/bar/{kind}/*.arrow") for kind in ("records", "features")
    )
    index = load_records(str(records)).with_names().index
    features = torch.from_numpy(Stored.open(str(stored)).inputs(index["stored_at"].to_numpy()))
    labels = torch.from_numpy(index["label"].factorize(sort=True)[0])
    usual, unusual = (np.flatnonzero(index["split"] == split) for split in ("train", "test"))
    for count in ADDED:
        found = []
        for seed in range(REPEATS):
            spare, scored = np.array_split(np.random.default_rng(seed).permutation(unusual), 2)
            found.append(compare(features, labels, usual, spare[:count], scored, seed))
        print(f"With {count} unusual photos:")
        for name, values in pd.DataFrame(found).dropna(axis=1).items():
            print(f"  {name}: {Number.over(values, 'points' if 'gain' in name else 'percent')}")


if __name__ == "__main__":
    main(sys.argv[1])
