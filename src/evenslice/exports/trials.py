"""Plans the training of a new export's served models, so that they can be compared with today's."""

from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from evenslice.config import code
from evenslice.config.build_targets import ServedName
from evenslice.datasets.records.selection import load_records
from evenslice.errors import EvensliceError
from evenslice.exports import gate
from evenslice.exports.read_plans import users_of
from evenslice.exports.verdicts import Verdict
from evenslice.forgetting import head_starts, survivors
from evenslice.forgetting.replanning import Planned, Replanner
from evenslice.forgetting.snapshot import hash_ids
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.context import BuildContext
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.planner import make_plan
from evenslice.plan.stored import StoredPlan
from evenslice.serving import folder


class Comparison(BaseModel):
    """The spec of the job that judges one served model."""

    # The new export's model, and the file of the one that it must not be clearly worse than.
    model_artifact: str
    baseline: str
    # The new export's records, and the last accepted ones, whose validation records both score.
    records: str
    compared_with: str


@dataclass
class Trial:
    served_name: str
    dataset: str
    comparison: Comparison
    # By model artifact: the plan that makes it.
    plans: dict[str, Planned]


def plan_trials(
    history: History, context: BuildContext, dataset: str, verdict: Verdict
) -> list[Trial]:
    """One for each model that has been served. Raises if the export allows no such model."""
    published = {event.name: event for event in history.served}
    trials = []
    for build_target, alone in users_of(context, dataset).items():
        event = published.get(build_target.name)
        was_served = folder.is_in_service(build_target.name) or (event and event.version)
        if not (isinstance(build_target, ServedName) and was_served):
            continue
        if build_target in context.build_targets:
            trials.append(_trial(history, alone, dataset, verdict))
            continue
        # Another config's model is tried only with the very code that it was built with.
        with suppress(EvensliceError):
            if not code.changed_since(alone.code):
                trials.append(_trial(history, alone.taken_again(), dataset, verdict))
    return [trial for trial in trials if trial]


def _trial(history: History, context: BuildContext, dataset: str, verdict: Verdict) -> Trial | None:
    (name,), records = (one.name for one in context.served), verdict.records
    assert records and verdict.compared_with and verdict.applied
    earlier, plans, baseline = StoredPlan.all(), {}, folder.model_file(name)
    if not _is_as_published(history, name, dataset):
        # Compare with the model of the last accepted export instead, built again if need be.
        snapshots = {dataset: survivors.snapshots(dataset)}
        last = Replanner(history, snapshots, earlier, writes=True).plan(
            context, is_for_building=True
        )
        if not last.build_targets:
            gate.check_not_held(history, dataset, verdict.export, "worse")
            return None
        baseline = last.plan.model_artifacts()[name]
        plans[baseline] = last

    plan_inputs = PlanInputs(context, {dataset: records}, {dataset: verdict.applied})
    with code.pinned(context.code):
        plan = make_plan(plan_inputs, lambda _: load_records(records), stores=True)
    stored.store(plan_inputs, plan)
    earlier_plans = {key: old.plan for key, old in earlier.items()}
    head_starts.prepare(plan_inputs.key, plan, earlier_plans, hash_ids(history.barred(dataset)))
    model_artifact = plan.model_artifacts()[name]
    plans[model_artifact] = Planned(plan_inputs, plan, is_stored=True)
    comparison = Comparison(
        model_artifact=model_artifact,
        baseline=baseline,
        records=records,
        compared_with=verdict.compared_with,
    )
    return Trial(name, dataset, comparison, plans)


def _is_as_published(history: History, name: str, dataset: str) -> bool:
    """Whether evenslice itself published the model in service. Any other file may run any code.

    The journal is asked too, since the model's facts may have been restored from an older backup.
    """
    model = folder.in_service(name)
    if not model or model.dataset != dataset:
        return False
    return bool(model.facts) or model.version in {event.version for event in history.served}
