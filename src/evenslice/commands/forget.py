"""`evenslice forget` and `evenslice accept-list`."""

from collections.abc import Sequence
from pathlib import Path

from evenslice.commands.run import run
from evenslice.config.loading import load_settings
from evenslice.config.settings import Settings
from evenslice.datasets.downloads import builtin_files
from evenslice.datasets.source import Source
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.forgetting import deletions, departures
from evenslice.jobs.admission import lock_folder
from evenslice.jobs.reading import open_source


def forget(
    configfile: str,
    name: str,
    ids: list[str],
    from_file: str | None,
    dry_run: bool,
    allow_unknown: bool,
    options: Sequence[str],
) -> int:
    settings = load_settings([configfile])
    siblings = _reading_the_same_source(settings, name)
    if from_file and not Path(from_file).is_file():
        raise EvensliceError(f"--from: {from_file} is not a file. Give one with an id a line.")
    ids = deletions.tidy_ids([*ids, *(deletions.read_ids(from_file) if from_file else [])])
    if not ids:
        raise EvensliceError("Name the ids to forget, or give --from a file with an id a line.")
    if broken := [entry for entry in ids if "\n" in entry or "\r" in entry]:
        raise EvensliceError(f"{broken[0]!r} holds a line break. Give each id on its own.")
    if settings.datasets[name].builtin:
        builtin_files(settings.datasets[name], download=True)
    listed = set(deletions.read_ids(settings.deletion_list(name)))
    if new := [entry for entry in ids if entry not in listed]:
        _check_known(name, open_source(settings, name), new, allow_unknown)
    if dry_run:
        from evenslice.commands.preview import preview

        print(preview(settings, siblings, ids))
        return 0

    lock_folder()
    # Checked as the lists will be, so that a command which was cut short can be given again.
    for sibling in siblings:
        deletions.check_list(settings, sibling, adding=ids)
    for sibling in siblings:
        deletions.add_ids(settings.deletion_list(sibling), ids)
    print(
        f"Accepted. New on {settings.deletion_list(name)}: {len(new):,}; "
        f"there already: {len(ids) - len(new):,}.",
        flush=True,
    )
    return run(configfile, options)


def _check_name(settings: Settings, name: str) -> None:
    if name not in settings.datasets:
        raise EvensliceError(f'There is no dataset "{name}". {suggestion(name, settings.datasets)}')


def _reading_the_same_source(settings: Settings, name: str) -> list[str]:
    _check_name(settings, name)
    dataset = settings.datasets[name]
    deletions.require_ids(name, dataset)
    siblings = {
        other: declared
        for other, declared in settings.datasets.items()
        if deletions.source_of(declared) == deletions.source_of(dataset)
    }
    for other, declared in siblings.items():
        if deletions.listed_column(declared) != deletions.listed_column(dataset):
            raise EvensliceError(
                f"datasets.{other} reads the same source as {name}, but names its records "
                "differently, so it would keep them. Give both the same id and subject."
            )
    return list(siblings)


def _check_known(name: str, source: Source, ids: list[str], allow_unknown: bool) -> None:
    """An id that has just been removed from the source is still known."""
    subjects = source.rows["subject"]
    unknown = set(ids) - set(subjects[subjects.isin(ids)])
    unknown -= departures.ever_held(unknown, [name]) if unknown else set()
    for record in source.rows[source.rows["id"].isin(unknown)][:1].itertuples():
        raise EvensliceError(
            f'"{record.id}" is a record of the subject "{record.subject}". {name} forgets whole '
            "subjects: give the subject's id. Nothing was changed."
        )
    if unknown and not allow_unknown:
        typed = min(unknown)
        plain = typed.casefold().lstrip("0")
        known = subjects.str.casefold().str.lstrip("0")
        for near in subjects[known.isin([plain, plain.partition("/")[2] or plain])][:1]:
            raise EvensliceError(
                f'{name} has no "{typed}". Did you mean "{near}"? Nothing was changed.'
            )
        raise EvensliceError(
            f"{name} has no {listing(sorted(unknown))}. Nothing was changed. Check the spelling, "
            "or add --allow-unknown to bar the id from later exports all the same."
        )


def accept_list(configfile: str, name: str) -> int:
    settings = load_settings([configfile])
    _check_name(settings, name)
    lock_folder()
    dataset, listed = settings.datasets[name], deletions.read_ids(settings.deletion_list(name))
    dropped = set()
    for ledger in deletions.Ledger.load_all():
        if ledger.concerns(name, dataset):
            kept = set(listed) if ledger.column == deletions.listed_column(dataset) else set()
            dropped |= set(ledger.ids) - set(listed)
            deletions.adopt(ledger, dataset, [entry for entry in ledger.ids if entry in kept])
    print(
        f"{settings.deletion_list(name)} now counts as it stands. Ids no longer barred: "
        f"{len(dropped):,}. Run `evenslice run` to apply it."
    )
    return 0
