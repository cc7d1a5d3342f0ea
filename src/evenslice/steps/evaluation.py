"""Choose a grid's candidate, evaluate an ensemble, measure a study, and publish its results."""

import numpy as np
import pandas as pd

from evenslice.datasets.records.selection import load_records
from evenslice.evaluation.ensemble import aggregate, as_predictions
from evenslice.evaluation.publishing import publish_study
from evenslice.evaluation.selection import select
from evenslice.evaluation.study_tables import StudyTables
from evenslice.plan import published
from evenslice.plan.specs import EvaluationSpec, SelectionSpec, SummarySpec
from evenslice.plan.tasks import summary_in
from evenslice.reporting.advice_file import advice_file
from evenslice.reporting.cautions import divergence
from evenslice.reporting.results import Results, arms_served
from evenslice.reporting.wording import as_text
from evenslice.steps.job import Job, note
from evenslice.store import files, paths, tables


def _held_out(path: str) -> pd.DataFrame:
    records = load_records(path)
    return records.named(records.held_out()).reset_index(drop=True)


def _predict(spec: SelectionSpec, candidate: int) -> tuple[pd.DataFrame, bool]:
    """Return a candidate's predictions, and whether any of its shards has diverged."""
    logits = np.stack([tables.read_table(path).to_numpy() for path in spec["scores"][candidate]])
    probabilities = aggregate(logits, spec["aggregation"])
    classes = load_records(spec["records"]).classes
    predictions = as_predictions(probabilities, classes)
    narrow = dict.fromkeys(predictions.columns[1:], np.float32)
    return predictions.astype(narrow), not np.isfinite(logits).all()


def select_candidate(job: Job[SelectionSpec]) -> None:
    rows = _held_out(job.spec["records"])
    used = (rows["split"] == "validation").to_numpy()
    candidates = (_predict(job.spec, number)[0] for number in range(len(job.spec["scores"])))
    predicted = [predictions["predicted"].to_numpy()[used] for predictions in candidates]
    files.write_json(job.output, select(rows[used], predicted))
    job.write_checksums()


def evaluate_ensemble(job: Job[EvaluationSpec]) -> None:
    spec = job.spec
    rows = _held_out(spec["records"])[["split", "id", "label"]]
    chosen = files.read_json(spec["selection"])["chosen"] if spec["selection"] else {"mean": 0}
    parts, diverged = [], False
    for selected_by, candidate in chosen.items():
        predictions, has_diverged = _predict(spec, candidate)
        parts.append(pd.concat([rows.assign(selected_by=selected_by), predictions], axis=1))
        diverged = diverged or has_diverged
    job.discard(spec["discard"])
    files.remove(*(paths.beside("histories", one) for one in spec["discard"]))
    description = {"chosen": chosen, "diverged": diverged}
    tables.write_parts(job.output, [pd.concat(parts)], description, use_dictionary=False)
    job.write_checksums()


def compute_metrics(job: Job[SummarySpec]) -> None:
    study = StudyTables(job.plan_inputs, paths.study_of(job.output))
    summary, found = study.measure()
    job.confirm_plan()
    written = [paths.table_of(job.output, name) for name in found]
    for path, parts in zip(written, found.values(), strict=True):
        tables.write_parts(path, parts)
    files.write_json(job.output, {**summary})
    job.write_checksums(written)


def publish_results(job: Job[None]) -> None:
    name, key = job.output.split("/")[-1], job.plan_key
    settings = job.plan_inputs.context.settings
    served = arms_served(name, settings.serve.values())
    study = Results(name, settings.report, served_arms=served, source=summary_in(key, name))
    for caution in divergence(study):  # the run may end before the report
        note(f"studies.{name}: {as_text(caution)}")
    publish_study(
        job.plan_inputs,
        name,
        advice_file(study),
        published.results_key(job.plan_inputs, summary_in(key, name)),
    )
    files.write_bytes(job.output, b"")
