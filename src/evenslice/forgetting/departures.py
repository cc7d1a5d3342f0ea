"""Notices records that have left a dataset, by comparing it with its earlier readings."""

from pathlib import Path

import pandas as pd

from evenslice.store import paths, tables

COLUMNS = ["id", "subject", "origin"]


def readings(dataset: str) -> list[Path]:
    return sorted(Path().glob(paths.artifact("records", dataset, "*")))


def was_read_from(dataset: str, source: str) -> bool:
    return any(tables.read_description(path)["source"] == source for path in readings(dataset))


def departed(current: str, datasets: list[str]) -> pd.DataFrame:
    """The records that an earlier reading holds and this one does not. An edited row is one."""
    earlier = [path for name in datasets for path in readings(name) if path != Path(current)]
    if not earlier:
        return pd.DataFrame(columns=COLUMNS)
    present = tables.read_table(current, ["origin"])["origin"]
    frames = (tables.read_table(path, COLUMNS) for path in earlier)
    return pd.concat(frame[~frame["origin"].isin(present)] for frame in frames).drop_duplicates(
        "id"
    )
