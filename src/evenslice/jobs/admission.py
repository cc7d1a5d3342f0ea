"""What the main process does before any job: take the lock, accept requests, mend damage."""

import os
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from evenslice.config.settings import Settings
from evenslice.forgetting.deletions import accept_requests
from evenslice.jobs.blueprint import Blueprint
from evenslice.jobs.survey import Survey
from evenslice.store import files, paths, seals


def lock_folder() -> FileLock:
    """One command at a time. The system releases the lock however the process ends."""
    Path(paths.RUN).mkdir(parents=True, exist_ok=True)
    lock = _lock_at(os.path.abspath(paths.LOCK))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print("Waiting for another evenslice command in this folder to finish.", file=sys.stderr)
        lock.acquire()
    return lock


@cache
def _lock_at(path: str) -> FileLock:
    return FileLock(path, thread_local=False)


def admit(settings: Settings) -> Blueprint:
    """Call with the folder locked."""
    for name in settings.datasets:
        if accept_requests(settings, name):
            files.remove(paths.STAMPS)
    blueprint = Blueprint(Survey.take(settings))
    if not Path(paths.survey(blueprint.key)).exists():
        files.write_json(paths.survey(blueprint.key), blueprint.survey.to_dict(), indent=None)
    for path in Path().glob(paths.artifact("checkpoints", "*", "*")):
        if not seals.has_sealed_size(str(path)):
            print(f"{path} is damaged, and will be rebuilt.", file=sys.stderr)
            path.unlink()
    if not all(map(os.path.exists, blueprint.needs)):
        # Jobs read these files without Snakemake's knowing, so the plan must not outlast them.
        files.remove(paths.plan(blueprint.key))
    if not Path(paths.plan(blueprint.key)).exists():
        files.remove(paths.stamp("erase", blueprint.key))
    return blueprint
