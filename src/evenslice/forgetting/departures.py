"""Notices records that have left a dataset, by comparing it with its earlier readings."""

from pathlib import Path

import pandas as pd

from evenslice.datasets import storage
from evenslice.evaluation.scopes import group_columns, group_key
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


def vanished_keys(current: str, datasets: list[str]) -> set[tuple[str, str]]:
    """The (scope, key) of each class and group that only departed records had."""

    def keys(rows: pd.DataFrame) -> set[tuple[str, str]]:
        groups = {group_key(name, value) for name in group_columns(rows) for value in {*rows[name]}}
        return {("class", label) for label in {*rows["label"]}} | {("group", key) for key in groups}

    def read(path: str | Path) -> pd.DataFrame:
        return tables.read_table(path, ["origin", "label", *storage.groups_in(str(path))])

    present = read(current)
    earlier = (read(path) for name in datasets for path in readings(name))
    gone = (keys(rows[~rows["origin"].isin(present["origin"])]) for rows in earlier)
    return set().union(*gone) - keys(present)


def ever_held(ids: set[str], datasets: list[str]) -> set[str]:
    earlier = (tables.read_table(p, ["subject"]) for name in datasets for p in readings(name))
    return {entry for rows in earlier for entry in rows["subject"][rows["subject"].isin(ids)]}
