"""Enters the config's datasets, and the new ids on their deletion lists, in the journal."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from evenslice.config.dataset import Dataset
from evenslice.datasets.ids import lists
from evenslice.datasets.ids.normal import id_key, is_rounded, rounded_id
from evenslice.datasets.ids.request_rows import RequestRow
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting import copies, lookalikes, upgrade
from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.events import Declared, Found, IdColumn, Requested
from evenslice.journal.history import History
from evenslice.store.locations import is_url


def declaration(name: str, dataset: Dataset) -> Declared:
    is_named = dataset.name or is_url(dataset.source)
    return Declared(
        dataset=name,
        source=dataset.source if is_named else os.path.relpath(dataset.source),
        column=id_column(dataset),
        label=dataset.label,
        people=dataset.people,
        distinct_ids=dataset.distinct_ids,
        deletions=dataset.list_for(name),
    )


def id_column(dataset: Dataset) -> IdColumn:
    name = dataset.subject or dataset.id
    return IdColumn(name=name, has_ids=bool(name) or dataset.has_ids)


def listed_ids(declared: Declared) -> list[str]:
    return lists.read_ids(declared.deletions, declared.column.name)


def lacking(ids: Collection[str], others: Collection[str]) -> list[str]:
    """Those of the ids that are not among the others in any spelling."""
    written = set(others)
    if not (rest := [entry for entry in ids if entry not in written]):
        return []
    keys = set(map(id_key, others))
    return [entry for entry in rest if id_key(entry) not in keys]


def open_history(datasets: Mapping[str, Dataset], writes: bool = False) -> History:
    return take_in(History.writer() if writes else History(), datasets)


def take_in(history: History, datasets: Mapping[str, Dataset]) -> History:
    """Enters what is new in the config and on the deletion lists, and returns the same history.

    A list that cannot be used is skipped here. `check_list` reports it.
    """
    with history.locked():
        upgrade.import_ledgers(history, {name: id_column(one) for name, one in datasets.items()})
        declare(history, datasets)
        note_lists(history)
    upgrade.remove_ledgers(history)
    return history


def declare(history: History, datasets: Mapping[str, Dataset]) -> None:
    """Enters each dataset that is new, or whose settings in the journal are out of date."""
    for name, dataset in datasets.items():
        new, old = declaration(name, dataset), history.datasets.get(name)
        if old and old.column != new.column and history.barred(name, only_own=True):
            continue  # with another id column, its requests would name other people
        # Taking `people` out of a config must not let anyone back in.
        new.people = new.people or (old.people if old else None)
        if not old or any(getattr(old, key) != getattr(new, key) for key in new.model_fields_set):
            history.record(new)


def note_lists(history: History) -> None:
    """Makes a request of the ids that somebody has added to a deletion list."""
    for name, declared in history.datasets.items():
        with suppress(EvensliceError):
            new = history.not_barred(name, listed_ids(declared), only_own=True)
            new = [entry for entry in new if not is_rounded(entry)]
            if new and declared.column.has_ids:
                history.record(Requested(dataset=name, ids=new))


def note_matches(history: History, snapshots: Mapping[str, list[Snapshot]]) -> None:
    """Notes which barred ids these datasets' stored records hold.

    If such an id's request is completed already, it gets a new one. Its records have then come back
    from a backup, or have only now been recognised as that person's.
    """
    for dataset, stored in snapshots.items():
        barred = history.barred(dataset) if stored else []
        found = {entry for one in stored for entry in one.holds(barred)}
        older = upgrade.with_ids_as_typed(stored)
        doubted = {one.id for one in lookalikes.in_snapshots(history, dataset, older, barred)}
        if not (found or doubted):
            continue
        unfinished = (one for one in history.open_requests(dataset) if one.is_listed)
        returned = (found | doubted) - {entry for one in unfinished for entry in one.ids}
        for name in sorted(history.people(dataset)) if returned else ():
            if ids := sorted(returned.intersection(history.barred(name, only_own=True))):
                history.record(Requested(dataset=name, ids=ids))
                returned -= set(ids)
        if found:
            history.record(Found(dataset=dataset, ids=sorted(found)))
    copies.note_copies(history, snapshots)


def accept(
    history: History, name: str, ids: Sequence[str], ticket: str | None, later: bool
) -> None:
    """Makes one request of the ids. One that is barred already counts only under a new ticket."""
    with history.locked():
        lists.add_ids(history.datasets[name].deletions, list(ids))
        if rest := [entry for entry in ids if _is_new(history, name, entry, ticket)]:
            history.record(Requested(dataset=name, ids=rest, reference=ticket, later=later))


def _is_new(history: History, name: str, entry: str, ticket: str | None) -> bool:
    own = [one for one in history.naming(entry) if one.asked.dataset == name and entry in one.ids]
    if not any(one.is_listed for one in own):
        return True
    return ticket is not None and all(one.asked.reference != ticket for one in own)


def unseen(history: History, name: str, rows: Sequence[RequestRow]) -> list[RequestRow]:
    """The rows that no request has been made of, even one that was withdrawn since.

    A row is known by its id and its reference. Without a reference, its date counts instead.
    """
    people, new = history.people(name), dict[tuple[str, str | None], RequestRow]()
    for row in rows:
        earlier = [
            one.asked
            for one in history.naming(row.id)
            if one.is_listed and one.asked.dataset in people
        ]
        if row.reference:
            earlier = [one for one in earlier if one.reference == row.reference]
        elif row.received:
            earlier = [one for one in earlier if one.received == row.received]
        if not earlier:
            new.setdefault((id_key(row.id), row.reference or row.received), row)
    return list(new.values())


def accept_rows(
    history: History, name: str, rows: Sequence[RequestRow], later: bool = False
) -> int:
    """Makes a request of each row, so that none waits for another. Returns their number."""
    if not rows:
        return 0
    with history.locked():
        lists.add_ids(history.datasets[name].deletions, [row.id for row in rows])
        for row in rows:
            history.record(
                Requested(
                    dataset=name,
                    ids=[row.id],
                    reference=row.reference,
                    received=row.received,
                    later=later,
                )
            )
    return len(rows)


def require_ids(name: str, dataset: Dataset) -> None:
    if not dataset.has_ids:
        raise EvensliceError(
            f"datasets.{name}: forgetting needs an id column, because an edited row would come "
            f"back. Add a column of unique ids to {dataset.source}, name it with id: <column>, "
            "and run again."
        )


def check_column(history: History, name: str, dataset: Dataset) -> None:
    if (was := history.datasets[name].column) != (column := id_column(dataset)):
        raise EvensliceError(
            f"datasets.{name}: records were forgotten by {was}, but id and subject now name "
            f"{column}, which could bring them back. Restore the setting, or rewrite "
            f"{dataset.list_for(name)} in the new ids and run `evenslice accept-list {name}`."
        )


def check_list(history: History, name: str, dataset: Dataset) -> None:
    """Raises if the list, or the ids' column, no longer agrees with the journal."""
    check_column(history, name, dataset)
    listed, own = listed_ids(history.datasets[name]), history.barred(name, only_own=True)
    for entry in filter(is_rounded, history.not_barred(name, listed, only_own=True)):
        raise rounded_id(dataset.list_for(name), entry)
    if lost := lacking(own, listed):
        raise EvensliceError(
            f"The deletion list {dataset.list_for(name)} lacks {listing(lost)}, forgotten earlier. "
            f"They stay forgotten. Restore the list; the journal has every id. To let the records "
            f"back in, run `evenslice accept-list {name}`."
        )
    if listed or history.barred(name):
        require_ids(name, dataset)
