"""`evenslice forget`: accept a request, erase what holds the records, and retrain."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evenslice.commands.answers import Answer
from evenslice.commands.known_ids import check_known, store_reading
from evenslice.commands.run import run
from evenslice.commands.status import served_lines
from evenslice.config.dataset import Dataset
from evenslice.datasets.records import storage
from evenslice.errors import EvensliceError, failures, listing, show_failure
from evenslice.forgetting import declared, erasure, holdings, lists, returns
from evenslice.forgetting.ledger import (
    LISTED,
    Ledger,
    Request,
    listed_column,
    source_of,
    stored_receipts,
)
from evenslice.forgetting.requests import accept, honour_lists, keep_private
from evenslice.forgetting.status import dataset_status
from evenslice.runner.admission import load_or_erase, lock_folder
from evenslice.store import artifacts, files

# The exit status of a request that is on the list, but has no receipt yet.
UNFINISHED = 4


@dataclass
class Wish:
    """What the command line asks for."""

    dataset: str
    ids: list[str]
    from_file: str | None = None
    dry_run: bool = False
    allow_unknown: bool = False
    later: bool = False
    reference: str | None = None


def forget(configfile: str, wish: Wish, options: Sequence[str], answer: Answer) -> int:
    name = wish.dataset
    answer |= {"dataset": name, "ids": wish.ids, "accepted": False, "finished": False}
    answer |= {"receipts": [], "served": []}
    siblings = _reading_the_same_source(declared.around(configfile, name), name)
    dataset, ids = siblings[name], _given_ids(wish.ids, wish.from_file)
    answer["ids"] = ids
    listed = {*lists.read_ids(dataset.list_for(name)), *Ledger.load(name).ids}
    new = [entry for entry in ids if entry not in listed]
    if wish.dry_run:
        from evenslice.commands.preview import preview

        check_known(configfile, name, dataset, new, wish.allow_unknown)
        answer["dry_run"] = list(preview(configfile, siblings, ids))
        print(*answer["dry_run"], sep="\n")
        return 0

    if artifacts.datasets():
        lock_folder()  # or another command could be erasing the files that know these ids
    was_parsed = check_known(configfile, name, dataset, new, wish.allow_unknown)
    lock_folder()
    _accept(siblings, ids, wish)
    answer["accepted"] = True
    counts = f"{len(new):,}; there already: {len(ids) - len(new):,}"
    print(f"Accepted. New on {dataset.list_for(name)}: {counts}.", flush=True)
    if wish.later:
        print("Nothing is erased yet. The next `evenslice run` or `evenslice forget` does that.")
    else:
        try:
            _carry_out(configfile, name, siblings, ids, options, was_parsed)
        except (EvensliceError, OSError) as error:
            show_failure(error)
    return _conclude(name, dataset, ids, wish.later, answer)


def _accept(siblings: dict[str, Dataset], ids: list[str], wish: Wish) -> None:
    for name, dataset in siblings.items():
        returns.check_column(name, dataset)
    keep_private(siblings)
    for name, dataset in siblings.items():
        accept(name, dataset)  # ids that were listed by hand are a request of their own
        lists.add_ids(dataset.list_for(name), ids)
        if ledger := accept(name, dataset):
            for request in _requests_for(ledger, ids, wish.reference):
                if wish.reference:
                    request["reference"] = wish.reference
                if "files_erased" not in request:
                    request["later"] = wish.later
            ledger.save()


def _requests_for(ledger: Ledger, ids: list[str], reference: str | None) -> list[Request]:
    """The open requests for just these ids. A new ticket for old ids gets a receipt of its own."""
    own = [one for one in ledger.requests if one["cause"] == LISTED and {*one["ids"]} <= {*ids}]
    if not reference:
        return own
    own = [one for one in own if one.get("reference", reference) == reference]
    closed = (
        one for _, one in stored_receipts(ledger.dataset) if one.get("reference") == reference
    )
    covered = {entry for one in own for entry in one["ids"]}.union(*(one["ids"] for one in closed))
    if rest := [entry for entry in ids if entry not in covered]:
        own.append(ledger.open_request(LISTED, rest))
        artifacts.clear_stamps()
    return own


def _carry_out(
    configfile: str,
    name: str,
    siblings: dict[str, Dataset],
    ids: list[str],
    options: Sequence[str],
    was_parsed: bool,
) -> None:
    honour_lists(siblings)
    _point_to_namesakes(name, siblings[name], ids)
    settings = load_or_erase([configfile])
    if name not in settings.datasets:
        raise EvensliceError(
            f'What held these records is erased, but {configfile} has no dataset "{name}" to '
            "retrain and to write the receipt for. Run `evenslice run` on a config that names it."
        )
    is_served = any(study.dataset == name for study in settings.served_studies.values())
    if was_parsed:
        store_reading(configfile, name, only_served=is_served)
    for reading in list(holdings.readings(name))[-1:]:
        with suppress(files.DamagedFile), files.reading(reading):
            storage.read_lean_index(reading)  # once here, and not in every job
    if not run(configfile, ["serve", *options] if is_served else options) and is_served:
        print(
            "Only what is served was rebuilt. The studies and the report wait for `evenslice run`."
        )


def _conclude(name: str, dataset: Dataset, ids: list[str], later: bool, answer: Answer) -> int:
    status, asked = dataset_status(name, dataset), set(ids)
    is_open = any(asked.intersection(request["ids"]) for request in status["open"])
    receipts = [str(path) for path, one in stored_receipts(name) if asked.intersection(one["ids"])]
    answer |= {"finished": not is_open, "receipts": receipts, "served": status["served"]}
    answer["error"] = "\n".join(failures) or None
    if later or not (is_open or (failures and status["open"])):
        return 0
    holding = [model for model in status["served"] if model["holds_forgotten"]]
    lines = ["The request is accepted, but not finished.", *served_lines(holding)]
    print(*lines, "Put the error right, and give this command again.", sep="\n", file=sys.stderr)
    return UNFINISHED


def _given_ids(ids: list[str], from_file: str | None) -> list[str]:
    if from_file and not Path(from_file).is_file():
        raise EvensliceError(f"--from: {from_file} is not a file. Give one with an id a line.")
    ids = lists.tidy_ids([*ids, *(lists.read_ids(from_file) if from_file else [])])
    if not ids:
        raise EvensliceError("Name the ids to forget, or give --from a file with an id a line.")
    if broken := [entry for entry in ids if "\n" in entry or "\r" in entry]:
        raise EvensliceError(f"{broken[0]!r} holds a line break. Give each id on its own.")
    return ids


def _reading_the_same_source(datasets: dict[str, Dataset], name: str) -> dict[str, Dataset]:
    dataset = datasets[name]
    returns.require_ids(name, dataset)
    siblings = {
        other: one for other, one in datasets.items() if source_of(one) == source_of(dataset)
    }
    for other, sibling in siblings.items():
        if listed_column(sibling) != listed_column(dataset):
            raise EvensliceError(
                f"datasets.{other} reads the same source as {name}, but names its records "
                "differently, so it would keep them. Give both the same id and subject."
            )
    return siblings


def _point_to_namesakes(name: str, dataset: Dataset, ids: list[str]) -> None:
    """Say if another dataset holds these ids. Only the user knows if they are the same people."""
    ledger = Ledger.load(name)
    ledger.describe(dataset)
    for other in set(artifacts.datasets()) - {*erasure.folders_of(ledger), *ledger.unrelated}:
        columns = {one.get("column", ledger.column) for one in holdings.readings(other).values()}
        if ledger.column in columns and (held := holdings.stored_subjects(other, ids)):
            print(
                f'Note: the dataset "{other}" also holds {listing(sorted(held))}. If these are the '
                f'same people, forget them in "{other}" too.'
            )
