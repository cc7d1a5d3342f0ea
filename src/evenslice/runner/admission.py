"""What the main process does before any job: take the lock, and find out what is due."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from evenslice.config.dataset import Dataset
from evenslice.config.settings import Settings
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.sources.files import part_files
from evenslice.datasets.tables.schema import schema_path, stored_schema
from evenslice.errors import EvensliceError
from evenslice.exports.orders import Order
from evenslice.forgetting import intake, upgrade
from evenslice.forgetting.collector import Collector
from evenslice.journal import aliases, receipts
from evenslice.journal.chain import HEADS
from evenslice.journal.history import History
from evenslice.plan.survey import Survey
from evenslice.steps import triggers
from evenslice.steps.job import Intent, PlanOutcome
from evenslice.store import artifacts, files, outputs, paths, privacy

# Set by --allow-vanished and --allow-worse.
WAIVERS = {"vanished": "EVENSLICE_ALLOW_VANISHED", "worse": "EVENSLICE_ALLOW_WORSE"}


def lock_folder() -> FileLock:
    """One command at a time. The system releases the lock however the process ends."""
    Path(paths.RUN).mkdir(parents=True, exist_ok=True)
    lock = _lock_at(os.path.abspath(paths.LOCK))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print("Waiting for another evenslice command in this folder to finish.", flush=True)
        lock.acquire()
    return lock


@cache
def _lock_at(path: str) -> FileLock:
    return FileLock(path, thread_local=False)


def take_folder(datasets: Mapping[str, Dataset]) -> History:
    """How every command that changes artifacts begins."""
    keep_private(datasets)
    lock_folder()
    history = intake.open_history(datasets, writes=True)
    upgrade.convert_artifacts(history)
    return history


def erase_without_a_run(datasets: Mapping[str, Dataset]) -> None:
    """When the config, or the run, fails before it has collected."""
    if paths.is_project():
        history = take_folder(datasets)
        if any(one.stands for one in history.requests.values()):
            Collector(history, writes=True).collect()


def survey_of(settings: Settings, names: Collection[str]) -> Survey:
    used = {settings.all_studies[name].dataset for name in names}
    schemas = {name: stored_schema(name, settings.datasets[name]) for name in used}
    return Survey.take(settings, names, {name: one for name, one in schemas.items() if one})


def admit(history: History, survey: Survey, orders: Mapping[str, Order]) -> bool:
    """Returns whether planning is due. Unless the history `writes`, this changes nothing."""
    intent = Intent(
        survey=survey.to_dict(),
        fingerprints={name: order.fingerprint for name, order in orders.items()},
        allowed=waived(),
    )
    is_read = all(order.outcome and order.outcome.records for order in orders.values())
    is_due = not (is_read and _is_settled(history, survey, intent))
    if history.writes:
        files.remove(paths.MESSAGES, *artifacts.run_logs())
        if is_due:
            shutil.rmtree(paths.CURRENT, ignore_errors=True)
            files.write_json(paths.INTENT, intent.model_dump())
            for name, order in orders.items():
                if order.outcome:
                    files.write_json(paths.export(name), order.outcome.model_dump())
                files.write_json(
                    paths.order(name), order.model_dump(exclude={"outcome": {"refusal"}})
                )
    return is_due


def waived() -> list[str]:
    return [check for check, variable in WAIVERS.items() if os.getenv(variable)]


def _is_settled(history: History, survey: Survey, intent: Intent) -> bool:
    """Whether the last run planned just this, and the disk is as it left it.

    A dry run needs only the plan to hold, so that it can show the jobs that are to come.
    """
    with suppress(files.DamagedFile), files.reading(paths.PLANNED):
        planned = PlanOutcome(**files.read_json(paths.PLANNED))
        is_same = files.json_bytes(intent.model_dump()) == Path(paths.INTENT).read_bytes()
        if not is_same or (history.writes and history.open_requests()):
            return False
        collector = Collector(History(), [survey])
        (own,) = collector.own
        is_planned = (own.key, own.names, own.is_stored) == (planned.key, survey.names, True)
        if not is_planned or collector.garbage.paths or (history.writes and collector.requests):
            return False
        due = triggers.due(history, own.blueprint, own.plan)
        return all(triggers.is_pulled(name, trusts_times=not history.writes) for name in due)
    return False


def keep_private(datasets: Mapping[str, Dataset]) -> None:
    """Nothing that comes from these datasets may be more readable than their sources."""
    if not datasets and os.path.exists(paths.JOURNAL):  # the config cannot be read
        privacy.restrict_new_files(privacy.mask_for([paths.JOURNAL]))
    for name, dataset in datasets.items():
        named = (
            [] if dataset.builtin else [Path(p) for p in (dataset.source, dataset.test_file) if p]
        )
        inside = (file for path in named if path.is_dir() for file in _files_in(path, dataset))
        privacy.restrict_new_files(mask := privacy.mask_for([*named, *inside]))
        if mask and named[0].exists():
            stored = [path for seal in outputs.all_seals() for path in outputs.own_files(seal)]
            stored += [*artifacts.of_dataset(name), *artifacts.plans(), *receipts.stored()]
            stored += [str(path) for path in Path(paths.RUN).glob("*/*.json")]
            stored += [
                paths.JOURNAL,
                *HEADS,
                aliases.FILE,
                paths.LAST_PLANS,
                paths.SERVED_BY,
                str(schema_path(name)),
            ]
            privacy.restrict([*stored, f"deletions/{name}.txt"], mask)


def _files_in(folder: Path, dataset: Dataset) -> list[Path]:
    with suppress(EvensliceError, OSError):  # reading it reports that
        return part_files(folder) if dataset.is_own_table else list_images(folder)[0]
    return list(folder.glob("**/*.*"))
