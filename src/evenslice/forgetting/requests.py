"""Accepts the ids that are new on the deletion lists, and erases what holds a listed record.

Every command that changes the folder starts with this, before it looks at a source or a study.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.images.listing import list_images
from evenslice.errors import EvensliceError
from evenslice.forgetting import erasure, repair, returns
from evenslice.forgetting.ledger import LISTED, Ledger, ledgers_for, stored_receipts
from evenslice.forgetting.lists import read_ids
from evenslice.store import artifacts, outputs, paths, privacy


def honour_lists(datasets: Mapping[str, Dataset]) -> None:
    """Call with the folder locked. It also removes damaged files, and keeps the rest private."""
    keep_private(datasets)
    repair.remove_temporary_files()
    accepted: dict[str, Ledger] = {}
    for name, dataset in datasets.items():
        # A bad list stops the run later. The ids already in the ledger must be erased first.
        with suppress(EvensliceError):
            if ledger := accept(name, dataset):
                accepted[name] = ledger
    ledgers = {one.dataset: one for item in datasets.items() for one in ledgers_for(*item)}
    urgent = (one for one in Ledger.load_all() if not all(r.get("later") for r in one.requests))
    ledgers |= {one.dataset: one for one in urgent} | accepted
    is_open = {name for name, ledger in ledgers.items() if ledger.requests}
    for name in {*datasets, *ledgers}:
        repair.repair(name, thorough=name in is_open)
    for ledger in ledgers.values():
        if ledger.ids:
            erasure.erase_listed(ledger)


def accept(name: str, dataset: Dataset) -> Ledger | None:
    """Open a request for the new ids on the list. None if the list is empty or there are no ids."""
    listed, ledger = read_ids(dataset.list_for(name)), Ledger.load(name)
    if not listed or not dataset.has_ids:
        return None
    returns.check_column(name, dataset)
    known = set(ledger.ids)
    ledger.continues += [
        other.dataset for other in returns.predecessors(name, dataset) if {*other.ids} & {*listed}
    ]
    if new := [entry for entry in listed if entry not in known]:
        ledger.ids += new
        ledger.open_request(LISTED, new)
        artifacts.clear_stamps()
    ledger.describe(dataset)
    with suppress(OSError):  # a full disk must not hold up the erasure
        ledger.save()
    return ledger


def keep_private(datasets: Mapping[str, Dataset]) -> None:
    """Nothing that comes from these datasets may be more readable than their sources."""
    masks = {name: privacy.mask_for(_source_files(d)) for name, d in datasets.items()}
    for name, mask in masks.items():
        privacy.restrict_new_files(mask)
        if not mask or not all(map(Path.exists, _source_files(datasets[name])[:1])):
            continue
        published = [s for s in outputs.result_seals().values() if s.facts["dataset"] == name]
        stored = [
            n for seal in [*published, *outputs.report_seals()] for n in outputs.own_files(seal)
        ]
        stored += [*artifacts.of_dataset(name), *artifacts.plans(), paths.ledger(name)]
        stored += [str(path) for path, _ in stored_receipts(name)]
        privacy.restrict([*stored, f"deletions/{name}.txt"], mask)


def _source_files(dataset: Dataset) -> list[Path]:
    named = [] if dataset.builtin else [Path(p) for p in (dataset.source, dataset.test_file) if p]
    return [*named, *(image for path in named if path.is_dir() for image in list_images(path)[0])]
