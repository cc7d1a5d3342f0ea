"""Unlearn a rehearsal's records approximately, and find how sure the models still are of them."""

import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.methods import MOST_VALIDATION_ROWS
from evenslice.datasets.records.selection import load_records
from evenslice.datasets.records.storage import Stored
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.membership import FORGOTTEN, KEPT, confidence
from evenslice.learners import learner_named
from evenslice.learners.checkpoints import recipe_in
from evenslice.learners.interface import Deletion, Setup
from evenslice.plan.chains import held_out_sample
from evenslice.plan.rows import checked_index, planned_rows
from evenslice.plan.specs import AuditSpec, UnlearningSpec
from evenslice.plan.training_facts import TrainingFacts
from evenslice.steps.job import Job
from evenslice.store import files, paths, tables


def planned_deletion(spec: UnlearningSpec, checkpoint: bytes) -> Deletion:
    classes = recipe_in(checkpoint)["classes"]
    places, leaving = tables.read_part(spec["assignments"], spec["part"]), spec["forgotten"]
    staying = np.setdiff1d(places["row"][places["shard"] == spec["shard"]], leaving)
    forgotten = planned_rows(spec, classes, np.array(leaving), spec["forgotten_digest"])
    kept = planned_rows(spec, classes, staying, spec["kept_digest"])
    validation = None
    if digest := spec.get("validation_digest"):
        index = load_records(spec["records"]).index
        sample = held_out_sample(index, "validation", MOST_VALIDATION_ROWS)
        validation = planned_rows(spec, classes, sample, digest)
    return Deletion(spec["method"], spec["settings"], forgotten, kept, validation)


def unlearn_model(job: Job[UnlearningSpec]) -> None:
    spec = job.spec
    checkpoint = Path(job.intact(spec["parent"])).read_bytes()
    deletion = planned_deletion(spec, checkpoint)
    started = time.perf_counter()
    done = learner_named(spec["learner"]).unlearn(checkpoint, deletion, paths.key_in(job.output))
    seconds = time.perf_counter() - started
    job.confirm_plan()
    files.write_bytes(job.output, done.checkpoint)
    parent = TrainingFacts.of(spec["parent"])
    facts = TrainingFacts(
        **parent.made_with,
        hardware=done.hardware,
        seconds=seconds,
        samples=done.samples,
        lineage=parent.lineage | {job.output: done.hardware},
    )
    job.write_checksums(facts=facts)
    print(f"Unlearned {len(deletion.forgotten):,} rows in {seconds:.2f} s, on {done.hardware}")


def audit_ensemble(job: Job[AuditSpec]) -> None:
    """Store each ensemble's confidence in the forgotten, some kept and the held-out records."""
    spec = job.spec
    records = load_records(spec["records"])
    forgotten, kept = np.array(spec["forgotten"], int), np.array(spec["kept"], int)
    checked_index(spec["records"], forgotten, spec["forgotten_digest"], grouped=False)
    checked_index(spec["records"], kept, spec["kept_digest"], grouped=False)
    positions = np.concatenate([forgotten, kept])
    splits = np.repeat([FORGOTTEN, KEPT], [len(forgotten), len(kept)])
    trained = records.named(positions).assign(split=splits)
    rows = pd.concat([trained, records.named(records.held_out())])
    labels = pd.Index(records.classes).get_indexer(rows["label"])

    @cache
    def logits(voter: str, scores: str) -> np.ndarray:
        checkpoint = Path(job.intact(voter)).read_bytes()
        score = learner_named(spec["learner"]).open(checkpoint, Setup(**spec["setup"]))
        batches = Stored.open(spec["inputs"]).batches(records.stored_at(positions))
        return np.concatenate([*map(score, batches), tables.read_table(scores).to_numpy()])

    found = rows[["split", "id"]].copy()
    for name, one in spec["ensembles"].items():
        chosen = tables.read_description(one["predictions"])["chosen"]["mean"]
        shards = np.stack(list(map(logits, one["voters"][chosen], one["scores"][chosen])))
        probabilities = aggregate(shards, spec["aggregation"])
        found[name] = confidence(probabilities, labels)
        is_right = probabilities.argmax(1) == labels
        found[f"is_right_{name}"] = np.where(np.isnan(probabilities).any(1), np.nan, is_right)
    job.confirm_plan()
    tables.write_parts(job.output, [found], use_dictionary=False)
    job.write_checksums()
