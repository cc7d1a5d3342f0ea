"""Connects the `Learner` interface, which has numpy arrays and files, to the step loop."""

from pathlib import Path

import numpy as np
import torch

from evenslice.learners import guest
from evenslice.learners.interface import Fitted, LossHistory, Materials, Scorer, Setup
from evenslice.learners.neural import checkpoint
from evenslice.learners.neural.loop import train_stage
from evenslice.learners.neural.recipe import Recipe
from evenslice.learners.neural.runtime import configure, hardware_name
from evenslice.learners.neural.scoring import logits_of
from evenslice.learners.neural.snapshots import doubling_steps, epoch_ends
from evenslice.learners.neural.stage import History, Stage


def fit(recipe: Recipe, materials: Materials, key: str) -> Fitted:
    device, rows = configure(recipe.setup), materials.rows
    stage = Stage.of(recipe, rows, device)
    if materials.validation is not None:
        stage.validation = Stage.of(recipe, materials.validation, device)
    if given := materials.history:
        stage.history = History(torch.tensor(given.losses), torch.tensor(given.wrong))
    elif materials.helper:
        stage.helper = checkpoint.load_model(Path(materials.helper).read_bytes(), device)
    previous = (
        checkpoint.load(Path(materials.previous).read_bytes())[0] if materials.previous else None
    )
    snapshots = []
    if materials.wants_history and materials.at_epoch_ends:
        snapshots = epoch_ends(recipe.steps, recipe.samples / len(rows))
    elif materials.wants_history:
        snapshots = doubling_steps(recipe.steps)
    outcome = train_stage(stage, previous, snapshots=snapshots, weights=materials.weights)
    fitted = Fitted(checkpoint.serialize(outcome.tensors, recipe, key), hardware_name(device))
    fitted.losses = outcome.curve.cpu().numpy()
    if recipe.budget is not None:
        fitted.work = stage.recipe.steps, stage.recipe.samples
    if found := outcome.history:
        fitted.history = LossHistory(
            found.losses.cpu().numpy(), found.wrong.cpu().numpy(), snapshots
        )
    return fitted


def open_scorer(content: bytes, setup: Setup) -> Scorer:
    # Only our own jobs score on a GPU.
    device = torch.device("cpu") if setup.device == "cpu" else configure(setup)
    network = guest.build(lambda: checkpoint.load_model(content, device))

    def score(inputs: np.ndarray) -> np.ndarray:
        return logits_of(network, torch.from_numpy(inputs), setup).cpu().numpy()

    return lambda inputs: guest.compute(setup.threads, lambda: score(inputs))
