"""Remainders: a model with the departed records subtracted, for learners that can do that.

A remainder is made just before its model is erased, and the next fit starts from it. That gives the
same bytes as a fresh fit, so a failure here costs only time.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.datasets.records import storage
from evenslice.errors import EvensliceError
from evenslice.forgetting import holdings
from evenslice.learners import checkpoints, learner_named
from evenslice.learners.interface import HeadStart, Rows
from evenslice.store import artifacts, files, paths, seals, tables
from evenslice.store.columns import read_shared
from evenslice.store.hashing import among, many_among
from evenslice.store.keys import key_of
from evenslice.store.seals import Seal

# Takes a table of members, and returns a mask of the departed rows.
Departed = Callable[[pd.DataFrame], np.ndarray]


def _of_family(dataset: str, families: Collection[str] | None) -> Iterator[tuple[str, Seal]]:
    """The path and seal of each model in these families (None: in any), newest first.

    A family is a set of models that differ only in their training rows.
    """
    sealed = [seal for seal in holdings.seals_of(dataset) if seal.facts.get("family")]
    for seal in sorted(sealed, key=lambda seal: -os.path.getmtime(seal.path)):
        if families is None or seal.facts["family"] in families:
            yield next(iter(seal.checksums)), seal


def keep_remainders(
    dataset: str, doomed: Collection[str], departed: Departed, families: Collection[str] | None
) -> list[str]:
    """Store a remainder of the newest doomed model in each family (None: in every family)."""
    kept: dict[str, str] = {}
    for path, seal in _of_family(dataset, families):
        if path in doomed and seal.facts["family"] not in kept:
            with suppress(EvensliceError), files.reading(path):
                kept[seal.facts["family"]] = _subtract(path, seal, departed)
    return list(kept.values())


def _subtract(path: str, seal: Seal, departed: Departed) -> str:
    facts, dataset = seal.facts, paths.dataset_of(path)
    if seal.damaged() or not seals.is_intact(facts["trained_on"]):
        raise files.DamagedFile(path)
    members = read_shared(facts["trained_on"], tables.column_names(facts["trained_on"]))
    content = Path(path).read_bytes()
    leaving = departed(members)
    if paths.kind_of(path) == "remainders" and not leaving.any():
        return path
    gone = members[leaving]
    # The stored rows are subtracted, never the source's, which may have been edited.
    reading, positions = _find(holdings.readings(dataset), gone["digest"])
    labels = storage.read_rows(reading, positions, ["label"])["label"] if len(gone) else []
    if facts["backbone"]:
        features = artifacts.finished(dataset, "features")
        alike = (p for p in features if tables.read_description(p)["backbone"] == facts["backbone"])
        reading, positions = _find(list(alike), gone["digest"])
    rows = Rows(
        labels=pd.Index(checkpoints.recipe_in(content)["classes"]).get_indexer(labels),
        ids=np.zeros(len(gone), np.uint64),
        subjects=gone["subject_hash"].to_numpy(),
        groups=gone["group"].to_numpy() if "group" in gone else np.zeros(len(gone), np.uint64),
        load=lambda chosen: storage.read_inputs(reading, positions[chosen]),
    )
    remainder = learner_named(facts["learner"]).without(content, rows)
    remaining = holdings.store_members(facts["trained_on"], members[~leaving])
    output = paths.artifact("remainders", dataset, key_of(facts["family"], remaining))
    files.write_bytes(output, remainder)
    inherited = {name: facts[name] for name in ("family", "learner", "backbone")}
    seals.seal(output, [remaining], trained_on=remaining, **inherited)
    return output


def _find(stored: Collection[str], digests: pd.Series) -> tuple[str, np.ndarray]:
    """An intact file that has all these records, and their positions in it.

    Files and `digests` are both in id order, so the positions line up with `digests`.
    """
    for path in reversed(list(stored)):
        positions = np.flatnonzero(
            among(read_shared(path, ["digest"])["digest"].to_numpy(), digests.to_numpy())
        )
        if len(positions) == len(digests) and seals.is_intact(path):
            return path, positions
    raise files.DamagedFile("the departed records")


def head_start(dataset: str, family: str, members: str) -> HeadStart | None:
    """A stored model or remainder of this family whose rows are all among these members."""
    for path, seal in _of_family(dataset, [family]):
        with suppress(files.DamagedFile), files.reading(path):
            missing = _missing(seal.facts["trained_on"], members)
            if missing is not None and not seal.damaged():
                return HeadStart(Path(path).read_bytes(), missing)
    return None


def _missing(earlier: str, members: str) -> np.ndarray | None:
    if earlier == members:
        return np.empty(0, np.int64)
    old, new = tables.read_table(earlier), tables.read_table(members)
    if list(old) != list(new) or not seals.is_intact(earlier):
        return None
    known = many_among(new["digest"].to_numpy(), old["digest"].to_numpy())
    return np.flatnonzero(~known) if new[known].reset_index(drop=True).equals(old) else None


def remove_remainders(dataset: str) -> None:
    remainders = artifacts.finished(dataset, "remainders")
    files.remove(*remainders, *map(paths.seal, remainders))
