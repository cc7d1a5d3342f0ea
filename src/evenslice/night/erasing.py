"""The step `erase`: plan on the survivors of the last accepted export, and remove the rest."""

from evenslice.config.build_targets import ServedName
from evenslice.errors import EvensliceError, show_failure
from evenslice.forgetting import closing, intake, survivors
from evenslice.forgetting.collector import Collector
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.night import notices
from evenslice.night.start import Night
from evenslice.plan.context import BuildContext
from evenslice.serving import folder


def is_due(night: Night) -> bool:
    """Whether a request is open, or a forgotten record has come back, as from a backup."""
    history = night.history
    if history.open_requests() or closing.outdated(history):
        return True
    barring = [name for name in history.datasets if history.barred(name)]
    with history.locked():
        intake.note_matches(history, {name: survivors.snapshots(name) for name in barring})
    return bool(history.open_requests())


def erase(night: Night, context: BuildContext | None) -> KeptPlans:
    """Returns the plans of what is left. It reads no source, and runs no job."""
    history = night.history
    # This stores the records without the barred, and plans everything on them.
    plans = KeptPlans(history, [context] if context else [], writes=True)
    collector = Collector(plans)
    collector.collect()
    for path in collector.garbage.damaged:
        notices.warn(f"{path} was missing or damaged, and will be rebuilt if it is needed.")
    for build_target, cause in plans.loses_its_files.items():
        if not (context and build_target in context.build_targets):  # else its own error is shown
            notices.warn(
                f"every checkpoint of {build_target.setting} is erased, because its last settings "
                f"cannot be planned here: {cause}"
            )
    if plans.studies_give_way_to_a_sample:
        notices.note(
            "The served models need only a sample of the records, so the rest are no longer "
            "stored, nor the studies' results. `evenslice run` makes them again."
        )
    for model in closing.outdated(history):
        if ServedName(model.name) in plans.untrainable:
            withdraw(night, model, plans.untrainable[ServedName(model.name)])
    return plans


def withdraw(night: Night, model: folder.InService, cause: str) -> None:
    folder.withdraw(night.history, model)
    show_failure(
        EvensliceError(
            f"served/{model.name} is withdrawn. It held a record that is to be forgotten, and "
            f"cannot be trained without it: {cause}"
        )
    )
