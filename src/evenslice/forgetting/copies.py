"""A forgotten subject's photos that are also stored, byte for byte, under somebody else.

The erasure removes the photos' hashes too, after which no copy could be recognised. So the journal
notes beforehand which copies stay.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.events import Copies
from evenslice.journal.history import History
from evenslice.store.hashing import among


def note_copies(history: History, snapshots: Mapping[str, list[Snapshot]]) -> None:
    """Enters the copies in the journal. Call it before the open requests' records are erased."""
    for dataset, stored in snapshots.items():
        for snapshot in filter(_has_photos, stored):
            unfinished = history.open_requests(dataset)
            ids = sorted({entry for one in unfinished for entry in (*one.ids, *one.subjects)})
            for entry, rows in _copies_in(snapshot, ids).items():
                photos, records = _as_text(rows["content"]), _as_text(rows["id_hash"])
                noted = ((one.id, one.photos, one.records) for one in history.copies[dataset])
                if (entry, photos, records) not in noted:
                    event = Copies(dataset=dataset, id=entry, photos=photos, records=records)
                    history.record(event)


def stored_copies(
    history: History, dataset: str, snapshot: Snapshot, ids: Sequence[str]
) -> list[str]:
    """The ids of other subjects' records that equal a photo which these subjects have or had."""
    if not _has_photos(snapshot):
        return []
    found = {record for rows in _copies_in(snapshot, ids).values() for record in rows["id"]}
    spellings = {spelling for entry in ids for spelling in history.spellings(entry)}
    noted = [one for one in history.copies[dataset] if one.id in spellings]
    # A copy that was renamed keeps its hash, and one that was read at another size keeps its id.
    photos = _as_hashes([text for one in noted for text in one.photos])
    records = _as_hashes([text for one in noted for text in one.records])
    stored = snapshot.stored
    is_copy = among(stored["content"], photos) | among(stored["id_hash"], records)
    return sorted(found.union(stored["id"][is_copy & ~snapshot.stored_rows_of(ids)]))


def _has_photos(snapshot: Snapshot) -> bool:
    return bool(snapshot.provenance.settings.get("images"))


def _copies_in(snapshot: Snapshot, ids: Sequence[str]) -> dict[str, pd.DataFrame]:
    """For each of these subjects that has any: the rows of others that equal one of its own."""
    is_own, contents = snapshot.stored_rows_of(ids), snapshot.stored["content"]
    is_copy = among(contents, contents[is_own]) & ~is_own
    if not is_copy.any():
        return {}
    copies = snapshot.stored.rows(np.flatnonzero(is_copy), ["id", "id_hash", "content"])
    found = {}
    for entry in snapshot.holds(ids):
        own = contents[snapshot.stored_rows_of([entry])]
        if len(rows := copies[copies["content"].isin(own)]):
            found[entry] = rows
    return found


def _as_text(hashes: pd.Series) -> list[str]:
    return [f"{one:016x}" for one in sorted(set(hashes))]


def _as_hashes(texts: list[str]) -> np.ndarray:
    return np.array([int(text, 16) for text in texts], np.uint64)
