"""Where a forgotten person may live on: under an id spelt another way, or in another dataset."""

from collections.abc import Iterator, Sequence

import pandas as pd
from pydantic import BaseModel

from evenslice.datasets.ids.spelling import respellings
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting import survivors
from evenslice.forgetting.reading import Reading
from evenslice.journal.events import ToldApart
from evenslice.journal.history import History
from evenslice.store import artifacts
from evenslice.store.hashing import texts_among


class Elsewhere(BaseModel):
    """A dataset that a request does not reach, and the ids there that may name the same people."""

    dataset: str
    ids: list[str]
    message: str


def _undecided(history: History, name: str, other: str) -> bool:
    """Whether nothing says if the two datasets name the same people."""
    pair = {name: other, other: name}
    is_told = any(pair[one] in told.datasets for one in pair for told in history.told_apart[one])
    is_said = all(one in history.datasets and history.datasets[one].people for one in pair)
    return not (is_told or is_said or other in history.people(name))


def _other_people(history: History, name: str) -> set[str]:
    told = (one for dataset in history.people(name) for one in history.told_apart[dataset])
    return {entry for one in told for entry in one.ids}


def elsewhere(history: History, name: str, ids: Sequence[str]) -> Iterator[Elsewhere]:
    for other in set(artifacts.datasets()) - {name} if ids else ():
        is_undecided = _undecided(history, name, other)
        if not (is_undecided or other in history.people(name)):
            continue
        for reading in survivors.readings(other)[:1]:
            held = {*reading.holds(ids), *reading.holds(ids, "id_hash")} if is_undecided else set()
            held |= respellings(reading.index.frame(["subject"])["subject"], ids).keys()
            if found := sorted(held - _other_people(history, other)):
                way = (
                    "If these are the same people, forget them there too, or give both datasets "
                    "the same `people`; if not, give each its own."
                    if is_undecided
                    else "If these are the same people, forget them in that spelling too."
                )
                message = f'The dataset "{other}" still holds {listing(found)}. {way}'
                yield Elsewhere(dataset=other, ids=found, message=message)


def predecessors(history: History, name: str) -> list[str]:
    """For a dataset that has never been read: the others with its id and label columns."""
    own = history.datasets[name]
    return [
        other
        for other, one in history.datasets.items()
        if own.label and name not in history.last_export and history.barred(other, only_own=True)
        if (one.column, one.label) == (own.column, own.label) and _undecided(history, name, other)
    ]


def twins_in(history: History, name: str, subjects: pd.Series) -> dict[str, str]:
    """The ids that look like a barred one, and are not known to be somebody else's."""
    barred, known = history.barred(name), _other_people(history, name)
    twins = respellings(subjects, barred) if barred else {}
    return {entry: listed for entry, listed in twins.items() if entry not in known}


def watched(history: History, name: str) -> list[str]:
    """The ids whose lookalikes `check_export` needs."""
    others = (entry for other in predecessors(history, name) for entry in history.barred(other))
    return [*history.barred(name), *others]


def near(subjects: pd.Series, ids: Sequence[str]) -> list[str]:
    """The subjects that are one of these ids, or look like one."""
    if not ids:
        return []
    is_one = texts_among(subjects, pd.Series(ids, dtype="str"))
    return sorted({*subjects[is_one], *respellings(subjects, ids)})


def check_export(history: History, name: str, subjects: pd.Series, stored: list[Reading]) -> None:
    """Refuse an export whose subjects may include a forgotten one that the list would miss."""
    for other in predecessors(history, name):
        if held := set(near(subjects, history.barred(other))) - set(history.barred(name)):
            raise EvensliceError(
                f'The new dataset "{name}" holds {listing(sorted(held))}, forgotten in "{other}", '
                f"which has the same columns. If these are the same people, set datasets.{name}."
                f"people to {history.datasets[other].people or other}. If they are other people, "
                f"run `evenslice accept-list {name}`."
            )
    if not (twins := twins_in(history, name, subjects)):
        return
    # A lookalike is somebody else if it was stored all along, or if a first reading has both.
    apart = {entry for reading in stored for entry in reading.holds(list(twins))}
    if name not in history.last_export:
        present = set(subjects[subjects.isin(twins.values())])
        apart |= {entry for entry in twins if twins[entry] in present}
    if returned := [entry for entry in twins if entry not in apart]:
        declared = history.datasets[name]
        raise EvensliceError(
            f"{declared.source} now holds {listing(returned)}, which may be the forgotten "
            f"{listing(twins[entry] for entry in returned)} written another way. If so, export "
            f"the ids as before, or add the new spelling to {declared.deletions}. If these are "
            f"other people, run `evenslice accept-list {name}`."
        )
    history.record(ToldApart(dataset=name, ids=list(twins)))
