"""Chooses the settings of ERM, JTT, LfF and MaskTune for the `-tuned` studies of `tab-cpu`.

    python benchmarks/tab_rivals.py [even-odd | cmnist]

They are chosen as TAB's default was: under another seed, by worst-group accuracy on validation
digits that are recoloured at random. No test record is read. The models are those of the preset.
"""

import math
import sys
from dataclasses import replace

import pandas as pd
from tab_default import EPOCHS, Trial, digits

from evenslice.config.methods import with_defaults
from evenslice.config.sweeps import combinations
from evenslice.learners.hardware import cpu_has_bf16
from evenslice.learners.interface import Setup
from evenslice.learners.neural.runtime import configure

SEED, BATCH_SIZE = 101, 128
RATES = [1e-3, 3e-3]
JTT = {"epochs": [0.05, 0.25, 1], "upweight": [20, 100]}
LFF = {"q": [0.5, 0.7, 0.9]}
MASKTUNE = {"deviations": [0.5, 1, 2, 3]}


def with_method(recipe, name, settings):
    return replace(recipe, methods=list(with_defaults({name: settings}).items()))


def candidates(trial, learning_rate):
    """Each method, its settings, and its scores."""
    plain = trial.recipe("cnn", BATCH_SIZE, learning_rate)

    def steps(epochs):
        return math.ceil(plain.steps * epochs / EPOCHS)

    # The rate is constant, so a snapshot of the plain model is a helper that stopped there.
    helper = trial.train(plain, snapshots=[steps(epochs) for epochs in JTT["epochs"]])
    yield "erm", {}, helper.scores
    for settings in combinations(JTT):
        history = helper.history_at([JTT["epochs"].index(settings["epochs"])])
        yield "jtt", settings, trial.train(with_method(plain, "jtt", settings), history).scores
    for settings in combinations(LFF):
        yield "lff", settings, trial.train(with_method(plain, "lff", settings)).scores
    for settings in combinations(MASKTUNE):
        recipe = replace(with_method(plain, "masktune", settings), steps=steps(1))
        yield "masktune", settings, trial.train(recipe, helper=helper.network).scores


def main(name="even-odd"):
    # As `precision: auto` chooses for a convolutional model.
    setup = Setup(precision="bf16" if cpu_has_bf16() else "fp32")
    configure(setup)
    trial = Trial(*digits(name, SEED), SEED, setup)
    found = pd.DataFrame(
        {"method": method, "rate": rate, "settings": str(settings), **scores}
        for rate in RATES
        for method, settings, scores in candidates(trial, rate)
    )
    best = found.sort_values(["worst", "mean"]).groupby("method").tail(1).sort_index()
    print(name, found.round(3), "Chosen:", best.round(3), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
