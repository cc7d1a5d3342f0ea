"""The steps `read`, `try` and `decide`: from a source to an accepted export, or a held one.

Each passes on a `Verdict` for every dataset whose source has something new to say.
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
        # What a query gives is known only now.
        owner = other_owner(night.history, name, night.config)
        export = verdicts[name].export
        if owner and export and not owner.has_accepted(night.history, name, export):
            verdicts[name] = _left_to(owner, name)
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
        is_spared = options.looks_at == "none" or (
            dataset.query and (owner or options.looks_at == "files")
        )
        found = plan_reading(
            history,
            context,
            name,
            dropped.get(name, 0),
            options.waivers,
            is_own,
            afresh,
            only_if_needed=bool(is_spared),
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
            verdicts[name] = _left_to(owner, name)
    return due, verdicts


def _left_to(owner: Owner, name: str) -> Verdict:
    return Verdict(
        error=f"datasets.{name}: these settings need the source, and it has changed since its last "
        f"accepted export. Only {owner.config_file} accepts a new one, because it serves "
        f"{owner.served_name} from it. Run `evenslice run serve --configfile {owner.config_file}` "
        "first."
    )


def try_models(night: Night, context: BuildContext | None, verdicts: Verdicts) -> Verdicts:
    """The models are trained under their own keys, so those of an accepted export are kept."""
    if not context or "worse" in night.options.waivers:
        return verdicts
    verdicts, trials = dict(verdicts), list[Trial]()
    for name, verdict in verdicts.items():
        if verdict.records and verdict.compared_with:
            try:
                trials += plan_trials(night.history, context, name, verdict)
            except Unplannable as error:
                if _fails_on_accepted_records(night.history, context, error.build_target):
                    verdicts[name] = Verdict(error=str(error))  # the settings are at fault
                else:
                    verdicts[name] = verdict.held(str(error), waiver="worse")
            except FailedCheck as error:
                verdicts[name] = verdict.held(str(error), error.waiver)
            except (EvensliceError, OSError) as error:
                verdicts[name] = Verdict(error=message_of(error))
    night.run_jobs(jobs.for_trials(trials))
    repaired = set()
    for trial in trials:
        name, found = trial.dataset, Verdict.stored_at(paths.verdict(trial.served_name))
        if found.is_a_repair:
            repaired.add(name)
        if found.refusal and not verdicts[name].refusal:
            verdicts[name] = verdicts[name].held(
                verdicts[name].doubt or found.refusal, waiver="worse"
            )
        elif found.records or verdicts[name].refusal:
            continue
        elif ServedName(trial.served_name) in context.build_targets:
            verdicts[name] = verdicts[name].model_copy(update={"records": None})
        else:  # another config's fault must not hold up this one's export
            notices.warn(f"served/{trial.served_name} could not be tried on the new export.")
    for name, verdict in verdicts.items():
        if verdict.records and verdict.doubt and name not in repaired:
            verdicts[name] = verdict.held(verdict.doubt, waiver="worse")
    shutil.rmtree(paths.CURRENT, ignore_errors=True)
    return verdicts


def _fails_on_accepted_records(
    history: History, context: BuildContext, build_target: BuildTarget
) -> bool:
    snapshots = {name: survivors.snapshots(name) for name in context.datasets}
    planner = Replanner(history, snapshots, earlier={}, writes=False)
    return bool(planner.plan(context.only([build_target]), is_to_run=False).failures)


def decide(night: Night, context: BuildContext | None, verdicts: Verdicts) -> BuildContext | None:
    """Enters the verdicts in the journal. Returns the context, with any schema that is new."""
    history = night.history
    for name, verdict in _together(history, verdicts).items():
        assert context
        if verdict.records:
            new = acceptance.accept(history, name, verdict.records, night.options.waivers)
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
    """Accepting an export for one dataset would erase what another of its readers goes on from."""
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
