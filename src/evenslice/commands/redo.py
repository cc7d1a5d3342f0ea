"""`evenslice redo`: force one phase of the pipeline to run again, by removing what it made."""

from collections.abc import Sequence

from evenslice.commands.run import run
from evenslice.config.loading import load_settings
from evenslice.night.folder import take_folder
from evenslice.plan import stored
from evenslice.plan.stored import StoredPlan
from evenslice.store import checksums, files, outputs, paths

# For each phase: the kinds of artifact that it makes, and the rule to force.
PHASES = {
    "records": ({"features"}, "read_export"),
    "plan": ({"assignments"}, ""),
    "train": ({"checkpoints", "bundles"}, ""),
    "evaluate": ({"scores", "selections", "predictions", "audits", "summaries"}, ""),
    "figures": (set(), "draw_figures"),
    "report": (set(), "write_report"),
}


def redo(configfile: str, phase: str, options: Sequence[str]) -> int:
    settings = load_settings([configfile])
    take_folder(settings.datasets)
    keys = {
        key
        for build_target, key in stored.last_plans().items()
        if build_target in settings.build_targets
    }
    plans = [one.plan for key, one in StoredPlan.all().items() if key in keys]
    made = [path for plan in plans for path in [*plan.made_from, *plan.tasks]]
    trained = [
        p for p in made if paths.kind_of(p) == "checkpoints" and checksums.is_intact(p, False)
    ]
    before = {path: checksums.sha256_of(path) for path in trained}

    def again(phase: str) -> int:
        kinds, rule = PHASES[phase]
        files.remove(
            *(one for p in made if paths.kind_of(p) in kinds for one in (p, paths.checksum_file(p)))
        )
        for study in settings.studies if phase == "evaluate" else ():
            outputs.withdraw(outputs.checksum_file_at(paths.results_checksums(study)))
        # In one run, Snakemake would repeat all that follows from a missing checkpoint.
        if phase == "train" and (status := run([configfile], ["train", *options])):
            return status
        return run([configfile], [*options, "--forcerun", rule] if rule else options)

    status = again(phase)
    # On other hardware, or with other data behind the user's own code, the scores change too.
    is_changed = any(
        checksums.is_intact(p, False) and checksums.sha256_of(p) != before[p] for p in trained
    )
    return again("evaluate") if is_changed and not status else status
