"""The two checks of `verify`: equal bytes, and nothing left over."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from evenslice.forgetting import departures, erasure
from evenslice.forgetting.deletions import Ledger
from evenslice.store import paths, tables
from evenslice.store.keys import file_digest

KEY = ["arm", "repeat", "candidate", "role", "shard", "slice"]


def mismatches(stored: pd.DataFrame, fresh: pd.DataFrame) -> Iterator[str]:
    """Both have the key and `path`; `stored` also `sha256`, and `fresh` the file's `copy`."""
    for row in stored.merge(fresh, "outer", KEY, suffixes=("", "_fresh")).itertuples():
        where = f"arm {row.arm}, repeat {row.repeat}, shard {row.shard}, slice {row.slice}"
        if pd.isna(row.path):
            yield f"The results lack a checkpoint for {where}. Run `evenslice run`."
        elif row.path != row.path_fresh:
            yield f"{row.path} ({where}) is from other records or settings. Run `evenslice run`."
        elif not Path(row.path).exists():
            yield f"{row.path} ({where}) is missing. Run `evenslice run`."
        elif len({file_digest(row.path), file_digest(row.copy), row.sha256}) > 1:
            yield f"{row.path} ({where}) differs from a fresh training. Run `evenslice redo train`."


def leftovers(dataset: str, survivors: Path, planned: Collection[str]) -> Iterator[str]:
    """`survivors` is a fresh reading. Plans from before a deletion are erased with it, so the
    keys in `planned` are all from after the last one."""
    ledger, present = Ledger.load(dataset), tables.read_table(survivors, ["id", "origin"])
    if ledger.requests:
        yield f"A deletion request for {dataset} is unfinished. Run `evenslice run`."
    holders = [(path, "origin") for path in departures.readings(dataset)]
    for study in erasure.studies_on(dataset):
        holders += [(Path(paths.result(study, t)), "id") for t in ("assignments", "predictions")]
    for path, column in holders:
        if (
            path.exists()
            and not tables.read_table(path, [column])[column].isin(present[column]).all()
        ):
            yield f"{path} holds a record that has left {dataset}. Run `evenslice run`."
    if ledger.receipts:
        temporary = [path for path in erasure.temporary_files() if path != Path(paths.SCRATCH)]
        for path in [*erasure.stale_files(dataset, planned), *temporary]:
            yield f"{path} is left over, and may hold a forgotten record. Run `evenslice clean`."
