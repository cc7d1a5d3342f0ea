"""Train a checkpoint, and score the held-out records with it."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.datasets.records import storage
from evenslice.datasets.records.building import group_hashes
from evenslice.errors import EvensliceError
from evenslice.forgetting.holdings import COLUMNS, store_members
from evenslice.forgetting.remainders import head_start
from evenslice.learners import learner_named
from evenslice.learners.interface import LossHistory, Materials, Recipe, Rows, Setup
from evenslice.plan.chains import held_out_sample, rows_digest
from evenslice.plan.specs import ScoringSpec, TrainingSpec, UnlearningSpec
from evenslice.steps.job import Job
from evenslice.store import files, paths, seals, tables
from evenslice.store.columns import read_shared
from evenslice.store.keys import file_digest


def train_slice(job: Job) -> None:
    spec: TrainingSpec = job.spec
    learner = learner_named(spec["learner"])
    # A frozen backbone's features replace the images, and only their file knows their width.
    inputs = tables.read_description(spec["inputs"])
    recipe = learner.read_recipe(spec["recipe"] | {"layout": inputs["layout"]})
    positions = _positions(spec)
    rows, members = planned_rows(spec, recipe, positions, spec["rows_digest"])
    parents = [job.intact(path) for path in (spec["previous"], spec["helper"]) if path]
    holds = {members, *seals.held_by(parents)}
    materials = Materials(rows, spec["previous"], spec["helper"], spec["weights"])
    materials.wants_history, materials.at_epoch_ends = spec["traced"], spec["at_epoch_ends"]
    if spec["weights"] and file_digest(spec["weights"]) != spec["versions"]["weights"]:
        raise EvensliceError(f"{spec['weights']} changed during the run. Run again.")
    if spec["history"]:
        materials.history = _read_history(spec["history"])
    if digest := spec["validation_digest"]:
        index = read_shared(spec["records"], ["split", "label", "id_hash"])
        sample = held_out_sample(index, "validation", learner.validation_rows(len(recipe.classes)))
        materials.validation, held = planned_rows(spec, recipe, sample, digest)
        holds.add(held)
    if spec["family"]:
        materials.head_start = head_start(paths.dataset_of(job.output), spec["family"], members)
    started = time.perf_counter()
    fitted = learner.fit(recipe, materials, paths.key_in(job.output))
    seconds = time.perf_counter() - started

    job.confirm_plan()
    histories = [paths.history_of(job.output)] * spec["traced"]
    if fitted.history:
        _write_history(histories[0], spec["records"], positions, fitted.history)
    files.write_bytes(job.output, fitted.checkpoint)
    # The parents' times and hardware are carried along, because `keep: final` removes their seals.
    retraining = {job.output: fitted.update.fixed_seconds if fitted.update else seconds}
    lineage = {job.output: fitted.hardware}
    for parent in parents:
        retraining |= seals.seal_of(parent).facts["retraining_seconds"]
        lineage |= seals.hardware_behind(parent)
    facts = {name: job.spec[name] for name in ("learner", "setup", "versions", "family")}
    facts |= {"hardware": fitted.hardware, "seconds": seconds, "retraining_seconds": retraining}
    facts |= {"lineage": lineage, "trained_on": members, "backbone": inputs.get("backbone")}
    job.seal(
        holds, histories, **facts, **{"samples": fitted.update.samples} if fitted.update else {}
    )
    print(f"Trained on {len(rows):,} rows in {seconds:.2f} s, on {fitted.hardware}")


def score_model(job: Job) -> None:
    spec: ScoringSpec = job.spec
    index = tables.read_table(spec["records"], ["split", *COLUMNS])
    held_out = np.flatnonzero(index["split"] != "train")
    checkpoint = Path(job.intact(spec["checkpoint"])).read_bytes()
    score = learner_named(spec["learner"]).open(checkpoint, Setup(**spec["setup"]))
    batches = storage.read_in_batches(spec["inputs"], held_out)
    scores = pd.DataFrame(np.concatenate([score(batch) for batch in batches])).add_prefix("logit_")
    job.confirm_plan()
    tables.write_parts(job.output, [scores], compression="none", use_dictionary=False)
    members = store_members(spec["records"], index.iloc[held_out])
    job.seal({members, *seals.held_by([spec["checkpoint"]])})


def _positions(spec: TrainingSpec) -> np.ndarray:
    places = tables.read_part(spec["assignments"], spec["part"])
    own = (places["shard"] == spec["shard"]) & places["slice"].between(*spec["slices"])
    return places["row"][own].to_numpy()


def check_rows(records: str, digest: str, rows: pd.DataFrame, *groups: np.ndarray) -> None:
    if rows_digest(rows, *groups) != digest:
        raise EvensliceError(f"{records} differs from the plan. Run `evenslice redo records`.")


def planned_rows(
    spec: TrainingSpec | UnlearningSpec, recipe: Recipe, positions: np.ndarray, digest: str
) -> tuple[Rows, str]:
    """The rows, checked against the key, and the file that lists them for the seal."""
    grouped = spec["grouped"]
    group_columns = storage.groups_in(spec["records"]) if grouped else []
    columns = ["label", "id_hash", *COLUMNS, *group_columns]
    index = read_shared(spec["records"], columns).iloc[positions]
    groups = group_hashes(index)
    check_rows(spec["records"], digest, index, *[groups] * grouped)
    rows = Rows(
        labels=pd.Index(recipe.classes).get_indexer(index["label"]),
        ids=index["id_hash"].to_numpy(),
        subjects=index["subject_hash"].to_numpy(),
        groups=groups,
        load=lambda chosen: storage.read_inputs(spec["inputs"], positions[chosen]),
    )
    return rows, store_members(spec["records"], index.assign(group=groups) if grouped else index)


def _read_history(path: str) -> LossHistory:
    stored = tables.read_table(path)
    losses, wrong = stored.filter(like="loss_"), stored.filter(like="wrong_")
    steps = [int(name.removeprefix("loss_")) for name in losses]
    return LossHistory(losses.to_numpy(), wrong.to_numpy(), steps)


def _write_history(path: str, records: str, positions: np.ndarray, history: LossHistory) -> None:
    losses = pd.DataFrame(history.losses, columns=history.steps).add_prefix("loss_")
    wrong = pd.DataFrame(history.wrong, columns=history.steps).add_prefix("wrong_")
    rows = storage.read_rows(records, positions, ["id", "label"])
    tables.write_table(path, pd.concat([rows, losses, wrong], axis=1))
