"""Before an artifact is erased, saves what its successor can use of it.

That is a tally's sums without the departed records, or the survivors' cached features. Either gives
the same bytes as computing afresh, so a failure here costs only time.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError
from evenslice.learners import learner_named
from evenslice.learners.interface import HeadStart
from evenslice.learners.text.embeddings import Embeddings
from evenslice.plan import rows
from evenslice.plan.specs import TrainingSpec
from evenslice.plan.tasks import Plan, read_spec
from evenslice.store import checksums, files, paths
from evenslice.store.hashing import among, many_among, mix


def prepare(key: str, plan: Plan, earlier: dict[str, Plan], barred: np.ndarray) -> None:
    """Save a head start for each missing artifact of the plan that has a predecessor on disk.

    `earlier` has the stored plans by key, and `barred` the hashes of forgotten subjects.
    """
    predecessors = _newest_of_each_family(earlier)
    for path, task in plan.outstanding().items():
        start = paths.beside("starts", path)
        predecessor = predecessors.get((paths.dataset_of(path), str(task.family)))
        if not predecessor or checksums.is_intact(start):
            continue
        old_key, old_path = predecessor
        if not checksums.is_intact(old_path):
            continue
        with suppress(EvensliceError, OSError), files.reading(old_path):
            spec = read_spec(key, path)
            if "encoder" in spec:
                checksums.write(_keep_embeddings(old_path, spec["records"], path))
            elif paths.kind_of(path) == "features":
                checksums.write(_keep_features(old_path, spec["records"], path))
            else:
                _subtract(old_path, read_spec(old_key, old_path), spec, barred, start)
                checksums.write(start)


def _newest_of_each_family(plans: dict[str, Plan]) -> dict[tuple[str, str], tuple[str, str]]:
    """By dataset and family, return the key of the newest file's plan, and that file's path."""
    found = []
    for key, plan in plans.items():
        for output, task in plan.tasks.items():
            if not task.family:
                continue
            # An artifact may be erased before it was ever made. Its head start is then passed on.
            path = output if os.path.exists(output) else paths.beside("starts", output)
            if os.path.exists(path):
                found.append((os.path.getmtime(path), task.family, key, path))
    return {(paths.dataset_of(path), family): (key, path) for _, family, key, path in sorted(found)}


def _keep_embeddings(old: str, records: str, output: str) -> str:
    """Write the survivors' embeddings, and return the file's path.

    With no new text, that is the output itself, and so a deletion never loads the encoder.
    """
    known, stored = Embeddings.stored_in(Stored.open(old)), Stored.open(records)
    path = output if known.knows(stored) else paths.beside("starts", output)
    known.write(path, stored)
    return path


def _keep_features(features: str, records: str, output: str) -> str:
    """Write the survivors' features, and return the file's path.

    With no new image, that is the output itself, and so a deletion never imports torch.
    """
    old, stored = Stored.open(features), Stored.open(records)
    if many_among(stored["content"], old["content"]).all():
        load = storage.reusing(old, stored["content"], stored.inputs)
        storage.write_inputs(output, stored.frame(["content"]), old.description, load)
        return output
    start = paths.beside("starts", output)
    old.copy_to(start, many_among(old["content"], stored["content"]), old.description)
    return start


def _subtract(
    model: str, old: TrainingSpec, new: TrainingSpec, barred: np.ndarray, start: str
) -> None:
    """Write a tally's sums without the departed rows, and the positions of the rows that they lack.

    The old rows are first checked against the old key, so that nothing is subtracted twice.
    """
    if not all(map(checksums.is_intact, {old["records"], old["inputs"], old["assignments"]})):
        raise files.DamagedFile(model)
    before, after = (
        rows.checked_index(s["records"], rows.training_positions(s), s["rows_digest"], s["grouped"])
        for s in (old, new)
    )
    if paths.kind_of(model) == "starts":
        earlier = _read_sums(model)
        checkpoint, before = earlier.checkpoint, before.iloc[_others(len(before), earlier.missing)]
    else:
        checkpoint = Path(model).read_bytes()
    had, has = _identities([before, after])
    # Usually only the forgotten have left. That is much quicker to confirm than to work out.
    leaves, missing = among(before["subject_hash"].to_numpy(), barred), np.empty(0, np.int64)
    if not np.array_equal(had[~leaves], has):
        leaves, missing = ~many_among(had, has), np.flatnonzero(~many_among(has, had))
    departed = rows.as_rows(before[leaves], old, old["recipe"]["classes"])
    sums = learner_named(old["learner"]).without(checkpoint, departed)
    arrays: dict[str, np.ndarray] = {"sums": np.frombuffer(sums, np.uint8), "missing": missing}
    files.write_bytes(start, safetensors.numpy.save(arrays))


def _identities(indexes: Iterable[pd.DataFrame]) -> list[np.ndarray]:
    """Hash each row with its group, since a row whose group has changed must be summed again."""
    return [mix(one["digest"].to_numpy()) ^ one["group"].to_numpy() for one in indexes]


def _others(count: int, positions: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(count), positions)


def sums_for(checkpoint: str) -> HeadStart | None:
    start = paths.beside("starts", checkpoint)
    return _read_sums(start) if checksums.is_intact(start) else None


def _read_sums(start: str) -> HeadStart:
    arrays = safetensors.numpy.load_file(start)
    return HeadStart(arrays["sums"].tobytes(), arrays["missing"])


def features_for(features: str) -> Stored | None:
    start = paths.beside("starts", features)
    return Stored.open(start) if checksums.is_intact(start) else None
