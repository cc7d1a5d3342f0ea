"""Unlearn a rehearsal's records approximately, and find how sure the models still are of them."""

import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.datasets.records import storage
from evenslice.evaluation.ensemble import aggregate
from evenslice.evaluation.membership import FORGOTTEN, confidence
from evenslice.forgetting.holdings import COLUMNS, store_members
from evenslice.learners import learner_named
from evenslice.learners.checkpoints import recipe_in
from evenslice.learners.interface import Deletion, Setup
from evenslice.plan.specs import AuditSpec, UnlearningSpec
from evenslice.steps.job import Job
from evenslice.steps.training import check_rows, planned_rows
from evenslice.store import files, paths, seals, tables


def planned_deletion(spec: UnlearningSpec, checkpoint: bytes) -> tuple[Deletion, set[str]]:
    """And the files that list its rows for the seal."""
    recipe = learner_named(spec["learner"]).read_recipe(recipe_in(checkpoint))
    places, leaving = tables.read_part(spec["assignments"], spec["part"]), spec["forgotten"]
    staying = np.setdiff1d(places["row"][places["shard"] == spec["shard"]], leaving)
    forgotten, asked = planned_rows(spec, recipe, np.array(leaving), spec["forgotten_digest"])
    kept, stayed = planned_rows(spec, recipe, staying, spec["kept_digest"])
    return Deletion(spec["method"], spec["settings"], forgotten, kept), {asked, stayed}


def unlearn_model(job: Job) -> None:
    spec: UnlearningSpec = job.spec
    checkpoint = Path(job.intact(spec["parent"])).read_bytes()
    deletion, members = planned_deletion(spec, checkpoint)
    started = time.perf_counter()
    done = learner_named(spec["learner"]).unlearn(checkpoint, deletion, paths.key_in(job.output))
    seconds = time.perf_counter() - started
    job.confirm_plan()
    files.write_bytes(job.output, done.checkpoint)
    parent = seals.seal_of(spec["parent"])
    facts = {name: parent.facts[name] for name in ("learner", "setup", "versions")}
    facts |= {"hardware": done.hardware, "seconds": seconds, "samples": done.samples}
    facts["lineage"] = seals.hardware_behind(spec["parent"]) | {job.output: done.hardware}
    # Nothing shows that it has lost anything, so it holds all that its parent did.
    job.seal({*members, *seals.held_by([spec["parent"]])}, **facts)
    print(f"Unlearned {len(deletion.forgotten):,} rows in {seconds:.2f} s, on {done.hardware}")


def audit_ensemble(job: Job) -> None:
    """Each ensemble's confidence in the forgotten records, and then in the held-out ones."""
    spec: AuditSpec = job.spec
    index = storage.read_index(spec["records"], ["split", "id", "label", *COLUMNS])
    positions = np.array(spec["forgotten"], int)
    forgotten = index.iloc[positions].assign(split=FORGOTTEN)
    check_rows(spec["records"], spec["forgotten_digest"], forgotten)
    rows = pd.concat([forgotten, index[index["split"] != "train"]])
    classes = tables.read_description(spec["records"])["classes"]
    labels = pd.Index(classes).get_indexer(rows["label"])

    @cache
    def logits(voter: str, scores: str) -> np.ndarray:
        checkpoint = Path(job.intact(voter)).read_bytes()
        score = learner_named(spec["learner"]).open(checkpoint, Setup(**spec["setup"]))
        batches = storage.read_in_batches(spec["inputs"], positions)
        return np.concatenate([*map(score, batches), tables.read_table(scores).to_numpy()])

    found = rows[["split", "id"]].copy()
    for name, one in spec["ensembles"].items():
        chosen = tables.read_description(one["predictions"])["chosen"]["mean"]
        shards = np.stack(list(map(logits, one["voters"][chosen], one["scores"][chosen])))
        found[name] = confidence(aggregate(shards, spec["aggregation"]), labels)
    job.confirm_plan()
    tables.write_parts(job.output, [found], use_dictionary=False)
    judged = seals.held_by(one["predictions"] for one in spec["ensembles"].values())
    job.seal({store_members(spec["records"], rows), *judged})
