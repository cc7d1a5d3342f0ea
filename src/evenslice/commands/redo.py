"""`evenslice redo`: force one stage to run again, by removing what it made."""

from collections.abc import Sequence
from pathlib import Path

from evenslice.commands.run import run
from evenslice.config.loading import load_settings
from evenslice.jobs.admission import admit, lock_folder
from evenslice.jobs.plan import Plan, kind_of
from evenslice.store import files, paths

# For each stage: the kinds of artifact that it makes, and the fixed-name steps that show them.
STAGES = {
    "records": ({"records", "features"}, []),
    "plan": ({"samples", "assignments"}, []),
    "train": ({"checkpoints"}, []),
    "evaluate": ({"scores", "selections", "predictions", "summaries"}, ["results"]),
    "figures": (set(), ["figures", "report"]),
    "report": (set(), ["report"]),
}


def redo(configfile: str, stage: str, options: Sequence[str]) -> int:
    settings = load_settings([configfile])
    lock_folder()
    blueprint = admit(settings)
    plan = paths.plan(blueprint.key)
    kinds, steps = STAGES[stage]
    for path in [*blueprint.needs, *(Plan.read(plan).tasks if Path(plan).exists() else [])]:
        if kind_of(path) in kinds:
            files.remove(path)
    for step in steps:
        files.remove(Path(paths.STAMPS, step))
    return run(configfile, options)
