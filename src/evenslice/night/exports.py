"""The steps `read`, `try` and `decide`: from a source to an accepted export, or a held one.

Each passes on a `Verdict` for every dataset whose source has changed, or cannot be read.
"""

import shutil
from collections.abc import Mapping
from dataclasses import replace

from evenslice.config.build_targets import BuildTarget, ServedName
from evenslice.datasets.tables.schema import save_schema
from evenslice.errors import EvensliceError, message_of, show_failure
from evenslice.exports import acceptance
from evenslice.exports.read_plans import ReadPlan, plan_reading
from evenslice.exports.trials import Trial, plan_trials
from evenslice.exports.verdicts import FailedCheck, Verdict
from evenslice.forgetting import survivors
from evenslice.forgetting.replanning import Replanner
from evenslice.journal.history import History
from evenslice.night import jobs, notices
from evenslice.night.options import READING_RULES, Config, Options
from evenslice.night.owners import Owner, other_owner
from evenslice.night.start import Night
from evenslice.plan.context import BuildContext
from evenslice.plan.planner import Unplannable
from evenslice.store import paths

Verdicts = dict[str, Verdict]


def read(night: Night, context: BuildContext | None) -> Verdicts:
    """Stores each new export as a candidate, which does not count until it is accepted."""
    if not context:
        return {}
    is_own = context is night.context
    due, verdicts = what_to_read(
        night.history, night.config, night.options, context, night.dropped, is_own
    )
    if night.options.goals.checkpoints and not all(one.has_stored for one in due.values()):
        night.scheduler.expect_training(context)
    night.run_jobs(jobs.for_reading(due))
    verdicts |= {name: Verdict.stored_at(paths.export(name)) for name in due}
    shutil.rmtree(paths.CURRENT, ignore_errors=True)
    for name in due:
        for remark in verdicts[name].remarks:
            notices.note(remark)
        # Only now is it known whether a query gave what its owner has accepted.
        owner = other_owner(night.history, name, night.config)
        export = verdicts[name].export
        if owner and export and not owner.has_accepted(night.history, name, export):
            verdicts[name] = _only_the_owner_accepts(owner, name)
    return verdicts


def what_to_read(
    history: History,
    config: Config,
    options: Options,
    context: BuildContext,
    dropped: Mapping[str, int],
    is_own: bool = True,
) -> tuple[dict[str, ReadPlan], Verdicts]:
    """The datasets that need a job, and the verdicts that are known without one."""
    selection, due, verdicts = options.selection, {}, {}
    if selection.omitted & READING_RULES:
        return {}, {}
    afresh = selection.forces_all or bool(selection.forced & READING_RULES)
    for name, dataset in context.datasets.items():
        owner = other_owner(history, name, config)
        skips_query = bool(dataset.query and (owner or options.looks_at == "files"))
        found = plan_reading(
            history,
            context,
            name,
            dropped.get(name, 0),
            options.waivers,
            is_own,
            afresh,
            only_if_needed=skips_query or options.looks_at == "none",
        )
        if isinstance(found, Verdict):
            verdicts[name] = found
        elif not found:
            continue
        elif not owner or dataset.query or owner.has_accepted(history, name, found.export):
            due[name] = found
        elif found.has_stored:
            notices.note(
                f"{dataset.source} has changed. Only a run of {owner.config_file} accepts a new "
                "export of it, so the last accepted one is used."
            )
        else:
            verdicts[name] = _only_the_owner_accepts(owner, name)
    return due, verdicts


def _only_the_owner_accepts(owner: Owner, name: str) -> Verdict:
    return Verdict(
        error=f"datasets.{name}: these settings need the source, and it has changed since its last "
        f"accepted export. Only {owner.config_file} accepts a new one, because it serves "
        f"{owner.served_name} from it. Run `evenslice run serve --configfile {owner.config_file}` "
        "first."
    )


def try_models(night: Night, context: BuildContext | None, verdicts: Verdicts) -> Verdicts:
    """Trains the served models on each new export, and holds back one that gives a worse model.

    They are trained under their usual keys, so they are not trained again once it is accepted.
    """
    if not context or "worse" in night.options.waivers:
        return verdicts
    verdicts = dict(verdicts)
    trials: dict[str, list[Trial]] = {name: [] for name in verdicts}
    for name, verdict in verdicts.items():
        if verdict.records and verdict.compared_with:
            try:
                trials[name] = plan_trials(night.history, context, name, verdict)
            except (EvensliceError, OSError) as error:
                verdicts[name] = _without_a_trial(night.history, context, verdict, error)
    night.run_jobs(jobs.for_trials([trial for own in trials.values() for trial in own]))
    verdicts = {name: _after_trials(context, verdicts[name], trials[name]) for name in verdicts}
    shutil.rmtree(paths.CURRENT, ignore_errors=True)
    return verdicts


def _without_a_trial(
    history: History, context: BuildContext, verdict: Verdict, error: EvensliceError | OSError
) -> Verdict:
    """The export is held back only if it is its data that allows no model."""
    if isinstance(error, FailedCheck):
        return verdict.held(str(error), error.waiver)
    target = error.build_target if isinstance(error, Unplannable) else None
    if target and not _fails_on_accepted_records(history, context, target):
        return verdict.held(str(error), waiver="worse")
    return Verdict(error=message_of(error))


def _after_trials(context: BuildContext, verdict: Verdict, trials: list[Trial]) -> Verdict:
    results = {one.served_name: Verdict.stored_at(paths.verdict(one.served_name)) for one in trials}
    for served_name, result in results.items():
        if result.refusal:
            return verdict.held(verdict.doubt or result.refusal, waiver="worse")
        if result.records:
            continue
        # The trial's job has died, so nothing is known of the export.
        if ServedName(served_name) in context.build_targets:
            verdict = verdict.model_copy(update={"records": None})
        else:  # another config's fault must not hold up this one's export
            notices.warn(f"served/{served_name} could not be tried on the new export.")
    is_a_repair = any(result.is_a_repair for result in results.values())
    if verdict.records and verdict.doubt and not is_a_repair:
        return verdict.held(verdict.doubt, waiver="worse")
    return verdict


def _fails_on_accepted_records(
    history: History, context: BuildContext, build_target: BuildTarget
) -> bool:
    snapshots = {name: survivors.snapshots(name) for name in context.datasets}
    planner = Replanner(history, snapshots, earlier={}, writes=False)
    return bool(planner.plan(context.only([build_target]), is_for_building=False).failures)


def decide(night: Night, context: BuildContext | None, verdicts: Verdicts) -> BuildContext | None:
    """Enters the verdicts in the journal. Returns the context, with any schema that is new."""
    history = night.history
    for name, verdict in _together(history, verdicts).items():
        assert context
        if verdict.records:
            is_a_later_export = acceptance.replaces_another(history, name, verdict.export)
            new = acceptance.accept(history, name, verdict.records, night.options.waivers)
            if is_a_later_export:
                print(f"Accepted a new export of {name}: {len(new.index):,} records.", flush=True)
            if (schema := new.provenance.table_schema) and name not in context.schemas:
                save_schema(name, schema)
                context = replace(context, schemas=context.schemas | {name: schema})
        elif verdict.refusal:
            message = verdict.refusal
            if survivors.accepted(history, name, survivors.snapshots(name)):
                message += " This export is held back, and the last good one is used."
            show_failure(EvensliceError(message))
            owner = other_owner(history, name, night.config)
            if not owner or owner.dataset != name:
                acceptance.hold(history, name, verdict)
        elif verdict.error:
            show_failure(EvensliceError(verdict.error))
    return context


def _together(history: History, verdicts: Verdicts) -> Verdicts:
    """Datasets with the same source accept an export together, or not at all.

    If only one did, the rows that have left it would be erased from the other's records too.
    """
    verdicts = dict(verdicts)
    waiting = {
        history.datasets[name].source: name
        for name, verdict in verdicts.items()
        if not verdict.records and history.accepted[name]
    }
    for name, verdict in verdicts.items():
        other, accepted = waiting.get(history.datasets[name].source), history.accepted[name]
        if not (other and verdict.records and accepted) or verdict.export in accepted:
            continue
        if verdicts[other].refusal:
            verdicts[name] = verdict.held(
                f"{name} has the same source as {other}, which refused it."
            )
        else:
            verdicts[name] = Verdict()
    return verdicts
