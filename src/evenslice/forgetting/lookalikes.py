"""Where a forgotten person may live on: under an id that looks like theirs, or in another dataset.

`0417` and `417` may be one person or two. While one is stored, a request for the other stays open,
until the user lists it too or says that it is somebody else.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from evenslice.datasets.ids.arrays import named_by
from evenslice.datasets.ids.normal import id_key
from evenslice.datasets.ids.spelling import lookalike_pairs
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting import copies, survivors
from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.history import History, Request
from evenslice.store import artifacts
from evenslice.store.hashing import texts_among


class Lookalike(BaseModel):
    """A requested id, and a stored one that may name the same person."""

    id: str
    stored_id: str
    dataset: str

    @property
    def message(self) -> str:
        return (
            f'{self.dataset} still holds "{self.stored_id}", which looks like "{self.id}", so that '
            f'request stays open. If it is the same person, forget "{self.stored_id}" too. If not, '
            f"run `evenslice accept-list {self.dataset}`, or set datasets.{self.dataset}."
            "distinct_ids to true if such ids are always different people."
        )


class Elsewhere(BaseModel):
    """Where a request does not reach: ids that may name the same people, or copies of photos."""

    kind: Literal["ids", "photos"] = "ids"
    dataset: str
    ids: list[str]
    message: str


def undecided(
    history: History, name: str, pairs: Collection[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Each pair is an id of this dataset and a listed one. Leaves out those told apart."""
    if not pairs or _has_distinct_ids(history, name):
        return []
    apart: dict[str, set[str]] = defaultdict(set)
    for event in (one for dataset in history.people(name) for one in history.told_apart[dataset]):
        for entry, listed in zip(event.ids, event.listed, strict=False):
            apart[id_key(entry)].add(id_key(listed))
    return [(one, listed) for one, listed in pairs if id_key(listed) not in apart[id_key(one)]]


def _has_distinct_ids(history: History, name: str) -> bool:
    return name in history.datasets and history.datasets[name].distinct_ids


def in_snapshots(
    history: History, name: str, snapshots: list[Snapshot], ids: Sequence[str]
) -> list[Lookalike]:
    if not ids or _has_distinct_ids(history, name):
        return []
    pairs = {pair for snapshot in snapshots for pair in snapshot.lookalikes_of(ids)}
    return [
        Lookalike(id=listed, stored_id=entry, dataset=name)
        for entry, listed in undecided(history, name, sorted(pairs))
    ]


def stored(history: History, name: str, ids: Sequence[str]) -> list[Lookalike]:
    """The look-alikes of these ids in all datasets of this one's people."""
    return [
        lookalike
        for dataset in sorted(history.people(name) if ids else ())
        for lookalike in in_snapshots(history, dataset, survivors.snapshots(dataset), ids)
    ]


def being_erased(
    history: History, name: str, ids: Sequence[str], requests: Collection[Request]
) -> set[str]:
    """Those of the ids that have a look-alike in one of these requests.

    Its records may be gone from the stored files, and still be in a served model.
    """
    listed = (one for one in history.reaching(name, requests) if one.is_listed)
    others = [entry for one in listed for entry in one.ids]
    pairs = lookalike_pairs(others, ids) if others else []
    return {listed for _, listed in undecided(history, name, pairs)}


def beyond_doubt(history: History, finished: list[Request]) -> list[Request]:
    """Of the requests whose own records are all gone: those that no look-alike keeps open."""
    unfinished, doubted = set(history.open_requests()).difference(finished), set()
    for name in {one.asked.dataset for one in finished if one.is_listed}:
        own = [one for one in finished if one.is_listed and one.asked.dataset == name]
        ids = [entry for one in own for entry in one.ids]
        in_doubt = {one.id for one in stored(history, name, ids)}
        in_doubt |= being_erased(history, name, ids, unfinished)
        doubted |= {one for one in own if not in_doubt.isdisjoint(one.ids)}
    return [one for one in finished if one not in doubted]


def of_open_requests(history: History) -> list[Lookalike]:
    """What the user has to decide before these can be completed."""
    ids: dict[str, list[str]] = defaultdict(list)
    for request in history.open_requests():
        if request.is_listed and request.erased:
            ids[request.asked.dataset] += request.ids
    return [one for name in sorted(ids) for one in stored(history, name, ids[name])]


def _may_be_the_same_people(history: History, name: str, other: str) -> bool:
    """Whether nothing says if the two datasets name the same people."""
    pair = {name: other, other: name}
    are_told_apart = any(
        pair[one] in event.datasets for one in pair for event in history.told_apart[one]
    )
    both_name_their_people = all(
        one in history.datasets and history.datasets[one].people for one in pair
    )
    return not (are_told_apart or both_name_their_people or other in history.people(name))


def elsewhere(history: History, name: str, ids: Sequence[str]) -> Iterator[Elsewhere]:
    for other in sorted(set(artifacts.datasets()) - {name}) if ids else ():
        if not _may_be_the_same_people(history, name, other):
            continue
        for snapshot in survivors.snapshots(other)[:1]:
            held = {*snapshot.holds(ids), *snapshot.holds(ids, "id")}
            held |= {one.stored_id for one in in_snapshots(history, other, [snapshot], ids)}
            if found := sorted(held):
                message = (
                    f'The dataset "{other}" still holds {listing(found)}. If these are the same '
                    "people, forget them there too, or give both datasets the same `people`; if "
                    "not, give each its own."
                )
                yield Elsewhere(dataset=other, ids=found, message=message)
    for dataset in sorted(history.people(name)) if ids else ():
        for snapshot in survivors.snapshots(dataset)[:1]:
            if found := copies.stored_copies(history, dataset, snapshot, ids):
                message = (
                    f'The dataset "{dataset}" still holds the same photos under another subject: '
                    f"{listing(found)}. If they show the same person, remove them from the source "
                    "and run again, or forget that subject too."
                )
                yield Elsewhere(kind="photos", dataset=dataset, ids=found, message=message)


def predecessors(history: History, name: str) -> list[str]:
    """For a dataset that has never been read: the others with its id and label columns."""
    own = history.datasets[name]
    return [
        other
        for other, one in history.datasets.items()
        if own.label and name not in history.last_export and history.barred(other, only_own=True)
        if (one.column, one.label) == (own.column, own.label)
        if _may_be_the_same_people(history, name, other)
    ]


def in_source(history: History, name: str, subjects: pd.Series) -> list[tuple[str, str]]:
    """The subjects that would be stored although they look like a barred id, each with that id."""
    barred = history.barred(name)
    pairs = undecided(history, name, lookalike_pairs(subjects, barred))
    keys = set(map(id_key, barred)) if pairs else set()
    return [(entry, listed) for entry, listed in pairs if id_key(entry) not in keys]


def watched(history: History, name: str) -> list[str]:
    """The ids whose lookalikes `check_export` needs."""
    others = (entry for other in predecessors(history, name) for entry in history.barred(other))
    return [*history.barred(name), *others]


def near(subjects: pd.Series, ids: Sequence[str]) -> list[str]:
    """Those of the ids that name one of the subjects, and the subjects that look like an id."""
    if not ids:
        return []
    is_named = named_by(subjects, ids) | texts_among(subjects, pd.Series(ids, dtype="str"))
    keys = set(map(id_key, subjects[is_named]))
    present = [entry for entry in ids if id_key(entry) in keys] if keys else []
    return sorted({*present, *(subject for subject, _ in lookalike_pairs(subjects, ids))})


def check_export(history: History, name: str, subjects: pd.Series, earlier: list[Snapshot]) -> None:
    """Refuse an export whose subjects may include a forgotten one that the list would miss."""
    for other in predecessors(history, name):
        if held := set(near(subjects, history.barred(other))) - set(history.barred(name)):
            raise EvensliceError(
                f'The new dataset "{name}" holds {listing(sorted(held))}, forgotten in "{other}", '
                f"which has the same columns. If these are the same people, set datasets.{name}."
                f"people to {history.datasets[other].people or other}. If they are other people, "
                f"run `evenslice accept-list {name}`."
            )
    if not (pairs := in_source(history, name, subjects)):
        return
    # One that is stored already is no reason to refuse the export: it keeps the request open.
    known = {entry for one in earlier for entry in one.holds([entry for entry, _ in pairs])}
    if name not in history.last_export:  # nor is one that a first export has beside the listed id
        waiting = {entry for one in history.open_requests() for entry in one.ids} & set(subjects)
        known |= {entry for entry, listed in pairs if listed in waiting}
    if returned := {entry: listed for entry, listed in pairs if entry not in known}:
        declared = history.datasets[name]
        raise EvensliceError(
            f"{declared.source} now holds {listing(returned)}, which may be the forgotten "
            f"{listing(returned.values())} written another way. If so, export the ids as before, "
            f"or add the new spelling to {declared.deletions}. If these are other people, run "
            f"`evenslice accept-list {name}`, or set datasets.{name}.distinct_ids to true."
        )
