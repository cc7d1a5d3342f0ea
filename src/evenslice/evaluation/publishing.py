"""A study's results under their fixed names: writing them, and opening them again."""

import os
from pathlib import Path
from typing import cast

import pandas as pd
from pydantic import JsonValue

from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.evaluation.summary import Summary
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.specs import all_checkpoints
from evenslice.plan.tasks import ensembles_in, summary_in
from evenslice.plan.training_facts import TrainingFacts, with_true_work
from evenslice.store import checksums, files, outputs, paths, tables

CHECKPOINT_KEY = ["arm", "repeat", "candidate", "role", "shard", "slice"]


def read_summary(path: str | Path) -> Summary:
    return cast(Summary, files.read_json(path))


def kept_checkpoints(run: str, study: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"arm": entry["arm"], "repeat": entry["repeat"], **checkpoint}
        for entry in with_true_work(ensembles_in(run, study))
        for checkpoint in all_checkpoints(entry)
        if checkpoint["kept"]
    )


def publish_study(
    plan_inputs: PlanInputs, name: str, advice: dict[str, JsonValue], key: str
) -> None:
    context, source = plan_inputs.context, summary_in(plan_inputs.key, name)
    listed, summary = kept_checkpoints(plan_inputs.key, name), read_summary(source)
    trained = {path: TrainingFacts.of(path) for path in listed["path"].unique()}
    listed["sha256"] = listed["path"].map({path: checksums.sha256_of(path) for path in trained})
    summary["versions"], summary["weights"] = context.versions, context.weights
    summary["hardware"] = sorted({one.hardware for one in trained.values()})
    for arm, described in summary["arms"].items():
        described["made_with"] = trained[listed["path"][listed["arm"] == arm].iloc[0]].made_with
        used = [described["model"]["name"], described["aggregation"], *described["methods"]]
        described["own_code"] = {one: context.code[one] for one in used if one in context.code}

    contents: dict[str, bytes | Path] = {paths.study_summary(name): files.json_bytes({**summary})}
    contents[paths.advice(name)] = files.json_bytes(advice)
    for table in summary["tables"]:
        contents[paths.result(name, table)] = Path(paths.table_of(source, table))
    # Last, because `open_study` takes it as the sign that the folder is whole.
    columns = [*CHECKPOINT_KEY, "path", "sha256", "rows", "steps"]
    contents[paths.result(name, "checkpoints")] = tables.table_bytes(listed[columns])
    outputs.publish(paths.results_checksums(name), contents, key, [source])


def open_study(study: str, arm: str | None) -> tuple[Summary, pd.DataFrame]:
    """A published study's summary, and the checkpoints of this arm, or of all arms."""
    published = outputs.result_checksum_files()
    known = [name for name in published if Path(paths.result(name, "checkpoints")).exists()]
    if study not in known:
        others = f" Those of {listing(known)} are." if known else ""
        raise EvensliceError(
            f'Results of "{study}" are not here.{others} Run `evenslice run` on its config.'
        )
    summary, checksum_file = read_summary(paths.study_summary(study)), published[study]
    if os.path.exists(checksum_file.path) and (damaged := checksum_file.damaged(thorough=False)):
        raise files.DamagedFile(f"{damaged[0]} is missing or damaged. Run `evenslice run`.")
    if arm is not None and arm not in summary["arms"]:
        raise EvensliceError(f'{study} has no arm "{arm}". {suggestion(arm, summary["arms"])}')
    with files.reading(path := paths.result(study, "checkpoints")):
        checkpoints = tables.read_table(path)
    return summary, checkpoints if arm is None else checkpoints[checkpoints["arm"] == arm]
