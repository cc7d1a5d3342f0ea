"""Accept the new exports, plan, and collect what no plan names. Training waits for this."""

import errno
import os
from dataclasses import replace

from evenslice.config.serve import SERVED_STUDY
from evenslice.datasets.tables.schema import save_schema
from evenslice.exports import acceptance
from evenslice.exports.orders import ExportOutcome
from evenslice.forgetting import closing, survivors
from evenslice.forgetting.collector import Collector
from evenslice.forgetting.reading import Reading
from evenslice.journal.history import History
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan
from evenslice.serving import folder
from evenslice.steps import triggers
from evenslice.steps.job import Intent, Job, PlanOutcome, tell
from evenslice.store import files, paths


def plan_jobs(job: Job) -> None:
    history, survey = History.writer(), Survey.from_dict(job.intent.survey)
    outcomes = {name: _outcome_of(name) for name in survey.datasets}
    outcomes = _held_together(history, outcomes)
    for name, outcome in outcomes.items():
        survey = _take_export(history, survey, name, outcome, job.intent)
    collector = Collector(history, [survey], writes=True)
    collector.collect()
    if history.failure:
        raise history.failure
    for path in collector.garbage.damaged:
        tell("Warning", f"{path} was missing or damaged, and will be rebuilt if it is needed.")

    (own,) = collector.own
    if not own.is_stored:
        raise OSError(errno.ENOSPC, "The plan could not be stored")
    for message in own.failures.values():
        tell("Error", message)
    unplanned = {name: one.dataset for name, one in survey.studies.items() if name not in own.names}
    lacking = {unplanned[one] for one in unplanned if not collector.planner.can_plan(survey, one)}
    for name in lacking:
        if collector.planner.records(name, survey.basis(name)):
            tell("Error", f"Only a sample of {name} is stored, and more is needed from its source.")
        elif not outcomes[name].refusal:
            tell(
                "Error",
                f"The stored records of {name} are lost, so it needs its source. Run again.",
            )
    if collector.superseded:
        tell(
            "Note",
            "The served models need only a sample of the records, so the rest are no longer "
            "stored, nor the studies' results. `evenslice run` makes them again.",
        )
    for model in closing.outdated(history):
        if cause := collector.untrainable.get(SERVED_STUDY + model.name):
            withdraw(history, model, cause)

    # Not left to `publish_served`, after which the user's rules on this model would run again.
    for name, built in own.plan.bundles().items():
        facts = triggers.facts_if_in_place(name, built)
        if facts and history.held_by(facts.version, facts.dataset):
            folder.reaffirm(history, name, facts, own.blueprint.applied[facts.dataset])

    blocked = {dataset for name, dataset in unplanned.items() if name not in collector.untrainable}
    planned = PlanOutcome(key=own.key, blocked=sorted(blocked))
    triggers.pull(history, own.blueprint, own.plan)
    close(history, planned, own.plan)
    # As the next run will find it, so that it has nothing to do.
    files.write_json(paths.INTENT, job.intent.model_dump() | {"survey": survey.to_dict()})
    files.write_json(job.output, planned.model_dump())


def _outcome_of(name: str) -> ExportOutcome:
    is_judged = os.path.exists(paths.verdict(name))
    return ExportOutcome(**files.read_json((paths.verdict if is_judged else paths.export)(name)))


def _held_together(
    history: History, outcomes: dict[str, ExportOutcome]
) -> dict[str, ExportOutcome]:
    """Accepting an export for one dataset would erase what another of its readers goes on from."""
    held = {
        history.datasets[name].source: name
        for name, outcome in outcomes.items()
        if outcome.refusal and history.accepted[name]
    }
    for name, outcome in outcomes.items():
        other, accepted = held.get(history.datasets[name].source), history.accepted[name]
        new = Reading.open(outcome.records) if other and outcome.records and accepted else None
        if new and new.said.fingerprint not in accepted:
            why = f"{name} has the same source as {other}, which refused it."
            outcomes[name] = ExportOutcome(refusal=why)
    return outcomes


def _take_export(
    history: History, survey: Survey, name: str, outcome: ExportOutcome, intent: Intent
) -> Survey:
    stored = survivors.readings(name)
    if new := next((one for one in stored if one.path == outcome.records), None):
        acceptance.accept(history, name, new, stored)
        if (schema := new.said.table_schema) and name not in survey.schemas:
            save_schema(name, schema)
            return replace(survey, schemas=survey.schemas | {name: schema})
    elif outcome.refusal:
        goes_on = bool(survivors.accepted(history, name, stored))
        tell(
            "Error",
            outcome.refusal + " This export is held back, and the last good one is used." * goes_on,
        )
        for path in filter(os.path.exists, [paths.export(name), paths.verdict(name)]):
            files.write_json(path, {})  # the refusal may quote a cell
        acceptance.hold(history, name, intent.fingerprints[name])
    return survey


def withdraw(history: History, model: folder.InService, cause: str) -> None:
    folder.withdraw(history, model)
    tell(
        "Error",
        f"served/{model.name} is withdrawn. It held a record that is to be forgotten, and cannot "
        f"be trained without it: {cause}",
    )


def close(history: History, planned: PlanOutcome, plan: Plan) -> None:
    """Each job that may be the last one that a request waits for calls this."""
    training = map(paths.dataset_of, plan.outstanding(plan.kept_checkpoints()))
    closing.close_requests(history, {*planned.blocked, *training})
