"""`evenslice clean`: free what none of the given configs needs."""

import subprocess
import sys
from pathlib import Path

from rich.filesize import decimal

from evenslice.commands.run import snakemake_arguments
from evenslice.config.loading import load_settings
from evenslice.errors import EvensliceError
from evenslice.forgetting import erasure
from evenslice.jobs.admission import lock_folder
from evenslice.jobs.blueprint import Blueprint
from evenslice.jobs.forgetting import named_keys
from evenslice.jobs.plan import Plan
from evenslice.jobs.survey import Survey
from evenslice.store import files, paths


def clean(configfiles: list[str]) -> int:
    configs = [load_settings([file]) for file in configfiles]
    for file in configfiles:
        # Planning also notices records that have left, while the old readings are still there.
        command = [sys.executable, "-m", "snakemake", *snakemake_arguments(file, ["plan"])]
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            return 1
    lock_folder()
    blueprints = [Blueprint(Survey.take(settings)) for settings in configs]
    named: set[str] = set()
    kept: set[str] = set()
    for blueprint in blueprints:
        if not Path(paths.plan(blueprint.key)).exists():
            raise EvensliceError("A source or a config changed just now. Run clean again.")
        plan = Plan.read(paths.plan(blueprint.key))
        named |= named_keys(blueprint, plan)
        kept |= {paths.key_in(path) for path in plan.kept_checkpoints()}

    before = _used_bytes()
    for summary in Path().glob(paths.study_summary("*")):
        if not any(summary.parent.name in settings.studies for settings in configs):
            erasure.remove_results(summary.parent.name)
    stale = [
        path for name in erasure.datasets_on_disk() for path in erasure.stale_files(name, named)
    ]
    # `keep: final` names these, but was set only after they had been stored.
    stale += [
        path
        for path in Path(paths.ARTIFACTS).glob("*/checkpoints/*")
        if paths.key_in(path) not in kept
    ]
    plans = erasure.stale_plans({blueprint.key for blueprint in blueprints})
    for path in [*stale, *plans, *erasure.temporary_files()]:
        files.remove(path)
    print(f"Freed {decimal(before - _used_bytes())}.")
    return 0


def _used_bytes() -> int:
    found = (
        path for folder in (paths.ARTIFACTS, paths.RESULTS) for path in Path(folder).rglob("*")
    )
    return sum(path.stat().st_size for path in found if path.is_file())
