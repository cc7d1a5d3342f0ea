"""`evenslice accept-list`: overrule a check that keeps forgotten people from coming back."""

from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.records.building import read_source
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.forgetting import returns
from evenslice.forgetting.ledger import Ledger, ledgers_for, listed_column
from evenslice.forgetting.lists import read_ids
from evenslice.forgetting.requests import keep_private
from evenslice.forgetting.spelling import respellings
from evenslice.runner.admission import lock_folder


def accept_list(configfile: str, name: str) -> int:
    """Each call overrules one check: the first that would stop a run."""
    settings = load_settings([configfile])
    if name not in settings.datasets:
        raise EvensliceError(f'There is no dataset "{name}". {suggestion(name, settings.datasets)}')
    lock_folder()
    dataset = settings.datasets[name]
    keep_private({name: dataset})
    listed = read_ids(dataset.list_for(name))
    outcome = _unbar_unlisted(name, dataset, listed) or _set_apart(name, dataset)
    if not outcome:
        twins = (
            respellings(read_source(dataset, settings.seed, {}).rows["subject"], listed)
            if listed
            else {}
        )
        outcome = _admit_twins(name, set(twins))
    print(
        f"{dataset.list_for(name)} is accepted as it is. {outcome} Run `evenslice run` to apply it."
    )
    return 0


def _unbar_unlisted(name: str, dataset: Dataset, listed: list[str]) -> str:
    dropped, on_list = set(), set(listed)
    for ledger in ledgers_for(name, dataset):
        kept = on_list if ledger.column in {"", listed_column(dataset)} else set()
        if lost := set(ledger.ids) - kept:
            dropped |= lost
            ledger.ids = [entry for entry in ledger.ids if entry in kept]
            ledger.column = listed_column(dataset)
            ledger.save()
    return f"Ids no longer barred: {len(dropped - on_list):,}." if dropped else ""


def _set_apart(name: str, dataset: Dataset) -> str:
    if not (others := [other.dataset for other in returns.predecessors(name, dataset)]):
        return ""
    ledger = Ledger.load(name)
    ledger.unrelated += others
    ledger.describe(dataset)
    ledger.save()
    return f"{name} is now taken to be about other people than {listing(others)}."


def _admit_twins(name: str, twins: set[str]) -> str:
    ledger = Ledger.load(name)
    if not (new := sorted(twins - set(ledger.other_people))):
        return "Ids no longer barred: 0."
    ledger.other_people += new
    ledger.save()
    return f"These ids are now taken to name other people than the listed ones: {listing(new)}."
