"""`evenslice accept-list`: overrule a check that keeps forgotten people from coming back."""

from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.reading import names_in
from evenslice.datasets.tables.schema import stored_schema
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.forgetting import intake, lookalikes
from evenslice.journal.events import ToldApart, Withdrawn
from evenslice.journal.history import History
from evenslice.night.folder import take_folder


def accept_list(configfile: str, name: str) -> int:
    """Each call overrules one check: the first that holds back an export or a request."""
    settings = load_settings([configfile])
    history = take_folder(settings.datasets)
    if name not in history.datasets:
        raise EvensliceError(f'There is no dataset "{name}". {suggestion(name, history.datasets)}')
    declared = history.datasets[name]
    if dataset := settings.datasets.get(name):
        declared = intake.declaration(name, dataset)
    own, listed = history.barred(name, only_own=True), intake.listed_ids(declared)
    kept = listed if declared.column == history.datasets[name].column else []
    if lost := intake.lacking(own, kept):
        outcome = _withdraw(history, name, lost, settings.datasets)
    elif others := lookalikes.predecessors(history, name):
        history.record(ToldApart(dataset=name, datasets=others))
        outcome = f"{name} is now taken to be about other people than {listing(others)}."
    elif pairs := _lookalikes(history, name, dataset, settings.seed):
        ids, like = map(list, zip(*pairs, strict=True))
        history.record(ToldApart(dataset=name, ids=ids, listed=like))
        named = listing(dict.fromkeys(ids))
        outcome = f"These ids are now taken to name other people than the listed ones: {named}."
    else:
        outcome = "Ids no longer barred: 0."
    if history.failure:
        raise history.failure
    print(f"{declared.deletions} is accepted as it is. {outcome} Run `evenslice run` to apply it.")
    return 0


def _withdraw(history: History, name: str, lost: list[str], datasets: dict[str, Dataset]) -> str:
    with history.locked():
        history.record(Withdrawn(dataset=name, ids=lost))
        intake.declare(history, datasets)
        intake.note_lists(history)
    return f"Ids no longer barred: {len(set(lost) - set(history.barred(name))):,}."


def _lookalikes(
    history: History, name: str, dataset: Dataset | None, seed: int
) -> list[tuple[str, str]]:
    """Pairs of an id and the barred id that it looks like.

    Stored ids come first, since they keep a request open. Only if there are none is the source
    read, for those that hold its export back.
    """
    barred = history.barred(name)
    found = lookalikes.stored(history, name, barred)
    unlisted = set(intake.lacking([one.stored_id for one in found], barred))
    pairs = [(one.stored_id, one.id) for one in found if one.stored_id in unlisted]
    if barred and dataset and not pairs:
        for rows in names_in(dataset, seed, stored_schema(name, dataset)):
            pairs += lookalikes.in_source(history, name, rows["subject"])
    return list(dict.fromkeys(pairs))
