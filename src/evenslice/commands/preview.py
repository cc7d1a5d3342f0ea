"""`evenslice forget --dry-run`: what the collector would remove, and what would be retrained."""

from collections.abc import Iterator
from typing import cast

from evenslice.config.loading import load_settings
from evenslice.errors import EvensliceError
from evenslice.forgetting.collector import Collector
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.forgetting.replanning import Planned
from evenslice.journal.events import Requested
from evenslice.journal.history import History
from evenslice.night.start import context_of
from evenslice.plan.specs import EnsembleEntry, SummarySpec
from evenslice.plan.tasks import Task
from evenslice.reporting.wording import joined
from evenslice.store import checksums, paths


def preview(configfile: str, history: History, name: str, ids: list[str]) -> Iterator[str]:
    """The lines to print. The request is added to `history`, which therefore must not write."""
    if new := sorted(set(ids) - set(history.barred(name))):
        history.record(Requested(dataset=name, ids=new))
    contexts, problems = [], []
    try:
        settings = load_settings([configfile])
        is_served = settings.serves_any_of(history.people(name))
        contexts = [
            context_of(settings, settings.served_targets if is_served else settings.build_targets)
        ]
    except EvensliceError as error:
        problems = [str(error)]
    collector = Collector(KeptPlans(history, contexts))
    doomed = [path for path in collector.garbage.files if path.endswith(".safetensors")]
    yield f"Stored checkpoints that hold these records, or may, and would go: {len(doomed):,}."
    for context, own in zip(contexts, collector.plans.own, strict=True):
        problems += own.failures.values()
        if own.build_targets:
            yield from _retraining(own)
        if own.build_targets != context.build_targets and not own.failures:
            yield (
                "The source would be read, and everything trained, since no stored records fit "
                "these settings. That is so before a first run, and once after an upgrade."
            )
    yield from (f"This could not be retrained until it is put right: {one}" for one in problems)
    yield "Nothing was changed."


def _retraining(own: Planned) -> Iterator[str]:
    plan = own.plan
    training = plan.of_kind("checkpoints")
    due = plan.outstanding(plan.kept_checkpoints(), exists=checksums.is_intact)
    work = {path: task for path, task in due.items() if paths.kind_of(path) == "checkpoints"}
    for study, summary in plan.summaries().items():
        spec = plan.spec(own.key, summary)
        for entry in cast(SummarySpec, spec)["ensembles"]:
            yield from _describe(study, entry, work)
    if not plan.summaries():
        names = joined(f"served/{name}" for name in plan.model_artifacts())
        yield f"This would rebuild only {names}: {len(work):,} of {len(training):,} checkpoints."
        return
    share = _samples(work) / max(_samples(training), 1)
    yield (
        f"This would retrain {len(work):,} of {len(training):,} checkpoints, which is {share:.1%} "
        "of the training of all arms together."
    )


def _samples(tasks: dict[str, Task]) -> int:
    return sum(task.samples for task in tasks.values())


def _describe(study: str, entry: EnsembleEntry, work: dict[str, Task]) -> Iterator[str]:
    if due := [one for one in entry["checkpoints"] if one["path"] in work]:
        share = sum(one["samples"] for one in due) / sum(
            one["samples"] for one in entry["checkpoints"]
        )
        first = {one["shard"]: one["slice"] for one in sorted(due, key=lambda one: -one["slice"])}
        places = joined(f"shard {shard} from slice {first[shard]}" for shard in sorted(first))
        ensemble = f"{study}, {entry['arm']}, repeat {entry['repeat']}"
        how = (
            "by subtracting, where it can be"
            if due[0]["update"]
            else f"{share:.0%} of its own training"
        )
        yield f"{ensemble}: {places} ({how})"
