"""The two checks of `verify`: equal bytes, and nothing left over."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import pandas as pd

from evenslice.evaluation.publishing import CHECKPOINT_KEY
from evenslice.forgetting.status import dataset_status
from evenslice.journal.history import History
from evenslice.plan.training_facts import hardware_behind
from evenslice.serving import folder
from evenslice.store import paths
from evenslice.store.keys import file_digest


def mismatches(stored: pd.DataFrame, fresh: pd.DataFrame) -> tuple[list[str], list[str]]:
    """What is wrong, and why some bytes cannot be compared.

    Both have the key and `path`, and `stored` also `sha256`. The fresh files are in the scratch
    folder.
    """
    faults, obstacles = [], []
    for row in stored.merge(fresh, "outer", CHECKPOINT_KEY, suffixes=("", "_fresh")).itertuples():
        where = f"arm {row.arm}, repeat {row.repeat}, shard {row.shard}, slice {row.slice}"
        if pd.isna(row.path):
            faults.append(f"The results lack a checkpoint for {where}. Run `evenslice run`.")
        elif row.path != row.path_fresh:
            faults.append(
                f"{row.path} ({where}) is from other records or settings. Run `evenslice run`."
            )
        elif not Path(row.path).exists():
            faults.append(f"{row.path} ({where}) is missing. Run `evenslice run`.")
        elif (
            (found := file_digest(row.path))
            == row.sha256
            == file_digest(Path(paths.SCRATCH, row.path))
        ):
            continue
        elif found == row.sha256 and (differences := other_hardware(row.path)):
            obstacles += differences
        else:
            faults.append(
                f"{row.path} ({where}) differs from a fresh training. Run `evenslice redo train`."
            )
    return faults, list(dict.fromkeys(obstacles))


def other_hardware(checkpoint: str) -> list[str]:
    """How the hardware behind a checkpoint differs from that behind its fresh training."""
    then = hardware_behind(checkpoint)
    with chdir(paths.SCRATCH):
        fresh = hardware_behind(checkpoint)
    pairs = {(then[path], fresh[path]) for path in then.keys() & fresh.keys()}
    return [
        f"a checkpoint was trained on {a}, and again on {b}." for a, b in sorted(pairs) if a != b
    ]


def served_mismatches(
    name: str, fresh: Path, checkpoints: list[str]
) -> tuple[list[str], list[str]]:
    """As `mismatches`, given the fresh model's file and the checkpoints behind it."""
    if Path(path := folder.model_file(name)).read_bytes() == fresh.read_bytes():
        return [], []
    model = folder.in_service(name)
    if (
        model
        and model.facts
        and (differences := {d for one in checkpoints for d in other_hardware(one)})
    ):
        return [], sorted(differences)
    return [f"{path} differs from a fresh training. Run `evenslice run serve`."], []


def untrue_claims(dataset: str) -> Iterator[str]:
    """Where the disk belies the journal, for this dataset's people."""
    found = dataset_status(History(), dataset)
    yield from found.faults
    if found.open:
        yield f"A deletion request for {dataset} is unfinished. Run `evenslice run`."
        return
    for model in found.served:
        if model.holds_forgotten:
            yield f"served/{model.name} may hold a forgotten record. Run `evenslice run serve`."
    for path in found.leftovers:
        yield f"{path} is left over, and may hold a departed record. Run `evenslice run`."
