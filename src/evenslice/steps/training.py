"""Train a checkpoint, and score the held-out records with it."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.evaluation.curves import has_whole_curve, write_curve
from evenslice.forgetting import head_starts
from evenslice.learners import learner_named
from evenslice.learners.interface import LossHistory, Materials, Setup
from evenslice.plan.chains import held_out_sample
from evenslice.plan.rows import planned_rows, training_positions
from evenslice.plan.specs import ScoringSpec, TrainingSpec
from evenslice.plan.training_facts import TrainingFacts
from evenslice.steps.job import Job
from evenslice.store import files, paths, tables
from evenslice.store.keys import file_digest


def train_slice(job: Job[TrainingSpec]) -> None:
    spec = job.spec
    learner = learner_named(spec["learner"])
    # A frozen backbone's features replace the images, and only their file knows their width.
    inputs = Stored.open(spec["inputs"]).description
    recipe = learner.read_recipe(spec["recipe"] | {"layout": inputs["layout"]})
    positions = training_positions(spec)
    rows = planned_rows(spec, recipe.classes, positions, spec["rows_digest"])
    parents = [job.intact(path) for path in (spec["previous"], spec["helper"]) if path]
    materials = Materials(rows, spec["previous"], spec["helper"], spec["weights"])
    materials.wants_history, materials.at_epoch_ends = spec["traced"], spec["at_epoch_ends"]
    if spec["weights"] and file_digest(spec["weights"]) != spec["versions"]["weights"]:
        raise EvensliceError(f"{spec['weights']} changed during the run. Run again.")
    if spec["history"]:
        materials.history = _read_history(spec["history"])
    if digest := spec["validation_digest"]:
        index = load_records(spec["records"]).index
        most = learner.validation_rows_with(dict(recipe.methods), len(recipe.classes))
        sample = held_out_sample(index, "validation", most)
        materials.validation = planned_rows(spec, recipe.classes, sample, digest)
    if learner.is_portable:
        materials.threads = job.plan_inputs.context.settings.compute.threads
    materials.head_start = head_starts.sums_for(job.output)
    learner.import_libraries(recipe)
    started = time.perf_counter()
    fitted = learner.fit(recipe, materials, paths.key_in(job.output))
    seconds = time.perf_counter() - started

    job.confirm_plan()
    histories = [paths.beside("histories", job.output)] if spec["traced"] else []
    if fitted.history:
        _write_history(histories[0], spec["records"], positions, fitted.history)
    curves = []
    if fitted.losses is not None and has_whole_curve(spec["previous"]):
        curves.append(write_curve(job.output, spec["previous"], spec["slices"][1], fitted.losses))
    files.write_bytes(job.output, fitted.checkpoint)
    job.discard([paths.beside("starts", job.output)])
    facts = TrainingFacts(
        setup=spec["setup"],
        versions=spec["versions"],
        hardware=fitted.hardware,
        seconds=seconds,
        samples=fitted.update.samples if fitted.update else None,
        retraining_seconds={job.output: fitted.update.fixed_seconds if fitted.update else seconds},
        lineage={job.output: fitted.hardware},
        work={job.output: list(fitted.work)} if fitted.work else {},
    )
    for parent in map(TrainingFacts.of, parents):
        facts.retraining_seconds |= parent.retraining_seconds
        facts.lineage |= parent.lineage
        facts.work |= parent.work
    job.write_checksums([*histories, *curves], facts)
    print(f"Trained on {len(rows):,} rows in {seconds:.2f} s, on {fitted.hardware}")


def score_model(job: Job[ScoringSpec]) -> None:
    spec = job.spec
    records = load_records(spec["records"])
    checkpoint = Path(job.intact(spec["checkpoint"])).read_bytes()
    score = learner_named(spec["learner"]).open(checkpoint, Setup(**spec["setup"]))
    batches = Stored.open(spec["inputs"]).batches(records.stored_at(records.held_out()))
    scores = pd.DataFrame(np.concatenate([score(batch) for batch in batches])).add_prefix("logit_")
    job.confirm_plan()
    tables.write_parts(job.output, [scores], compression="none", use_dictionary=False)
    job.write_checksums()


def _read_history(path: str) -> LossHistory:
    stored = tables.read_table(path)
    losses, wrong = stored.filter(like="loss_"), stored.filter(like="wrong_")
    steps = [int(name.removeprefix("loss_")) for name in losses]
    return LossHistory(losses.to_numpy(), wrong.to_numpy(), steps)


def _write_history(path: str, records: str, positions: np.ndarray, history: LossHistory) -> None:
    losses = pd.DataFrame(history.losses, columns=history.steps).add_prefix("loss_")
    wrong = pd.DataFrame(history.wrong, columns=history.steps).add_prefix("wrong_")
    rows = load_records(records).named(positions)[["id", "label"]].reset_index(drop=True)
    tables.write_table(path, pd.concat([rows, losses, wrong], axis=1))
