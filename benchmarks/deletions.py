"""What single deletions really retrain, against `deletion_cost`, on a table of 50,000 rows.

Each request is planned afresh; its work is that of the jobs whose keys are new.
"""

import numpy as np
import pandas as pd
from workspace import patients, workspace

from evenslice.config.build_targets import StudyName
from evenslice.config.loading import load_settings
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_records
from evenslice.datasets.records.selection import Records
from evenslice.learners import learner_named
from evenslice.night.start import context_of
from evenslice.plan.chains import Ensemble
from evenslice.sharding.assignment import assign
from evenslice.sharding.cost import deletion_costs
from evenslice.sharding.synthesis import draw_sample

REQUESTS = 200
SISA = {"shards": 5, "slices": 3}
ARMS = {
    "sisa": SISA,
    "rus": {"slices": 3, "undersample": {"like_shards": 5}},
    "even": SISA | {"strategy": "even"},
    "later-slices": SISA | {"placement": "later-slices", "likelihood": {"column": "risk"}},
    "tab": SISA | {"methods": ["tab"]},
}


def plan(records, context):
    """By arm: each record's places, and the jobs."""
    settings = context.settings
    study, dataset = settings.studies["s"], settings.datasets["patients"]
    sample, planned = draw_sample(records, study, 0, 0), {}
    for name, arm in study.arms.items():
        assignment = assign(sample, study, arm)
        ensemble = Ensemble(context, records, arm, study.model_of(arm, dataset), assignment, 0)
        places = assignment.places
        ids = records.index["id_hash"].to_numpy()[places["row"]]
        planned[name] = (
            places.assign(id=ids),
            ensemble.checkpoints(study.candidates_of(arm, dataset)[0]),
        )
    return sample, planned


def main():
    with workspace() as project:
        project.write_table(patients(50_000)).configure(ARMS, training={})
        settings = load_settings()
        dataset = settings.datasets["patients"]
        records, _ = build_records(
            read_source(dataset, 0, settings.columns_read_by_studies("patients")), dataset, 0
        )
        context = context_of(settings, [StudyName("s")])
    sample, before = plan(records, context)
    whole = learner_named("neural").monolith_samples(
        None, settings.studies["s"].training, len(sample.rows)
    )
    predicted = {}
    for name, (places, jobs) in before.items():
        costs = pd.DataFrame(
            {"shard": j.shard, "slice": j.slice, "cost": j.recipe.samples} for j in jobs
        )
        subjects = places.assign(subject=sample.rows.index.get_indexer(places["row"]))
        predicted[name] = deletion_costs(subjects, costs, np.ones(len(sample.rows))).single / whole

    found = []
    for subject in np.random.default_rng(0).choice(len(sample.rows), REQUESTS, replace=False):
        gone = sample.rows.iloc[subject]
        survivors = records.index.drop(index=gone.name).reset_index(drop=True)
        for name, (places, jobs) in plan(Records(survivors, records.description), context)[
            1
        ].items():
            old_places, old_jobs = before[name]
            others = old_places[old_places["id"] != gone["id_hash"]]
            keys = {job.key for job in old_jobs}
            work = sum(job.recipe.samples for job in jobs if job.key not in keys) / whole
            still = (
                others.drop(columns="row")
                .reset_index(drop=True)
                .equals(places.drop(columns="row").reset_index(drop=True))
            )
            found.append((name, work, predicted[name][subject], still))
    columns = ["arm", "measured", "predicted", "moves no other"]
    means = pd.DataFrame(found, columns=columns).groupby("arm", sort=False).mean()
    print(means.assign(ratio=means["measured"] / means["predicted"]).round(3).to_string())


if __name__ == "__main__":
    main()
