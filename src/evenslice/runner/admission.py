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
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.tables.schema import schema_path, stored_schema
from evenslice.errors import EvensliceError, message_of
from evenslice.forgetting import intake, survivors, upgrade
from evenslice.forgetting.collector import Collector
from evenslice.journal import aliases, receipts
from evenslice.journal.chain import HEADS
from evenslice.journal.history import History
from evenslice.plan.survey import Survey
from evenslice.steps import triggers
from evenslice.steps.job import ExportOutcome, Intent, PlanOutcome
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


def admit(history: History, survey: Survey, is_own: bool) -> bool:
    """Returns whether planning is due. Unless the history `writes`, this changes nothing.

    A survey that is not the config's own may be out of date, so its sources are read only if no
    stored records will do.
    """
    found = {name: _export_of(history, survey, name, is_own) for name in survey.datasets}
    intent = Intent(
        survey=survey.to_dict(),
        fingerprints={name: one[0] for name, one in found.items()},
        allowed=[check for check, variable in WAIVERS.items() if os.getenv(variable)],
    )
    is_read = all(outcome and outcome.records for _, outcome in found.values())
    is_due = not (is_read and _is_settled(history, survey, intent))
    if history.writes:
        files.remove(paths.MESSAGES, *artifacts.run_logs())
        if is_due:
            shutil.rmtree(paths.CURRENT, ignore_errors=True)
            files.write_json(paths.INTENT, intent.model_dump())
            for name, (_, outcome) in found.items():
                if outcome:
                    files.write_json(paths.export(name), outcome.model_dump())
    return is_due


def _export_of(
    history: History, survey: Survey, name: str, is_own: bool
) -> tuple[str | None, ExportOutcome | None]:
    """The source's fingerprint, and what comes of reading it if that is known already."""
    dataset, barred = survey.datasets[name], history.barred(name)
    stored = survivors.accepted(history, name, survivors.readings(name))
    stored = [one for one in stored if one.said.basis == survey.basis(name)]
    try:
        if is_own:
            intake.check_list(history, name, dataset)
        elif stored or intake.declaration(name, dataset).source != history.datasets[name].source:
            return None, ExportOutcome()
        now = fingerprint(dataset, download=history.writes)
    except (EvensliceError, OSError) as error:
        return None, ExportOutcome(refusal=message_of(error))
    waiting = (one for one in history.reaching(name) if one.is_listed and not one.erased)
    sought = [entry for one in waiting for entry in one.ids if entry not in one.found]
    same = (
        one.path
        for one in stored
        if one.said.fingerprint == now and one.answers_for(barred, sought)
    )
    return now, ExportOutcome(records=path) if (path := next(same, None)) else None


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
        images = (image for path in named if path.is_dir() for image in list_images(path)[0])
        privacy.restrict_new_files(mask := privacy.mask_for([*named, *images]))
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
