"""The job that points a study's fixed-name tables at the current plan."""

from typing import Any

import pandas as pd

from evenslice.jobs.context import Context
from evenslice.jobs.measuring import table_of
from evenslice.jobs.plan import read_spec, summary_in
from evenslice.store import files, paths, seals, tables

CHECKPOINT_COLUMNS = [
    "arm",
    "repeat",
    "candidate",
    "role",
    "shard",
    "slice",
    "path",
    "sha256",
    "rows",
    "steps",
]


def publish_results(job: Context) -> None:
    job.clear_stamps()
    survey, name = job.blueprint.survey, job.output.split("/")[-2]
    source = summary_in(job.plan, name)
    keeps_all = survey.settings.studies[name].keep == "all"
    listed = [
        {"arm": entry["arm"], "repeat": entry["repeat"]} | checkpoint
        for entry in read_spec(job.plan, source)["ensembles"]
        for checkpoint in entry["jobs"]
        if keeps_all or checkpoint["votes"]
    ]
    sealed = {path: seals.read_seal(path) for path in {row["path"] for row in listed}}
    summary: dict[str, Any] = files.read_json(source) | {
        "versions": survey.versions,
        "hardware": sorted({seal["hardware"] for seal in sealed.values()}),
        "weights": survey.weights,
    }
    for arm, described in summary["arms"].items():
        seal = sealed[next(row["path"] for row in listed if row["arm"] == arm)]
        described["made_with"] = {"setup": seal["setup"], "versions": seal["versions"]}
    # First, because it ties the folder to its dataset, and erasure must find every table.
    files.remove(paths.result(name, "checkpoints"))
    files.remove(paths.details(name))
    files.write_json(paths.study_summary(name), summary)
    for table in summary["tables"]:
        files.copy(table_of(source, table), paths.result(name, table))
    # Last, because `predict` takes it as the sign that the folder is whole.
    frame = pd.DataFrame([row | {"sha256": sealed[row["path"]]["sha256"]} for row in listed])
    tables.write_table(paths.result(name, "checkpoints"), frame[CHECKPOINT_COLUMNS])
    job.stamp()
