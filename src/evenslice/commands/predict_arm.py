"""Opens one repeat of a study's arm for `predict`, unless it is damaged or out of date."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.commands.predictor import Predictor
from evenslice.config.arm import Arm, Model, parse_methods
from evenslice.config.code import changed_since
from evenslice.config.dataset import Dataset
from evenslice.config.loading import valid_datasets
from evenslice.config.unlearning import EXACT
from evenslice.datasets.ids.arrays import in_normal_spelling, named_by
from evenslice.datasets.images.backbones import backbone_weights
from evenslice.datasets.source import StoredLayout
from evenslice.errors import EvensliceError
from evenslice.evaluation.publishing import open_study
from evenslice.evaluation.summary import ArmSummary, Summary
from evenslice.forgetting import upgrade
from evenslice.forgetting.intake import open_history
from evenslice.learners import learner_named
from evenslice.learners.interface import Setup
from evenslice.learners.text.embeddings import row_embedder
from evenslice.learners.text.encoder_files import find_encoder, read_files
from evenslice.serving.ensemble import Embedder, Ensemble
from evenslice.store import paths, tables
from evenslice.store.hashing import texts_among
from evenslice.store.keys import file_digest


def arm_predictor(study: str, arm: str, repeat: int, configfile: str) -> Predictor:
    summary, voters = open_voters(study, arm, repeat, configfile)
    described = summary["arms"][arm]
    ensemble = Ensemble(
        Model(**described["model"]).learner,
        (Path(path).read_bytes() for path in voters["path"]),
        Setup.on_this_cpu(described["made_with"]["setup"]),
        described["aggregation"],
        _embedder(described, summary["records"]["layout"]),
        name=f"{arm} of {study}",
    )

    def outcomes(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = ensemble.scores(inputs)
        return probabilities.argmax(1), probabilities

    settings = Dataset.model_validate(summary["dataset_settings"]).model_copy(
        update={"sheet": None}
    )
    return Predictor(settings, summary["records"], summary.get("seen_values"), outcomes)


def open_voters(study: str, arm: str, repeat: int, configfile: str) -> tuple[Summary, pd.DataFrame]:
    """The study's summary, and each shard's last checkpoint, if they are fit to be used."""
    summary, checkpoints = open_study(study, arm)
    if not 0 <= repeat < summary["repeats"]:
        raise EvensliceError(f"{study} has the repeats 0 to {summary['repeats'] - 1}. Choose one.")
    settings = Dataset.model_validate(summary["dataset_settings"])
    _refuse_if_held(summary, settings, arm, repeat, configfile)
    described = summary["arms"][arm]
    _refuse_changed_code(described)
    models = checkpoints[
        (checkpoints["repeat"] == repeat)
        & (checkpoints["candidate"] == described["chosen"][repeat])
        & (checkpoints["role"] == "model")
    ]
    voters = models.sort_values(["shard", "slice"]).drop_duplicates("shard", keep="last")
    for voter in voters.itertuples():
        if not Path(voter.path).is_file() or file_digest(voter.path) != voter.sha256:
            raise EvensliceError(
                f"{voter.path} is missing or damaged. Remove it if it is there, and run "
                "`evenslice run` to rebuild it."
            )
    return summary, voters


def _refuse_if_held(
    summary: Summary, settings: Dataset, arm: str, repeat: int, configfile: str
) -> None:
    """Raises if the arm was trained on, or chosen on, a record of a barred id.

    A served model is judged by the journal alone (`History.requests_held_by`). A study's results
    list the records that each arm has read, so an arm that never read this one may go on answering.
    """
    study, name = summary["study"], summary["dataset"]
    history = open_history(valid_datasets([configfile]))
    if name not in history.datasets:
        history = open_history({name: settings})
    listed = history.barred(name)
    subjects = tables.read_table(paths.result(study, "subjects"))
    asked = subjects[named_by(in_normal_spelling(subjects["subject"]), listed)]
    if asked.empty:
        return
    chosen = [("arm", "=", arm), ("repeat", "=", repeat)]
    # An approximate arm still holds the records that its rehearsal deleted.
    if summary["arms"][arm]["settings"].get("unlearning", EXACT) != EXACT:
        study = summary["settings"].get("rehearses", study)
    trained = pd.read_parquet(paths.result(study, "assignments"), columns=["id"], filters=chosen)
    held = texts_among(asked["id"], trained["id"])
    described = summary["arms"][arm]
    learner = learner_named(Model(**described["model"]).learner)
    given = Arm.model_construct(**described["settings"])
    has_read_validation = given.grid or given.unlearning_method[1].get("with_validation")
    if has_read_validation or learner.validation_rows_with(parse_methods(given.methods), 2):
        held = held | (asked["split"] == "validation")
    if held.any():
        raise EvensliceError(
            f"{arm} of {study} still holds a record that is on the deletion list. "
            "Run `evenslice run` to forget it first."
        )


def _refuse_changed_code(arm: ArmSummary) -> None:
    if changed := changed_since(upgrade.own_code_of(arm)):
        raise EvensliceError(
            f"{changed[0]} has changed since this arm was trained. Restore it, or run "
            "`evenslice run` to use it as it now is."
        )


def _embedder(arm: ArmSummary, layout: StoredLayout) -> Embedder | None:
    """The arm's sentence encoder or frozen backbone. Its files must be those of the training."""
    model, versions = Model(**arm["model"]), arm["made_with"]["versions"]
    if model.encoder:
        files = read_files(find_encoder(model.encoder) | {"sha256": versions["encoder"][0]})
        return row_embedder(files, model.encoder, layout, arm["made_with"]["setup"]["threads"])
    if not model.frozen:
        return None
    from evenslice.learners.backbone import FrozenBackbone

    weights = backbone_weights(str(model.pretrained), model.weights)
    if file_digest(weights) != versions["weights"]:
        raise EvensliceError(f"{weights} is not the backbone that was trained on. Restore it.")
    setup = Setup.on_this_cpu(versions["features"])
    return FrozenBackbone(str(model.pretrained), layout["shape"], str(weights), setup).features
