"""The steps `rebuild` and `build`: train what is due, publish it, and close the requests."""

from collections.abc import Collection

from evenslice.errors import EvensliceError, show_failure
from evenslice.forgetting import closing
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.forgetting.replanning import Planned
from evenslice.night import disk, jobs, publishing
from evenslice.night.options import TARGETS
from evenslice.night.start import Night
from evenslice.steps.work import Work
from evenslice.store import files, outputs, paths


def rebuild(night: Night, plans: KeptPlans) -> None:
    """Replaces the served models that hold a forgotten record, and builds nothing else."""
    _serve(night, plans, _outdated(night))
    # An id that no stored record has may be in the new export, and its receipt should say so.
    _close_requests(night, plans, only_matched=True)


def build(night: Night, plans: KeptPlans) -> None:
    """The served models come first, so that no study holds them up."""
    goals, selection = night.options.goals, night.options.selection
    own = plans.stored_own
    forced = jobs.forced(own, goals, selection, paths.STAMPS) if own else {}
    for output in filter(paths.is_artifact, jobs.limited(forced, selection)):
        files.remove(output, paths.checksum_file(output))
    if own:
        _announce(night, own)

    served = own.plan.model_artifacts() if own and goals.served else {}
    _serve(night, plans, {*served, *_outdated(night)})
    _close_requests(night, plans)
    if own:
        stamps = {output: job for output, job in forced.items() if not paths.is_artifact(output)}
        _build_studies(night, own, jobs.due_or_forced(own, goals, stamps))
        _close_requests(night, plans)


def _outdated(night: Night) -> list[str]:
    """The served models to replace. There are none for the target `plan`, which trains nothing."""
    if night.options.goals.only_plan:
        return []
    return [model.name for model in closing.outdated(night.history)]


def _serve(night: Night, plans: KeptPlans, names: Collection[str]) -> None:
    """Builds and publishes the served models with these names."""

    def models_in(planned: Planned) -> dict[str, str]:
        every = planned.plan.model_artifacts()
        return {name: path for name, path in every.items() if name in names}

    due: jobs.Jobs = {}
    for planned in plans.to_run:
        due |= jobs.for_artifacts(planned, models_in(planned).values())
    for planned in plans.rebuilds:
        for name in models_in(planned):
            print(f"Rebuilding served/{name}, with the settings that last built it.", flush=True)
    night.run_jobs(Work(jobs=jobs.limited(due, night.options.selection)))
    for planned in plans.to_run:
        for name in models_in(planned):
            publishing.publish(night, planned, name)


def _announce(night: Night, own: Planned) -> None:
    """Says how many training jobs are left, and how much disk they will take."""
    due = jobs.for_goals(own, TARGETS["all"])
    if own.plan.summaries() or jobs.named(due, ["train_slice"]):
        schedule = disk.in_turns(own.plan, due, night.scheduler.slots, night.scheduler.is_local)
        print(disk.announcement(own.plan, schedule), flush=True)


def _build_studies(night: Night, own: Planned, due: jobs.Jobs) -> None:
    # A served model that is still due has just failed, and the report would show the old one.
    due = jobs.limited(jobs.without(due, ["build_served"]), night.options.selection)
    schedule = disk.in_turns(own.plan, due, night.scheduler.slots, night.scheduler.is_local)
    try:
        disk.check_room(own.plan, schedule)
        for study in own.plan.summaries():
            if paths.results_stamp(study) in due:
                outputs.check_free(paths.results_checksums(study), paths.result_files(study))
        if paths.report_stamp() in due:
            outputs.check_free(paths.REPORT_CHECKSUMS, [paths.PAGE])
    except EvensliceError as error:  # a job would find out only after all the training
        show_failure(error)
        return
    night.run_jobs(Work(jobs=schedule.jobs), keep_going=bool(night.history.open_requests()))


def _close_requests(night: Night, plans: KeptPlans, only_matched: bool = False) -> None:
    if night.history.open_requests():
        closing.close_requests(night.history, _retraining(night, plans), only_matched)


def _retraining(night: Night, plans: KeptPlans) -> set[str]:
    """The datasets with training still to come."""
    if not night.context:
        return set(night.history.datasets)
    (own,) = plans.own
    unplanned = {
        study.dataset
        for build_target, study in night.context.studies.items()
        if build_target not in own.build_targets and build_target not in plans.untrainable
    }
    return unplanned | set(map(paths.dataset_of, own.plan.outstanding(own.plan.kept_checkpoints())))
