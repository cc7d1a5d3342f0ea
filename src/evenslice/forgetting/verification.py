"""The checks of `verify`: the same records, equal bytes, and nothing left over."""

from collections.abc import Iterator, Mapping
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.reading import read_source
from evenslice.datasets.records.building import build_rows
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.datasets.tables.in_parts import read_part
from evenslice.errors import EvensliceError
from evenslice.evaluation.publishing import CHECKPOINT_KEY
from evenslice.forgetting.intake import take_in
from evenslice.forgetting.snapshot import Snapshot
from evenslice.forgetting.status import dataset_status
from evenslice.journal.history import History
from evenslice.plan.context import BuildContext
from evenslice.plan.training_facts import hardware_behind
from evenslice.serving import folder
from evenslice.store import artifacts, paths
from evenslice.store.keys import file_digest


def source_gives(snapshot: Snapshot, context: BuildContext, barred: list[str]) -> bool:
    """Whether the source has exactly these records now, apart from any rows of the barred."""
    name = paths.dataset_of(snapshot.path)
    if fingerprint(context.datasets[name]) == snapshot.provenance.fingerprint:
        return True
    try:
        found = np.concatenate([np.empty(0, np.uint64), *_row_hashes(context, name, barred)])
    except EvensliceError:  # the accepted export could be read
        return False
    return np.array_equal(np.sort(found), np.sort(snapshot.index.column("origin").to_numpy()))


def _row_hashes(context: BuildContext, name: str, barred: list[str]) -> Iterator[np.ndarray]:
    dataset, schema, seed = context.datasets[name], context.schemas.get(name), context.settings.seed
    extras = context.settings.columns_read_by_studies(name)
    sources = (
        (read_part(part, dataset, extras, schema) for part in parts_of(dataset))
        if is_read_in_parts(dataset)
        else [read_source(dataset, seed, extras, schema)]
    )
    for source in sources:
        if source and source.surviving(barred).any():
            yield build_rows(source, dataset, seed, barred, is_part=True)[0]["origin"].to_numpy()


def mismatches(
    stored: pd.DataFrame, scratch: Path, fresh: pd.DataFrame
) -> tuple[list[str], list[str]]:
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
        elif (found := file_digest(row.path)) == row.sha256 == file_digest(scratch / row.path):
            continue
        elif found == row.sha256 and (differences := other_hardware(row.path, scratch)):
            obstacles += differences
        else:
            faults.append(
                f"{row.path} ({where}) differs from a fresh training. Run `evenslice redo train`."
            )
    return faults, list(dict.fromkeys(obstacles))


def other_hardware(checkpoint: str, scratch: Path) -> list[str]:
    """How the hardware behind a checkpoint differs from that behind its fresh training."""
    then = hardware_behind(checkpoint)
    with chdir(scratch):
        fresh = hardware_behind(checkpoint)
    pairs = {(then[path], fresh[path]) for path in then.keys() & fresh.keys()}
    return [
        f"a checkpoint was trained on {a}, and again on {b}." for a, b in sorted(pairs) if a != b
    ]


def served_mismatches(name: str, scratch: Path, fresh: str) -> tuple[list[str], list[str]]:
    """Like `mismatches`, for a served model. `fresh` is the path of the newly trained file."""
    if Path(path := folder.model_file(name)).read_bytes() == (scratch / fresh).read_bytes():
        return [], []
    with chdir(scratch):
        checkpoints = artifacts.of_kind(paths.dataset_of(fresh), "checkpoints")
    model = folder.in_service(name)
    if (
        model
        and model.facts
        and (differences := {d for one in checkpoints for d in other_hardware(one, scratch)})
    ):
        return [], sorted(differences)
    return [f"{path} differs from a fresh training. Run `evenslice run serve`."], []


def untrue_claims(datasets: Mapping[str, Dataset], dataset: str) -> Iterator[str]:
    """Every fault in the record, and every file that holds what the journal says is erased."""
    found = dataset_status(take_in(History(checks_every_line=True), datasets), dataset)
    yield from found.faults
    if found.open:
        yield f"A deletion request for {dataset} is unfinished. Run `evenslice run`."
        return
    for model in found.served:
        if model.holds_forgotten:
            yield f"served/{model.name} may hold a forgotten record. Run `evenslice run serve`."
    for path in found.leftovers:
        yield f"{path} is left over, and may hold a departed record. Run `evenslice run`."
